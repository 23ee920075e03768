"""The report: one shape for `estimate --json`, `run --json`, `GET /status` and MQTT."""

from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, SerializerFunctionWrapHandler, model_serializer

from sightcheck.runtime.messages.contrast import Winner
from sightcheck.runtime.messages.figures import further_figures

Figure = Annotated[float, PlainSerializer(lambda value: round(value, 4), when_used="json")]
ProbeStatus = Literal["unchecked", "passed", "failed"]
Refusal = Literal["files", "backend", "options", "probe"]
UnusedGpu = Literal["libraries", "start", "bundle"]
CameraStatus = Literal["starting", "live", "resized", "absent", "stalled", "frozen"]
ShiftStatus = Literal["warming", "stable", "shifted"]
PictureCause = Literal["dark", "overexposed", "blurred", "noisy", "low contrast", "blocked", "frozen"]
ReversalCause = Literal["mirrored", "upside down", "turned", "swapped channels"]
UndecidedCause = Literal[
    "mirrored or class mix", "upside down or class mix", "turned or class mix", "swapped channels or class mix"
]
REVERSAL_CAUSES = *get_args(ReversalCause), *get_args(UndecidedCause)
"""Each names a reversal that export measured as harmful, since a device looks for no other."""
Cause = Literal[PictureCause, ReversalCause, UndecidedCause, "class mix", "unfamiliar"]
TroubleKind = Literal["camera", "view", "accuracy", "rate"]
"""The worst first."""
CameraCause = Literal["absent", "stalled", "frozen", "unreadable", "untriggered"]
ViewCause = Literal["covered", "moved", "turned", "mirrored", "defocused", "veiled"]
AccuracyCause = Literal["low", "blinded", "doubtful", "unfamiliar", "light", "reversed", "probe"]
TroubleCause = Literal[CameraCause, ViewCause, AccuracyCause, "collapsed"]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, serialize_by_alias=True)


class Interval(Message):
    """`low` and `high` form a 90% interval for the true figure. All are None when no frame was scored."""

    estimate: Figure | None
    low: Figure | None
    high: Figure | None


class Accuracy(Interval):
    baseline: Figure | None
    floor: Figure | None
    """Both are None for a bundle made without labels."""
    alarm: bool
    extrapolated: bool = False
    """The frames lie beyond anything that export saw, and the interval is wider for it."""
    estimator: str = "default"
    """The method behind `estimate`, `low` and `high`. The alarm is always the default's."""


class Shift(Message):
    status: ShiftStatus
    cause: Cause | None
    frechet_distance: Figure | None
    condition: str | None = None
    """The approved condition that the cause and distance are measured from. None for the calibration images."""


class RareClass(Message):
    """Over the last few thousand scenes, since a window holds too few of the class."""

    rate: Figure | None
    usual: Figure | None
    recall: Interval | None
    alarm: bool
    """The rate has collapsed."""


class BoxFigures(Message):
    precision: Interval
    recall: Interval
    boxes: int
    """How many the window's frames reported."""


class ClassFigures(BoxFigures):
    f1: Interval


class DetectionFigures(BoxFigures):
    classes: dict[str, ClassFigures] = {}
    """Those with a figure to tell."""


class Camera(Message):
    status: CameraStatus
    size: tuple[int, int] | None
    """The width and height of its last frame."""
    frame_rate: Figure | None
    """Frames a second that arrive, scored or not."""


class Trouble(Message):
    """The worst thing that needs a person. The device decides it, and everything else repeats that."""

    kind: TroubleKind
    cause: TroubleCause
    since: datetime


class Candidate(Interval):
    """The label-free accuracy of a second model, less that of the running one, on all the frames that both scored."""

    model: str
    frames: int
    answers: int
    """What the figure rests on: frames, or a detector's boxes and objects."""
    differing: Figure | None
    """The share of answers on which the two disagree."""
    verdict: Winner


class Tally(Message):
    """Sums over a stretch of a stream. Unlike windows, stretches do not overlap, so they can be added up."""

    frames: int
    expected_right: Figure | None
    unreadable: int
    dropped: int
    idle: int = 0
    still: int = 0
    """Those of `frames` that took the model's last answer, as nothing had moved."""
    sums: dict[str, tuple[Figure, Figure]] = {}
    """The numerator and the denominator of each figure that is a ratio of two sums."""


class Report(Message):
    """What a window of frames says about the model."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
    time: datetime
    uptime: Figure
    site: str | None = None
    source: str | None = None
    model: str
    task: str = "classification"
    backend: str
    unused_gpu: UnusedGpu | None = None
    """What kept a GPU that was found from being used."""
    probe: ProbeStatus | None = None
    """For an engine of the user's own, what `Monitor.verify` found."""
    crops_per_frame: Figure | None = None
    """Where the frames that are scored are a detector's crops."""
    frames: int
    effective_frames: int
    idle: int = 0
    """Frames within the window's maximum age that were not scored, as the scene was empty."""
    trouble: Trouble | None = None
    accuracy: Accuracy
    miou: Interval | None = None
    iou: dict[str, Figure] | None = None
    """A segmenter's estimated IoU for each class in the window."""
    detection: DetectionFigures | None = None
    """A detector's. Its `accuracy` is F1."""
    shift: Shift
    precision: dict[str, Figure]
    """Estimated precision of each class that the window predicts often enough."""
    rare: dict[str, RareClass] = {}
    broken: dict[str, int]
    """How many of the window's frames broke each invariant."""
    review: int | None = None
    """How many of them were handed off. None without a tolerance or the vote."""
    tolerance_proven: bool | None = Field(default=None, exclude_if=lambda proven: proven is None)
    """Whether the frames are like those on which export proved the hand-off's tolerance. None without one."""
    since_last: Tally

    @property
    def figures_by_class(self) -> dict[str, ClassFigures]:
        """Those in the field that is named for the task."""
        return dict(getattr(getattr(self, self.task, None), "classes", {}))

    @property
    def figures(self) -> dict[str, Interval]:
        """The task's figures beside the accuracy, by name."""
        return {name: Interval(**figure) for name, figure in further_figures(self.model_dump()).items()}


class DeviceReport(Report):
    """A report from `run`. `device`, `boot` and `sequence` identify it."""

    device: str
    boot: str
    sequence: int
    report_every: Figure | None = None
    max_silence: Figure | None = None
    """Seconds without a report after which the fleet should worry."""
    outbox_dropped: int = 0
    """Reports that this device's outbox has ever had to drop."""
    audit_budget: int = Field(default=0, exclude_if=lambda budget: not budget)
    """The most frames that it draws for audit in a day."""
    refused: Refusal | None = None
    """The check that the bundle now at the run's path has failed. `model` is then an earlier one."""
    camera: Camera | None = None
    """None unless the source is live."""
    view_id: Figure | None = None
    """It changes when the usual view is accepted or learnt anew, which ends trouble without mending anything."""
    candidate: Candidate | None = None
    temperature: Figure | None = None
    """Of the hottest sensor, in degrees Celsius."""
    classes_left_out: int = 0
    """How many classes the figures by class lack, to keep the report small."""


class TerseReport(DeviceReport):
    """It makes room for its candidate by leaving out the optional fields that are null, empty or 0."""

    @model_serializer(mode="wrap")
    def _without_defaults(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = type(self).model_fields
        unused = {name for name, value in self if not value and value == fields[name].default}
        unused.discard("trouble")  # a collector judges a report without it by itself
        return {name: value for name, value in serialise(self).items() if name not in unused}
