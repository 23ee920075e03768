"""The turns of a device's frame loop, from a live source, posted images, recordings or a followed folder.

Each takes `start`: where the frames' clock goes on, if an earlier run left a checkpoint.
"""

import time
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from sightcheck.runtime.backends.batch import Batch, infer_all
from sightcheck.runtime.frames.camera_health import CameraWatch
from sightcheck.runtime.frames.crop import cropped
from sightcheck.runtime.frames.followed_folder import FollowedFolder
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.live_source import LiveSource
from sightcheck.runtime.frames.posted_images import PostedImages
from sightcheck.runtime.frames.rate_limit import RateLimit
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
    is_live: bool = False
    """Its frames' times are those at which they arrived."""
    answer: "Future[bytes] | None" = None
    """Where the program that posted the frame waits for its result."""


def _prepared(frame: Frame, session: CameraSession, offset: float = 0) -> Frame:
    frame = cropped(frame, session.crop)
    triggered = session.trigger.take() if session.trigger else None
    return replace(frame, time=frame.time + offset, tags={**session.tags, **frame.tags}, triggered=triggered)


def watch(source: LiveSource, session: CameraSession, start: float | None) -> Generator[Turn, None, None]:
    offset, dropped = 0 if start is None else start - time.monotonic(), 0
    source.health = health = CameraWatch(session.stream.input.freeze, time.monotonic(), source.pace)
    source.limit = session.limit
    with source:
        while True:
            has_frame, batch = source.wait(WAIT_SECONDS), None
            if session.stream.input.awaits_model:  # the camera is watched, and its frames are let go
                source.take(1)
                dropped = source.dropped
            elif has_frame:
                batch = infer_newest(source, session, offset)
            session.source_is_stuck = not has_frame and source.is_stuck()
            session.see(health.read(time.monotonic()))
            earlier, dropped = dropped, source.dropped
            yield Turn(source.name, batch, time.monotonic() + offset, dropped - earlier, is_live=True)


def infer_newest(source: LiveSource, session: CameraSession, offset: float) -> Batch:
    with (batch := session.model.batch).place():
        frames = source.take(1 if session.trigger else batch.size)  # a trigger must not fall on an earlier frame
        return batch.infer([_prepared(replace(frame, source=source.name), session, offset) for frame in frames])


def take_posts(source: PostedImages, session: CameraSession, start: float | None) -> Generator[Turn, None, None]:
    offset, numbers = 0 if start is None else start - time.monotonic(), count()
    session.waits_for_files = True
    while True:
        if not (post := source.next_post(WAIT_SECONDS)):
            yield Turn(source.name, None, time.monotonic() + offset)
            continue
        # The sender may have decoded it from a video.
        frame = Frame(post.decode(), post.time, str(next(numbers)), source=source.name, predicted=True)
        batch, now = session.model.batch.infer([_prepared(frame, session, offset)]), time.monotonic()
        yield Turn(source.name, batch, now + offset, 0, True, None if post.answer.done() else post.answer)


def play(recordings: list[Recording], session: CameraSession, start: float | None) -> Generator[Turn, None, None]:
    frames = _one_after_another(recordings, session, start or 0.0)
    for batch in infer_all(session.model.loaded.backend, frames, session.model.background):
        last = batch.taken[-1].frame
        yield Turn(last.source, batch, last.time)


def _one_after_another(recordings: list[Recording], session: CameraSession, offset: float) -> Iterator[Frame]:
    """As one stream on its own clock."""
    now = offset
    for recording in recordings:
        for frame in _thinned(recording, session.limit, offset):
            yield (frame := _prepared(frame, session, offset))
            now = frame.time
        offset = now + 1 / recording.rate


def _thinned(recording: Recording, limit: RateLimit, offset: float) -> Iterable[Frame]:
    if not limit.period:
        return recording
    # The frames that were marked to be kept for a look at the view may all be left out.
    return (replace(frame, keep_decoded=True) for frame in recording if limit.admits(frame.time + offset))


def follow_folder(folder: FollowedFolder, session: CameraSession, start: float | None) -> Generator[Turn, None, None]:
    session.waits_for_files = True
    for frame, now in folder.frames(start or time.time()):
        session.stream.input.listed = folder.listed
        yield Turn(folder.name, session.model.batch.infer([_prepared(frame, session)]) if frame else None, now)
