"""The turns of a device's frame loop, from a live source, recordings or a followed folder.

Each takes `start`: where the frames' clock goes on, if an earlier run left a checkpoint.
"""

import time
from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

from sightcheck.runtime.backends.batch import Batch, infer_all
from sightcheck.runtime.common.threads import usable_cores
from sightcheck.runtime.frames.camera_health import CameraWatch
from sightcheck.runtime.frames.followed_folder import FollowedFolder
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.live_source import LiveSource
from sightcheck.runtime.frames.recording import Recording
from sightcheck.runtime.session.camera_session import CameraSession

WAIT_SECONDS = 0.25
"""How long the loop waits for a live frame before it sees to its reports."""


class Turn(NamedTuple):
    """One turn of the frame loop. It has no batch when a live source gave nothing."""

    source: str
    batch: Batch | None
    now: float
    dropped: int = 0
    """The frames that the source has lost since the last turn."""


def _tagged(frame: Frame, session: CameraSession, offset: float = 0) -> Frame:
    triggered = session.trigger.take() if session.trigger else None
    return replace(frame, time=frame.time + offset, tags={**session.tags, **frame.tags}, triggered=triggered)


def watch(source: LiveSource, session: CameraSession, start: float | None) -> Generator[Turn, None, None]:
    offset, dropped = 0 if start is None else start - time.monotonic(), 0
    source.health = health = CameraWatch(session.stream.input.freeze, time.monotonic(), source.pace)
    with source:
        while True:
            frame = source.next_frame(WAIT_SECONDS)
            session.source_is_stuck = not frame and source.is_stuck()
            session.see(health.read(time.monotonic()))
            frames = [_tagged(replace(frame, source=source.name), session, offset)] if frame else []
            batch = session.model.batch.infer(frames) if frames else None
            earlier, dropped = dropped, source.dropped
            yield Turn(source.name, batch, time.monotonic() + offset, dropped - earlier)


def play(recordings: list[Recording], session: CameraSession, start: float | None) -> Generator[Turn, None, None]:
    """One after another, as one stream on its own clock."""
    now = offset = start or 0.0
    for recording in recordings:
        frames = (_tagged(frame, session, offset) for frame in recording)
        for batch in infer_all(session.model.loaded.backend, frames, usable_cores(), session.model.background):
            now = max([frame.time for frame in batch.frames + batch.unreadable] + [idle.time for idle in batch.idle])
            yield Turn(recording.name, batch, now)
        offset = now + 1 / recording.rate


def follow_folder(folder: FollowedFolder, session: CameraSession, start: float | None) -> Generator[Turn, None, None]:
    session.waits_for_files = True
    for frame, now in folder.frames(start or time.time()):
        session.stream.input.listed = folder.listed
        yield Turn(folder.name, session.model.batch.infer([_tagged(frame, session)]) if frame else None, now)
