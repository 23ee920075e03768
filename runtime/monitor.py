"""The oracle for users with a loop of their own."""

import math
import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from time import monotonic

from sightcheck.runtime.backend import usable_cores
from sightcheck.runtime.batch import Batch
from sightcheck.runtime.bundle import load_bundle
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.hardware import open_backend
from sightcheck.runtime.images import Image, as_bgr
from sightcheck.runtime.methods.choices import REVIEW_LIMIT, Choices
from sightcheck.runtime.methods.names import DEFAULT
from sightcheck.runtime.report import Report
from sightcheck.runtime.results import FrameResult
from sightcheck.runtime.sources import Frame
from sightcheck.runtime.span import DEFAULT_FRAMES, DEFAULT_SECONDS, Span
from sightcheck.runtime.stream import Stream, warm_up


class Monitor:
    """Runs a bundle's model on one camera's frames and keeps a rolling window. Any thread may call it.

    Frames are blue, green, red, as OpenCV reads them, unless `rgb` is set.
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
    ) -> None:
        loaded = load_bundle(Path(bundle))
        backend = open_backend(loaded, device, usable_cores())
        self._selection = Choices(estimator, vote, review, review_limit).load(loaded)
        self._stream = Stream(loaded, backend.name, Span(window, max_age), floor, self._selection)
        warm_up(loaded, backend, self._selection)
        self._batch = Batch(backend, 1)
        self._rgb = rgb
        self._frames = 0
        self._clock_offset = 0.0
        self._lock = threading.Lock()
        self.classes = loaded.manifest.classes

    def observe(self, image: Image, tags: Mapping[str, str] | None = None, time: float | None = None) -> FrameResult:
        """Classify one frame of any size. `time` is in seconds on any steady clock, and defaults to now."""
        if time is not None and not math.isfinite(time):
            raise SightcheckError(f"The frame's time is {time}: pass a finite number of seconds, or none.")
        image = as_bgr(image, self._rgb)
        with self._lock:
            now = monotonic()
            time = now if time is None else time
            self._clock_offset = time - now
            frame = Frame(image, time, str(self._frames), tags or {})
            self._frames += 1
            [result] = self._stream.observe(self._batch.infer([frame]))
        return result._replace(maps=replace(result.maps, _rgb=True)) if self._rgb and result.maps else result

    def report(self) -> Report:
        with self._lock:
            return self._stream.report(monotonic() + self._clock_offset)

    def flush(self) -> None:
        """Wait until the review folder holds every frame handed off so far."""
        if self._selection:
            self._selection.flush()
