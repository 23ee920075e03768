"""Reading a message from a device. Only the fields that the fleet uses are checked, so devices may add others."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timezone
from itertools import islice
from typing import Annotated, Any, NamedTuple
from urllib.parse import unquote

from pydantic import Field, OnErrorOmit, TypeAdapter
from pydantic_core import from_json

from sightcheck.runtime.messages.figures import ACCURACY, further_figures
from sightcheck.runtime.messages.protocol import (
    CAMERA_FAULTS,
    MAX_NAME_LENGTH,
    MAX_REPORT_BYTES,
    MAX_SECONDS,
    Count,
    Label,
    Share,
    Wait,
    speaks_for,
    unstamp,
)

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH, pattern=r"^[^\x00]*$")]
Boot = Annotated[str, Field(pattern=r"^[^\x00/]{1,64}$")]
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
Frames = Annotated[int, Field(ge=0, lt=2**32)]
Amount = Annotated[float, Field(ge=0, lt=2**48)]
Change = Annotated[float, Field(ge=-1, le=1)]
FigureName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")]  # it becomes part of a metric's name
MAX_FIGURES = 8
"""The most figures beside the accuracy that a report can add, and that a page shows."""

_IDENTITY = re.compile(rb'"boot": ?"([\w-]{1,64})", ?"sequence": ?(\d{1,14})\b')


class Arrival(NamedTuple):
    topic: str
    payload: bytes
    received: float

    @property
    def sender(self) -> str:
        return unquote(self.topic.split("/")[1])


@dataclass(slots=True)
class ReportedInterval:
    estimate: Share | None
    low: Share | None
    high: Share | None

    @property
    def known(self) -> tuple[float, float, float] | None:
        if self.estimate is None or self.low is None or self.high is None:
            return None
        return self.estimate, self.low, self.high


@dataclass(slots=True)
class ReportedAccuracy(ReportedInterval):
    alarm: bool
    baseline: Share | None = None
    floor: Share | None = None
    extrapolated: bool = False


@dataclass(slots=True)
class ReportedShift:
    status: Label
    cause: Label | None = None


@dataclass(slots=True)
class ReportedCamera:
    status: Label
    size: tuple[Frames, Frames] | None = None
    frame_rate: float | None = None


@dataclass(slots=True)
class ReportedRareClass:
    alarm: bool
    rate: Share | None = None
    usual: Share | None = None


@dataclass(slots=True)
class ReportedTrouble:
    kind: Label
    cause: Label | None = None
    since: datetime | None = None


@dataclass(slots=True)
class ReportedCandidate:
    model: Label
    frames: Count
    answers: Count
    differing: Share | None
    estimate: Change | None
    low: Change | None
    high: Change | None


@dataclass(slots=True)
class ReportedTally:
    frames: Frames = 0
    expected_right: Amount | None = 0
    unreadable: Frames = 0
    dropped: Frames = 0
    idle: Frames = 0
    sums: dict[str, tuple[Amount, Amount]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.sums.setdefault(ACCURACY, (0, 0) if self.expected_right is None else (self.expected_right, self.frames))
        for numerator, denominator in self.sums.values():
            if numerator > denominator + 0.01:
                raise ValueError("a figure's numerator is greater than its denominator")


@dataclass(slots=True)
class Fields:
    device: Name
    boot: Boot
    sequence: Count
    time: datetime
    uptime: Seconds
    model: Label
    frames: Frames
    effective_frames: Frames
    accuracy: ReportedAccuracy
    shift: ReportedShift
    since_last: ReportedTally = field(default_factory=ReportedTally)
    site: Label | None = None
    task: Label | None = None
    report_every: Seconds | None = None
    max_silence: Seconds | None = None
    outbox_dropped: Count = 0
    audit_budget: Count = 0
    refused: Label | None = None
    rare: dict[Label, ReportedRareClass] | None = None
    camera: ReportedCamera | None = None
    temperature: float | None = None
    trouble: ReportedTrouble | None = None
    candidate: ReportedCandidate | None = None
    view_id: float | None = None
    unused_gpu: Label | None = None
    figures: dict[str, ReportedInterval] = field(init=False, default_factory=dict)

    @property
    def cause(self) -> str | None:
        """That of the trouble, unless the shift says more: what lies behind an alarm, or beside a collapsed rate."""
        trouble = self.trouble
        explains_more = trouble and (trouble.kind == "rate" or (trouble.kind == "accuracy" and self.accuracy.alarm))
        if trouble and trouble.cause and not explains_more:
            return trouble.cause
        return self.camera.status if self.camera and self.camera.status in CAMERA_FAULTS else self.shift.cause

    @property
    def collapsed(self) -> list[str]:
        return [name for name, rare in (self.rare or {}).items() if rare.alarm]


def _implied_trouble(report: Fields) -> ReportedTrouble | None:
    """For a device that does not decide its own. A dead camera outranks an alarm, which speaks of earlier frames."""
    has_no_estimate = report.accuracy.estimate is None
    findings = (
        ("camera", has_no_estimate and report.cause in CAMERA_FAULTS),
        ("accuracy", report.accuracy.alarm),
        ("camera", has_no_estimate and report.shift.status != "stable"),  # only an idle one is stable without
        ("rate", report.collapsed),
    )
    return next((ReportedTrouble(kind) for kind, is_found in findings if is_found), None)


_FIELDS = TypeAdapter(Fields)
_FIGURES = TypeAdapter(dict[OnErrorOmit[FigureName], OnErrorOmit[ReportedInterval]])


def read_figures(report: dict[str, Any]) -> dict[str, ReportedInterval]:
    """A report's further figures. Any that break the limits stay in its body, like other unknown fields."""
    found = further_figures(report)
    return found and dict(islice(_FIGURES.validate_python(found).items(), MAX_FIGURES))


def read_fields(body: str | bytes) -> Fields:
    return as_fields(from_json(body, allow_inf_nan=False))  # the body is served again, so all must be strict JSON


def as_fields(report: Any) -> Fields:
    fields = _FIELDS.validate_python(report)
    fields.figures = read_figures(report)
    if "trouble" not in report:
        fields.trouble = _implied_trouble(fields)
    return fields


def seconds_of(clock: datetime) -> float:
    """Since 1970. A time without a zone is UTC."""
    return (clock if clock.tzinfo else clock.replace(tzinfo=timezone.utc)).timestamp()


@dataclass(slots=True)
class Incoming:
    fields: Fields
    body: str
    received: float
    wait: Wait
    time: float
    """The report's time by the device's clock, until the report is dated."""
    by_uptime: bool = False


def read(arrival: Arrival) -> Incoming:
    """Raises a ValueError that says why the message is no usable report."""
    body, wait = unstamp(arrival.payload)
    if len(body) > MAX_REPORT_BYTES:
        raise ValueError(f"over {MAX_REPORT_BYTES} bytes")
    fields = read_fields(body)
    if not speaks_for(arrival.sender, fields.device):
        raise ValueError("names another device than its topic")
    return Incoming(fields, body.decode(), arrival.received, wait, seconds_of(fields.time))


def identify(payload: bytes) -> tuple[str, int] | None:
    """The boot and sequence of an unusable report, which its device would resend until they are acknowledged."""
    found = _IDENTITY.search(payload)
    return (found[1].decode(), int(found[2])) if found else None
