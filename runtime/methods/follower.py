"""Applies the selected methods to one stream, after the oracle."""

from collections import deque
from itertools import compress, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from sightcheck.kernels.compiler import Array
from sightcheck.kernels.hand_off import accept_frames, no_recent
from sightcheck.kernels.invariants import ALLOWED_CLASS, OUTPUT
from sightcheck.runtime.batch import Batch
from sightcheck.runtime.estimator import Estimate
from sightcheck.runtime.methods.calibrators import confidence_of
from sightcheck.runtime.methods.companions import ALL_AGREE, vote
from sightcheck.runtime.methods.names import ICOS_KINDS
from sightcheck.runtime.methods.seam import Seen
from sightcheck.runtime.oracle import Verdicts
from sightcheck.runtime.report import Report
from sightcheck.runtime.results import FrameResult
from sightcheck.runtime.span import DEFAULT_FRAMES, Span
from sightcheck.runtime.window import Summary

if TYPE_CHECKING:
    from sightcheck.runtime.methods.selection import Selection


class _Scores:
    """Scores, summed over the frames that the oracle's window holds."""

    KEPT = ("_totals",)

    def __init__(self, span: Span | None) -> None:
        self._totals: deque[Array] = deque([np.zeros(1)], maxlen=span.frames + 1 if span else 1)
        """The running total after each recent frame."""

    def add(self, scores: Array) -> None:
        self._totals.extend(self._totals[-1] + scores.cumsum(0, dtype=float))

    def of_last(self, frames: int) -> Array:
        return np.asarray(self._totals[-1] - next(islice(reversed(self._totals), frames, None), 0))


class Follower:
    KEPT = ("_scores", "_reviewed", "_recent")

    def __init__(self, selection: "Selection", span: Span | None) -> None:
        self._selection = selection
        self._scores = {name: _Scores(span) for name in selection.estimators}
        self._reviewed = _Scores(span)
        self._recent = no_recent(span.frames if span else DEFAULT_FRAMES)

    def observe(self, batch: Batch, verdicts: Verdicts, results: list[FrameResult]) -> list[FrameResult]:
        """The oracle's results, with what the methods add."""
        selection, fields = self._selection, dict[str, Any]()
        if selection.estimators or selection.companions or selection.calibrator:
            fields = self._consult(batch, verdicts, results)
        if selection.hand_off or selection.vote_decides:
            accepted = self._within_tolerance(verdicts.probability)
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
        seen = Seen(batch.images, logits, taps, verdicts.prediction, verdicts.confidence, forbidden, opinions)
        for name, estimator in selection.estimators.items():
            scores = estimator.scores(seen) * ~void[:, None]
            self._scores[name].add(scores)
            if name == "icos":
                kinds = zip(results, scores[:, 1:].tolist(), strict=True)
                fields["broken"] = [(*result.broken, *compress(ICOS_KINDS, broken)) for result, broken in kinds]
        if selection.companions:
            fields["vote"] = vote(verdicts.prediction, opinions).tolist()
        if selection.calibrator:
            fields["confidence"] = (confidence_of(selection.calibrator, logits) * ~void).tolist()
        return fields

    def _within_tolerance(self, probability: Array) -> Array:
        hand_off = self._selection.hand_off
        accepted = np.full(len(probability), hand_off is None)
        if hand_off and hand_off.threshold is not None:
            accept_frames(probability, hand_off.tolerance, hand_off.threshold, self._recent, accepted)
        return accepted

    def estimates(self, summary: Summary) -> dict[str, float]:
        return {
            name: estimator.read(self._scores[name].of_last(summary.frames) / summary.frames, summary)
            for name, estimator in self._selection.estimators.items()
        }

    def amend(self, report: Report, summary: Summary | None, default: Estimate | None) -> Report:
        """The default's report, with the selected estimator's figure and the methods' counts."""
        selection, changes = self._selection, dict[str, Any]()
        accuracy: dict[str, Any] = {"estimator": selection.reported}
        if summary and default and selection.margins:
            value = self.estimates(summary)[selection.reported]
            low, high = selection.margins.around(value, summary.effective_frames, default)
            accuracy |= {"estimate": value, "low": low, "high": high}
        if summary and "icos" in self._scores:
            counts = zip(ICOS_KINDS, self._scores["icos"].of_last(summary.frames)[1:], strict=True)
            changes["broken"] = report.broken | {kind: int(count) for kind, count in counts if count}
        if selection.hand_off or selection.vote_decides:
            changes["review"] = int(self._reviewed.of_last(report.frames).item())
        return report.model_copy(update=changes | {"accuracy": report.accuracy.model_copy(update=accuracy)})
