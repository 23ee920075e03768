"""Reading a message from a device. Only the fields that the fleet uses are checked, so devices may add others."""

import re
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Annotated, NamedTuple
from urllib.parse import unquote

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from sightcheck.runtime.common.errors import first_problem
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


@dataclass(slots=True, frozen=True)
class Sums:
    frames: Frames = 0
    expected_right: Annotated[float, Field(ge=0)] = 0
    unreadable: Frames = 0
    dropped: Frames = 0
    idle: Frames = 0

    def __post_init__(self) -> None:
        if self.expected_right > self.frames + 0.01:
            raise ValueError("more frames are right than were seen")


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
    since_last: Sums = Sums()
    site: Label | None = None
    miou: ReportedInterval | None = None
    report_every: Seconds | None = None
    max_silence: Seconds | None = None
    outbox_dropped: Count = 0
    refused: Label | None = None
    rare: dict[Label, ReportedRareClass] | None = None
    camera: ReportedCamera | None = None
    temperature: float | None = None

    @property
    def cause(self) -> str | None:
        return self.camera.status if self.camera and self.camera.status in CAMERA_FAULTS else self.shift.cause


FIELDS = TypeAdapter(Fields)


@dataclass(slots=True)
class Incoming:
    fields: Fields
    body: str
    received: float
    wait: Wait
    time: float
    """By the device's clock, until the report is dated."""
    by_uptime: bool = False


def read(arrival: Arrival) -> Incoming:
    """Raises a ValueError that says why the message is no usable report."""
    body, wait = unstamp(arrival.payload)
    if len(body) > MAX_REPORT_BYTES:
        raise ValueError(f"over {MAX_REPORT_BYTES} bytes")
    try:
        # The body is served again as it is, so even unknown fields must be strict JSON.
        fields = FIELDS.validate_python(from_json(body, allow_inf_nan=False))
    except ValidationError as error:
        raise ValueError(first_problem(error)) from None
    if not speaks_for(arrival.sender, fields.device):
        raise ValueError("names another device than its topic")
    clock = fields.time if fields.time.tzinfo else fields.time.replace(tzinfo=timezone.utc)
    return Incoming(fields, body.decode(), arrival.received, wait, clock.timestamp())


def identify(payload: bytes) -> tuple[str, int] | None:
    """The boot and sequence of an unusable report, which its device would resend until they are acknowledged."""
    found = _IDENTITY.search(payload)
    return (found[1].decode(), int(found[2])) if found else None
