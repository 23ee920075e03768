"""The oracle for users with a loop of their own."""

import math
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from sightcheck.kernels.compiler import Array
from sightcheck.runtime.batch import Batch, batch_size
from sightcheck.runtime.clock import uptime
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.idle.count import Idle
from sightcheck.runtime.idle.options import Counting, Region
from sightcheck.runtime.images import Image, as_bgr
from sightcheck.runtime.loop.crops import read_crops, read_tracks
from sightcheck.runtime.loop.model import Model, Options
from sightcheck.runtime.loop.outside import Given, OutsideBackend, on_host
from sightcheck.runtime.loop.tracks import TrackNumbers
from sightcheck.runtime.loop.verify import Verifier
from sightcheck.runtime.methods.choices import REVIEW_LIMIT, Choices
from sightcheck.runtime.methods.names import DEFAULT
from sightcheck.runtime.report import Report
from sightcheck.runtime.results import FrameResult
from sightcheck.runtime.sources import Frame
from sightcheck.runtime.span import DEFAULT_FRAMES, DEFAULT_SECONDS, Span

if TYPE_CHECKING:
    from sightcheck.runtime.loop.hub import Hub

Tags = Mapping[str, str]


class Monitor:
    """Runs a bundle's model on one camera's frames and keeps a rolling window. Any thread may call it.

    Frames are blue, green, red, as OpenCV reads them, unless `rgb` is set. With the name of an `engine` of your own, it
    runs no model, and takes the outputs with the frames. With a `hub`, it reports to the fleet under its `name`.
    """

    def __init__(
        self,
        bundle: Path | str,
        *,
        device: Path | str | None = None,
        rgb: bool = False,
        window: int = DEFAULT_FRAMES,
        max_age: float = DEFAULT_SECONDS,
        floor: float | None = None,
        estimator: str = DEFAULT,
        vote: bool = False,
        review: Path | str | None = None,
        review_limit: int = REVIEW_LIMIT,
        state: Path | str | None = None,
        background: Path | str | None = None,
        region: Region | None = None,
        engine: str | None = None,
        hub: "Hub | None" = None,
        name: str = "",
    ) -> None:
        choices, counting = Choices(estimator, vote, review, review_limit), Counting(background, region)
        self._options = Options(name, device, engine, Span(window, max_age), floor, choices, counting, state)
        self._use(self._options.load(Path(bundle)))
        self._rgb, self._name, self._hub = rgb, name, hub
        self._frames = 0
        self._slept_before = uptime() - monotonic()
        self._lock = threading.Lock()
        self._reporter = hub.add(name, self._stream, self._backend) if hub else None

    def observe(
        self,
        image: Image,
        tags: Tags | None = None,
        time: float | None = None,
        *,
        outputs: Given | None = None,
        triggered: bool | None = None,
    ) -> FrameResult:
        """Classify one frame of any size. `time` is in seconds on any steady clock, and defaults to now.

        With `triggered`, you say whether the frame counts or is idle, in place of any background.
        """
        image = as_bgr(on_host(image), self._rgb)
        triggered = None if triggered is None else bool(triggered)
        given = {} if triggered is False else self._read(outputs, 1)
        with self._lock:
            number, time = self._begin_frame(time)
            frame = Frame(image, time, str(number), self._tags(tags), triggered=triggered)
            results = self._score(self._batch, [frame], given)
        return results[0] if results else FrameResult(frame.name, time, None, None, math.nan, math.nan, (), idle=True)

    def observe_crops(
        self,
        crops: Iterable[Image],
        tracks: Iterable[Hashable] | None = None,
        *,
        tags: Tags | None = None,
        time: float | None = None,
        outputs: Given | None = None,
    ) -> list[FrameResult]:
        """Classify what a detector found in one frame, even if that is nothing. A track counts as one observation."""
        images = read_crops(crops, self._rgb)
        ids, given = read_tracks(tracks, len(images)), self._read(outputs, len(images)) if images else {}
        with self._lock:
            (number, time), tags = self._begin_frame(time), self._tags(tags)
            self._stream.crop_counts.append((time, len(images)))
            frames = [
                Frame(image, time, f"{number}.{index}", tags, track=self._tracks.number(track, number))
                for index, (image, track) in enumerate(zip(images, ids, strict=True))
            ]
            if not frames:
                self._batch.infer([]).idle.append(Idle(time, None))
                self._take(self._batch)
            size, results = batch_size(self._backend), []
            for rows in (slice(first, first + size) for first in range(0, len(frames), size)):
                results += self._score(self._crop_batch, frames[rows], {key: all_[rows] for key, all_ in given.items()})
            return results

    def verify(self, infer: Callable[[Image], Given]) -> None:
        """`infer` takes a picture through your preprocessing and engine. Raises an error that names any mismatch."""
        if not self._outside:
            raise SightcheckError("This monitor runs and checks the model itself: give it `engine` to verify yours.")
        mismatch = Verifier(self._bundle, infer, self._rgb).mismatch()
        with self._reporter.lock if self._reporter else self._lock:
            self._stream.set_probe("failed" if mismatch else "passed")
        if mismatch:
            raise SightcheckError(mismatch)

    def report(self) -> Report:
        """With a hub, `since_last` goes on until the hub's next report."""
        if self._reporter:
            return self._reporter.status()
        with self._lock:
            return self._stream.report(uptime())

    def reload(self, bundle: Path | str) -> Report:
        """Check another bundle while other threads go on observing, then change to it with a fresh window.

        Returns the old model's last report, which a hub also sends. After an error, the old model stays.
        """
        new = self._options.load(Path(bundle), self._model)
        with self._lock:
            if self._hub and self._reporter:
                last: Report = self._hub.change_model(self._reporter, new.stream, new.backend)
            else:
                last = self._stream.report(uptime())
                new.stream.succeed(self._stream)
            self._use(new)
        return last

    def flush(self) -> None:
        """Wait until the review folder holds every frame handed off so far."""
        if self._selection:
            self._selection.flush()

    def _use(self, model: Model) -> None:
        self._model, self._tracks = model, TrackNumbers()
        self._bundle, self._backend, self._selection, self._stream, self._batch = model
        self._outside = model.backend if isinstance(model.backend, OutsideBackend) else None
        self.classes = model.bundle.manifest.classes
        vars(self).pop("_crop_batch", None)

    @cached_property
    def _crop_batch(self) -> Batch:
        return Batch(self._backend, batch_size(self._backend))

    def _read(self, outputs: Given | None, frames: int) -> dict[str, Array]:
        if (outputs is None) == bool(self._outside):
            raise SightcheckError("`outputs` go with `Monitor(..., engine=NAME)`: give both, or neither.")
        return self._outside.read(outputs, frames) if self._outside and outputs is not None else {}

    def _tags(self, tags: Tags | None) -> Tags:
        return {**self._reporter.tags(), **(tags or {})} if self._reporter else tags or {}

    def _begin_frame(self, time: float | None) -> tuple[int, float]:
        now = uptime()
        if time is None:
            time = now - self._slept_before  # `monotonic`, until the device next sleeps
        elif not math.isfinite(time):
            raise SightcheckError(f"The frame's time is {time}: pass a finite number of seconds, or none.")
        self._stream.clock_offset = time - now
        self._frames += 1
        return self._frames - 1, time

    def _score(self, batch: Batch, frames: list[Frame], given: dict[str, Array]) -> list[FrameResult]:
        if self._outside:
            self._outside.given = given
        results = self._take(batch.infer(frames))
        if self._rgb:
            return [each._replace(maps=replace(each.maps, _rgb=True)) if each.maps else each for each in results]
        return results

    def _take(self, batch: Batch) -> list[FrameResult]:
        if self._reporter:
            return self._reporter.observe(self._name, batch, lambda source, results: None)
        return self._stream.observe(batch)
