"""Applies the selected methods to one stream, after the oracle."""

from collections import deque
from dataclasses import dataclass
from itertools import compress, islice
from typing import Any

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.hand_off import accept_frames, discount_frames, no_recent, no_trend
from sightcheck.kernels.invariants import ALLOWED_CLASS, OUTPUT
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.bundle.manifest import HandOff
from sightcheck.runtime.messages.choices import DEFAULT, ICOS_KINDS
from sightcheck.runtime.methods.base import Estimator, Margins, MethodInputs
from sightcheck.runtime.methods.calibrators import Calibrator, confidence_of
from sightcheck.runtime.methods.companions import ALL_AGREE, GraphRunner, vote
from sightcheck.runtime.oracle.further_methods import MethodFindings
from sightcheck.runtime.oracle.scoring import Verdicts
from sightcheck.runtime.outputs.rolling_folder import ReviewFolder
from sightcheck.runtime.stats.interval import Estimate
from sightcheck.runtime.stats.window import WindowSums
from sightcheck.runtime.stats.window_limits import DEFAULT_FRAMES, WindowLimits
from sightcheck.runtime.tasks.frame_result import FrameResult

SHIFT_MARGIN = 1.0
"""Under a shift, the surest frames are wrong up to twice as often as the judge expects."""


@dataclass
class Selection:
    """The selected methods, loaded once for any number of streams."""

    estimators: dict[str, Estimator]
    companions: list[GraphRunner]
    calibrator: Calibrator | None
    """None for the temperature, which the oracle applies itself."""
    hand_off: HandOff | None
    usual_probability: Array
    """[classes], or empty. See `ErrorModel`."""
    reported: str = DEFAULT
    margins: Margins | None = None
    """The margins of the reported estimator."""
    vote_decides: bool = False
    review: ReviewFolder | None = None

    def follow(self, limits: WindowLimits | None) -> "StreamMethods":
        return StreamMethods(self, limits)


class _WindowedScores:
    """Scores, summed over the frames that the oracle's window holds."""

    STORED = {"totals": "_totals"}

    def __init__(self, limits: WindowLimits | None) -> None:
        self._totals: deque[Array] = deque([np.zeros(1)], maxlen=limits.frames + 1 if limits else 1)
        """The running total after each recent frame."""

    def add(self, scores: Array) -> None:
        self._totals.extend(self._totals[-1] + scores.cumsum(0, dtype=float))

    def of_last(self, frames: int) -> Array:
        return np.asarray(self._totals[-1] - next(islice(reversed(self._totals), frames, None), 0))


class StreamMethods:
    STORED = {"scores": "_scores", "reviewed": "_reviewed", "recent": "_recent", "trend": "_trend"}

    def __init__(self, selection: Selection, limits: WindowLimits | None) -> None:
        self._selection = selection
        self._scores = {name: _WindowedScores(limits) for name in selection.estimators}
        self._reviewed = _WindowedScores(limits)
        self._recent, self._trend = no_recent(limits.frames if limits else DEFAULT_FRAMES), no_trend()

    def observe(self, batch: Batch, verdicts: Verdicts, results: list[FrameResult]) -> list[FrameResult]:
        selection, fields = self._selection, dict[str, Any]()
        if selection.estimators or selection.companions or selection.calibrator:
            fields = self._consult(batch, verdicts, results)
        if selection.hand_off or selection.vote_decides:
            accepted = self._within_tolerance(verdicts)
            if selection.vote_decides:
                accepted &= np.equal(fields["vote"], ALL_AGREE) & (verdicts.probability > 0)
            self._reviewed.add(~accepted[:, None])
            fields["decision"] = ["accept" if accept else "review" for accept in accepted.tolist()]
        results = [
            result._replace(**{name: values[row] for name, values in fields.items()})
            for row, result in enumerate(results)
        ]
        if selection.review:
            selection.review.offer(batch.frames, results)
        return results

    def _consult(self, batch: Batch, verdicts: Verdicts, results: list[FrameResult]) -> dict[str, Any]:
        selection, fields, void = self._selection, dict[str, Any](), verdicts.broken[:, OUTPUT]
        logits, taps = batch.outputs.logits, batch.outputs.taps
        if void.any():  # outputs that are not finite count as wrong for every method
            logits, taps = (np.where(void[:, None], 0, array) for array in (logits, taps))
        opinions = np.transpose([companion.predict(batch.images) for companion in selection.companions])
        forbidden = verdicts.broken[:, ALLOWED_CLASS]
        inputs = MethodInputs(batch.images, logits, taps, verdicts.prediction, verdicts.confidence, forbidden, opinions)
        for name, estimator in selection.estimators.items():
            scores = estimator.scores(inputs) * ~void[:, None]
            self._scores[name].add(scores)
            if name == "icos":
                kinds = zip(results, scores[:, 1:].tolist(), strict=True)
                fields["broken"] = [(*result.broken, *compress(ICOS_KINDS, broken)) for result, broken in kinds]
        if selection.companions:
            fields["vote"] = vote(verdicts.prediction, opinions).tolist()
        if selection.calibrator:
            fields["confidence"] = (confidence_of(selection.calibrator, logits) * ~void).tolist()
        return fields

    def _within_tolerance(self, verdicts: Verdicts) -> Array:
        hand_off, usual = self._selection.hand_off, self._selection.usual_probability
        accepted = np.full(len(verdicts.probability), hand_off is None)
        if hand_off and hand_off.threshold is not None:
            # A bundle before format 3 has no usual probabilities, and keeps its decisions under a mild shift.
            expected, margin = (usual[verdicts.prediction], SHIFT_MARGIN) if len(usual) else (verdicts.probability, 0.0)
            discount_frames(verdicts.rows, expected, margin, self._trend, probability := np.empty(len(accepted)))
            probability *= ~verdicts.suspect
            accept_frames(probability, hand_off.tolerance, hand_off.threshold, self._recent, accepted)
        return accepted

    def estimates(self, summary: WindowSums) -> dict[str, float]:
        return {
            name: estimator.read(self._scores[name].of_last(summary.frames) / summary.frames, summary)
            for name, estimator in self._selection.estimators.items()
        }

    def findings(self, sums: WindowSums | None, default: Estimate | None) -> MethodFindings:
        selection, estimate, broken, frames = self._selection, default, {}, sums.frames if sums else 0
        if sums and default and selection.margins:
            value = self.estimates(sums)[selection.reported]
            low, high = selection.margins.around(value, sums.effective_frames, default)
            estimate = default._replace(value=value, low=low, high=high)
        if sums and "icos" in self._scores:
            broken = dict(zip(ICOS_KINDS, self._scores["icos"].of_last(frames)[1:].tolist(), strict=True))
        decides = selection.hand_off or selection.vote_decides
        review = int(self._reviewed.of_last(frames).item()) if decides else None
        return MethodFindings(estimate, selection.reported, broken, review, selection.hand_off is not None)
