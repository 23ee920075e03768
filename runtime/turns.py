"""The turns of a device's frame loop, from a live source, recordings or a followed folder."""

import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sightcheck.runtime.backend import Backend, usable_cores
from sightcheck.runtime.batch import Batch, infer_all
from sightcheck.runtime.camera import CameraWatch
from sightcheck.runtime.device import Device
from sightcheck.runtime.frozen import FreezeWatch
from sightcheck.runtime.live import LiveSource
from sightcheck.runtime.sources import Frame, Recording

if TYPE_CHECKING:
    from sightcheck.runtime.resume.folder import FollowedFolder

WAIT_SECONDS = 0.25
"""How long the loop waits for a live frame before it sees to its reports."""

Infer = Callable[[list[Frame]], Batch]
"""Through whichever model the device has at that moment."""


@dataclass(frozen=True)
class Turn:
    """One turn of the frame loop. It has no batch when a live source gave nothing."""

    source: str
    batch: Batch | None
    now: float
    dropped: int = 0


def _tagged(frame: Frame, device: Device, offset: float = 0) -> Frame:
    triggered = device.trigger.take() if device.trigger else None
    return replace(frame, time=frame.time + offset, tags={**device.tags(), **frame.tags}, triggered=triggered)


def watch(source: LiveSource, infer: Infer, device: Device) -> Generator[Turn, None, None]:
    offset = 0 if device.resumed_at is None else device.resumed_at - time.monotonic()
    source.health = health = CameraWatch(FreezeWatch(device.expected), time.monotonic(), source.pace)
    with source:
        while True:
            frame = source.next_frame(WAIT_SECONDS)
            device.source_is_stuck = not frame and source.is_stuck()
            device.see(health.read(time.monotonic()))
            inferred = infer([_tagged(replace(frame, source=source.name), device, offset)]) if frame else None
            yield Turn(source.name, inferred, time.monotonic() + offset, source.dropped)


def play(recordings: list[Recording], backend: Backend, device: Device) -> Generator[Turn, None, None]:
    """One after another, as one stream on its own clock."""
    now = start = device.resumed_at or 0.0
    for recording in recordings:
        frames = (_tagged(frame, device, start) for frame in recording)
        for batch in infer_all(backend, frames, usable_cores(), device.background):
            now = max([frame.time for frame in batch.frames + batch.unreadable] + [idle.time for idle in batch.idle])
            yield Turn(recording.name, batch, now)
        start = now + 1 / recording.rate


def follow_folder(folder: "FollowedFolder", infer: Infer, device: Device) -> Generator[Turn, None, None]:
    device.is_waiting = True
    for frame, now in folder.frames(device.resumed_at or time.time()):
        yield Turn(folder.name, infer([_tagged(frame, device)]) if frame else None, now)
