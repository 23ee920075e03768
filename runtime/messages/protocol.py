"""What devices and collectors say to each other over MQTT, apart from the report itself."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter
from typing import Annotated, NamedTuple
from urllib.parse import quote

from pydantic import Field, TypeAdapter

HEARTBEAT_TOPIC = "sightcheck/@collector/heartbeat"
"""No device has this topic, since its name is percent-encoded."""
HEARTBEAT_SECONDS = 60.0
MAX_REPORT_BYTES = 65_536
MAX_NAME_LENGTH, MAX_LABEL_LENGTH = 200, 300
MAX_SECONDS = 1e9
MONITOR_SEPARATOR = ":"
CAMERA_FAULTS = ("absent", "stalled", "frozen")
"""With a camera in one of these states, a report has no estimate."""

Share = Annotated[float, Field(ge=0, le=1)]
Label = Annotated[str, Field(max_length=MAX_LABEL_LENGTH, pattern=r"^[^\x00]*$")]  # PostgreSQL takes no NUL in text
Count = Annotated[int, Field(ge=0, lt=2**48)]
Ranges = list[tuple[Count, Count]]
"""Sequence numbers from first to last, both included. The ranges are in order, and do not overlap."""
Acknowledgement = dict[str, Ranges]
"""By boot, the reports that the device may delete."""
ACKNOWLEDGEMENT: TypeAdapter[Acknowledgement] = TypeAdapter(Acknowledgement)

_STAMP = re.compile(rb'\{"waited(_over)?":(\d{1,9}(?:\.\d{1,3})?),')


class Wait(NamedTuple):
    """How long a report lay in the outbox, which needs no calendar clock."""

    seconds: float
    exact: bool
    """False for an earlier boot's report: the device cannot know how long it was switched off."""


def topic_name(device: str) -> str:
    return quote(device, safe="")


def topic(device: str, channel: str) -> str:
    return f"sightcheck/{topic_name(device)}/{channel}"


def speaks_for(sender: str, device: str) -> bool:
    """A device's topic also carries the reports of its monitors, as `DEVICE:NAME`."""
    return device == sender or device.startswith(sender + MONITOR_SEPARATOR)


def stamp(report: bytes, wait: Wait) -> bytes:
    """Put the wait in front of the report's fields, where `unstamp` can cut it off and leave the same bytes."""
    return b'{"%s":%.3f,%s' % (b"waited" if wait.exact else b"waited_over", wait.seconds, report[1:])


def unstamp(payload: bytes) -> tuple[bytes, Wait]:
    if found := _STAMP.match(payload):
        return b"{" + payload[found.end() :], Wait(float(found[2]), not found[1])
    return payload, Wait(0, False)


def merge(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """The same numbers in the fewest ranges, in order."""
    merged: Ranges = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged


def contains(merged: Ranges, number: int) -> bool:
    place = bisect_right(merged, number, key=itemgetter(0))
    return place > 0 and number <= merged[place - 1][1]


def covers(acknowledgement: Acknowledgement, boot: str, sequence: int) -> bool:
    return contains(acknowledgement.get(boot, []), sequence)
