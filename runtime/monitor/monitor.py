"""The oracle for users with a loop of their own."""

import math
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.batch import Batch, Taken, batch_size
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.bundle.external_backend import ExternalBackend, Given, on_host
from sightcheck.runtime.common.clock import uptime
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.options import takes
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.idle.count import Idle
from sightcheck.runtime.frames.images import Image, as_bgr
from sightcheck.runtime.messages.report import Report
from sightcheck.runtime.monitor.crops import TrackNumbers, read_crops, read_tracks
from sightcheck.runtime.monitor.stall_watch import StallWatch
from sightcheck.runtime.monitor.verify_engine import Verifier
from sightcheck.runtime.session.camera_session import CameraModel, CameraSession
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.session.options import ModelOptions, WindowOptions
from sightcheck.runtime.tasks.frame_result import FrameResult

if TYPE_CHECKING:
    from sightcheck.runtime.monitor.hub import Hub

Tags = Mapping[str, str]


class MonitorOptions(ModelOptions, WindowOptions):
    """Those of `run` that concern one camera."""


class Monitor:
    """Runs a bundle's model on one camera's frames and keeps a rolling window. Any thread may call it.

    Frames are blue, green, red, as OpenCV reads them, unless `rgb` is set. With the name of an `engine` of your own, it
    runs no model, and takes the outputs with the frames. With a `hub`, it reports to the fleet under its `name`.
    """

    @takes(MonitorOptions)
    def __init__(
        self,
        bundle: Path | str,
        *,
        rgb: bool = False,
        engine: str | None = None,
        hub: "Hub | None" = None,
        name: str = "",
        **options: Any,
    ) -> None:
        self._options = MonitorOptions(**options)
        self._rgb, self._engine, self._name, self._hub = rgb, engine, name, hub
        self._frame = partial(Frame, predicted=True, rgb=rgb)  # the user may have decoded a video
        self._session = CameraSession(self._load(Path(bundle)), name)
        self._stall = StallWatch(self._session) if hub else None
        self._start_model()
        self._frames = 0
        self._slept_before = uptime() - monotonic()
        self._lock = threading.Lock()
        """Held for the length of a frame, and so apart from the session's, which a report needs."""
        self._reporter = hub.add(name, self._session, self._stall) if hub and self._stall else None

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
            frame = self._frame(image, time, str(number), {**self._session.tags, **(tags or {})}, triggered=triggered)
            results = self._score(self._session.model.batch, [frame], given)
        if results:
            return results[0]
        own = self._session.stream.bundle.task.idle_fields((image.shape[1], image.shape[0]), self._rgb)
        return FrameResult.of_idle(frame.name, time, own)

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
            (number, time), tags = self._begin_frame(time), {**self._session.tags, **(tags or {})}
            self._session.stream.input.crop_counts.append((time, len(images)))
            frames = [
                self._frame(
                    image, time, f"{number}.{index}", tags, track=self._tracks.number(track, number), is_crop=True
                )
                for index, (image, track) in enumerate(zip(images, ids, strict=True))
            ]
            if not frames:
                (batch := self._session.model.batch).infer([]).idle.append(Idle(time, None))
                batch.taken.append(Taken(self._frame(None, time, str(number), is_crop=True), is_readable=True))
                self._session.observe(self._name, batch)
            size, results = batch_size(self._backend), []
            for rows in (slice(first, first + size) for first in range(0, len(frames), size)):
                results += self._score(self._crop_batch, frames[rows], {key: all_[rows] for key, all_ in given.items()})
            return results

    def verify(self, infer: Callable[[Image], Given]) -> None:
        """`infer` takes a picture through your preprocessing and engine. Raises an error that names any mismatch."""
        if not self._external:
            raise SightcheckError("This monitor runs and checks the model itself: give it `engine` to verify yours.")
        mismatch = Verifier(self._session.stream.bundle, infer, self._rgb).mismatch()
        with self._session.lock:
            stream = self._session.stream
            if stream.input.probe == "failed" and not mismatch:
                stream.forget()  # the faulty engine's frames
            stream.input.probe = "failed" if mismatch else "passed"
        if mismatch:
            raise SightcheckError(mismatch)

    def report(self) -> Report:
        """With a hub, `since_last` goes on until the hub's next report."""
        if self._reporter:
            return self._reporter.status()
        with self._session.lock:
            return self._session.stream.report(uptime() + self._session.clock_offset)

    def reload(self, bundle: Path | str) -> Report:
        """Check another bundle while other threads go on observing, then change to it with a fresh window.

        Returns the old model's last report, which a hub also sends. After an error, the old model stays.
        """
        new = self._load(Path(bundle), self._session.model.loaded)
        with self._lock:
            if self._hub and self._reporter:
                last: Report = self._hub.change_model(self._reporter, new)
            else:
                last = self.report()
                self._session.change_model(new)
            self._start_model()
        return last

    def accept_view(self) -> None:
        """Take what the camera shows from now on as its usual view, which ends any `view` trouble."""
        self._session.accept_view()

    def flush(self) -> None:
        """Wait until the review folder holds every frame handed off so far."""
        self._session.model.loaded.flush()

    def _load(self, folder: Path, running: LoadedModel | None = None) -> CameraModel:
        limits = self._options.window_limits()
        loaded = LoadedModel.open(folder, self._options, Cores.together(), running=running, engine=self._engine)
        model = CameraModel.new(loaded, limits, self._name)
        loaded.load_kernels()
        return model

    def _start_model(self) -> None:
        loaded, self._tracks = self._session.model.loaded, TrackNumbers()
        self._backend, self.classes = loaded.backend, loaded.bundle.manifest.classes
        self._external = loaded.backend if isinstance(loaded.backend, ExternalBackend) else None
        vars(self).pop("_crop_batch", None)

    @cached_property
    def _crop_batch(self) -> Batch:
        return Batch(self._backend, batch_size(self._backend))

    def _read(self, outputs: Given | None, frames: int) -> dict[str, Array]:
        if (outputs is None) == bool(self._external):
            raise SightcheckError("`outputs` go with `Monitor(..., engine=NAME)`: give both, or neither.")
        return self._external.read(outputs, frames) if self._external and outputs is not None else {}

    def _begin_frame(self, time: float | None) -> tuple[int, float]:
        now = uptime()
        if time is None:
            time = now - self._slept_before  # `monotonic`, until the device next sleeps
        elif not math.isfinite(time):
            raise SightcheckError(f"The frame's time is {time}: pass a finite number of seconds, or none.")
        self._session.clock_offset = time - now
        if self._stall:
            self._stall.feed()
        self._frames += 1
        return self._frames - 1, time

    def _score(self, batch: Batch, frames: list[Frame], given: dict[str, Array]) -> list[FrameResult]:
        if self._external:
            self._external.given = given
        return self._session.observe(self._name, batch.infer(frames))
