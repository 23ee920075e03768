"""The interface between the oracle and a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.judge import Judge
from sightcheck.kernels.scenes import FeatureScaler
from sightcheck.kernels.window import Amounts
from sightcheck.runtime.backends.base import PostProcessor
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.messages.report import Cause
from sightcheck.runtime.stats.interval import ErrorModel, Estimate, estimate_accuracy, estimate_precision
from sightcheck.runtime.stats.shift import Reference
from sightcheck.runtime.stats.window import WindowSums


class Scoring(NamedTuple):
    """What the oracle and a task's scorer share about one batch. The oracle fills three arrays, the scorer the rest."""

    features: Array
    """[frames, taps], from the oracle."""
    positions: Array
    """[frames, POSITION_COLUMNS], from the oracle: each frame's scene."""
    allowed: Array
    """[frames, classes], from the oracle: whether the frame's tags allow the class."""
    prediction: Array
    confidence: Array
    probability: Array
    """[frames]: the share of the frame's answer that is expected to be right."""
    confidence_gap: Array
    """[frames]: how far the task's opinions are from certain agreement. A mean far from 0 widens the interval."""
    out_of_range: Array
    """[frames]: whether a signal lay beyond anything that export saw."""
    residual: Array
    """[frames, features]: the features, less those that the predicted classes usually have."""
    broken: Array
    """[frames, invariants], filled between the scorer's two steps."""
    suspect: Array
    """[frames]: whether the whole picture may be mistaken, so that hand-off accepts nothing. Setting it is optional."""
    scaler: FeatureScaler
    shift_axes: Array
    """The bundle's, for a scorer that reads a further frame of its own."""


class ScoringSteps(NamedTuple):
    read: Callable[[Batch], None]
    finish: Callable[[], None]
    """Runs after the invariants, which may lower a probability."""
    own_fields: Callable[[Batch, int], Mapping[str, Any]]
    """The task's fields of a row's `FrameResult`. It is called only for those who ask, before the next batch."""
    amounts: Amounts
    """What `finish` leaves for the window."""
    observations: tuple[Array, Array] | None = None
    """What it leaves for the alarm, if that is not to follow the frames' probabilities and positions."""
    opinions: Array | None = None
    """[frames]: what it leaves for the watch on trouble, if that is not to follow the frames' probabilities."""


class FrameScorer(Protocol):
    """Scores the frames of one stream."""

    entries: int
    """How many classes one frame can add to."""

    def prepare(self, scoring: Scoring) -> ScoringSteps: ...


class Ratio(NamedTuple):
    """A figure: the weights of the predicted, right and missed answers in its numerator and in its denominator."""

    numerator: tuple[int, int, int]
    denominator: tuple[int, int, int]


class Task(ABC):
    """One bundle's kind of model. `registry.py` lists the kinds."""

    name: ClassVar[str]
    noun: ClassVar[str]
    """What people call such a model."""
    tables_type: ClassVar[type]
    ratios: ClassVar[dict[str, Ratio]]
    """The figures whose sums a report carries, with `accuracy` among them."""
    draws: ClassVar[bool] = False
    """Whether its results have an overlay."""
    picture_may_change: ClassVar[bool] = False
    """Whether a working camera's whole picture may change and stay, as when the next part arrives.

    Set it only if the oracle doubts a spoilt picture. Otherwise the view alone must tell, and any other is trouble.
    """
    has_class_mix: ClassVar[bool] = True
    """Whether each frame is shared out among the classes, so that a change in their shares is a shift."""
    has_estimate: ClassVar[bool] = True
    """False in a bundle made without labels."""
    further_amounts: ClassVar[int] = 0

    def __init__(self, tables: Any, judge: Judge, classes: Sequence[str], record: Any) -> None:
        """`record` is the manifest's field of the task's name, if it has one."""
        self.tables, self.judge, self.classes, self.record = tables, judge, classes, record

    @property
    def post_processor(self) -> PostProcessor | None:
        return None

    @property
    def answers(self) -> Sequence[str]:
        """The classes that its results can name."""
        return self.classes

    @abstractmethod
    def new_scorer(self) -> FrameScorer: ...

    @property
    def chance(self) -> float:
        """The probability that an answer is right on a picture that shows nothing."""
        return 1 / len(self.classes)

    def estimate(
        self, sums: WindowSums, model: ErrorModel, reference: Reference, cause: Cause | None
    ) -> Estimate | None:
        """The window's accuracy. None if it holds nothing to tell by."""
        return estimate_accuracy(sums, model, reference, cause)

    def precision_by_class(self, sums: WindowSums, model: ErrorModel) -> dict[int, float]:
        return estimate_precision(sums, model)

    def cause_found_by(self, scorer: Any) -> Cause | None:
        """What a scorer of this task has itself found wrong with the newest frames."""
        return None

    def is_found_blind(self, scorer: Any) -> bool:
        """Whether such a scorer has found that the model misses most of what is there."""
        return False

    def idle_fields(self, size: tuple[int, int], rgb: bool) -> dict[str, Any]:
        """Its fields of an idle frame's `FrameResult`. `size` is that frame's width and height."""
        return {}

    def published_fields(self, logits: Array, confidence: float) -> dict[str, Any]:
        """What a published result adds to its frame's line in `--frames`."""
        return {}

    def report_fields(self, sums: WindowSums | None, accuracy: Estimate | None) -> dict[str, Any]:
        """The task's own fields of a report."""
        return {}
