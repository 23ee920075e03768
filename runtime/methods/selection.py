"""The selected methods, loaded once for any number of streams."""

from dataclasses import dataclass
from pathlib import Path

from sightcheck.runtime.backend import Backend
from sightcheck.runtime.bundle import Bundle
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.methods.calibrators import Calibrator
from sightcheck.runtime.methods.catalogue import held, load_calibrator, load_estimator, missing
from sightcheck.runtime.methods.choices import Choices
from sightcheck.runtime.methods.companions import Runner
from sightcheck.runtime.methods.follower import Follower
from sightcheck.runtime.methods.names import COMPANIONS, DEFAULT, ESTIMATORS, LIVE_ESTIMATORS, margins_of
from sightcheck.runtime.methods.record import HandOff
from sightcheck.runtime.methods.review import ReviewFolder
from sightcheck.runtime.methods.seam import Estimator, Margins
from sightcheck.runtime.span import Span


@dataclass
class Selection:
    estimators: dict[str, Estimator]
    companions: list[Runner]
    calibrator: Calibrator | None
    """None for the temperature, which the oracle applies itself."""
    hand_off: HandOff | None
    reported: str = DEFAULT
    margins: Margins | None = None
    """Those of the reported estimator."""
    vote_decides: bool = False
    review: ReviewFolder | None = None

    def follow(self, span: Span | None) -> Follower:
        return Follower(self, span)

    def flush(self) -> None:
        if self.review:
            self.review.flush()


def select_all(bundle: Bundle) -> Selection:
    """Everything that the bundle holds, beside the default."""
    return _load(bundle, held(bundle, ESTIMATORS), companions="vote" not in missing(bundle))


def select(bundle: Bundle, choices: Choices) -> Selection:
    name, lacking, folder = choices.estimator, missing(bundle), bundle.graph.parent
    if name not in (DEFAULT, *LIVE_ESTIMATORS):
        raise SightcheckError(f"--estimator is {name!r}: choose {DEFAULT}, {', '.join(LIVE_ESTIMATORS)}.")
    if name in lacking:
        raise SightcheckError(f"The bundle {folder} does not hold {name}: export it with --estimator {name}.")
    if choices.vote and "vote" in lacking:
        raise SightcheckError(f"The bundle {folder} holds no models to vote: export it with {lacking['vote']}.")
    if choices.review is not None and not choices.vote and "hand-off" in lacking:
        raise SightcheckError(f"Nothing sends frames to --review: export with {lacking['hand-off']}, or add --vote.")

    selection = _load(bundle, [] if name == DEFAULT else [name], choices.vote)
    selection.reported, selection.vote_decides = name, choices.vote
    if name != DEFAULT:
        selection.margins = bundle.extra_tables(margins_of(name), Margins)
    if choices.review is not None:
        selection.review = ReviewFolder(Path(choices.review), choices.review_limit)
    return selection


def _load(bundle: Bundle, estimators: list[str], companions: bool) -> Selection:
    methods = bundle.manifest.methods
    return Selection(
        estimators={name: load_estimator(bundle, name) for name in estimators},
        companions=[Runner(Backend(bundle.extra_graph(name), threads=1)) for name in COMPANIONS if companions],
        calibrator=None if methods.calibrator == "temperature" else load_calibrator(bundle, methods.calibrator),
        hand_off=methods.hand_off,
    )
