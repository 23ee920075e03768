"""`run`: a device that monitors its source, serves its status and sends reports."""

import logging
import math
import threading
import time
import uuid
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sightcheck.runtime.backend import Backend, usable_cores
from sightcheck.runtime.batch import Batch, infer_all
from sightcheck.runtime.bundle import Bundle, load_bundle
from sightcheck.runtime.delivery import Route, deliver
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.frame_log import WriteFrames, frame_log
from sightcheck.runtime.live import LiveSource, open_source
from sightcheck.runtime.methods.choices import Choices
from sightcheck.runtime.protocol import declare_pace
from sightcheck.runtime.report import DeviceReport, Report, Tally
from sightcheck.runtime.sources import Frame, Recording
from sightcheck.runtime.span import Span
from sightcheck.runtime.stream import Stream, warm_up

if TYPE_CHECKING:
    from sightcheck.runtime.methods.selection import Selection

log = logging.getLogger(__name__)

WAIT_SECONDS = 0.25
"""How long the loop waits for a live frame before it sees to its reports."""
ASSESS_SECONDS = 0.2
"""How often it looks for a change of status, which costs more than a frame's oracle."""
STUCK_SECONDS = 120.0
SILENT_SECONDS = 10.0


@dataclass(frozen=True)
class Settings:
    device: str
    site: str | None
    host: str
    port: int | None
    token: str | None = field(repr=False)
    route: Route
    report_every: float
    max_silence: float | None
    span: Span
    floor: float | None
    loop: bool
    frames_file: Path | None
    choices: Choices = field(default_factory=Choices)


class Device:
    """The state that the frame loop and the REST threads share."""

    def __init__(
        self, bundle: Bundle, backend: Backend, settings: Settings, source: str, selection: "Selection | None" = None
    ) -> None:
        self._stream = Stream(bundle, backend.name, settings.span, settings.floor, selection)
        self._identity = {"device": settings.device, "site": settings.site, "boot": uuid.uuid4().hex}
        self._report_every = settings.report_every
        self._pace = declare_pace(settings.report_every, settings.max_silence)
        self.outbox_dropped = 0
        self._lock = threading.Lock()
        self._tags: dict[str, str] = {}
        self._source = source
        self._sequence = 0
        self._now = self._due = self._assessed = -math.inf
        """These three are on the frames' clock."""
        self._last_turn = time.monotonic()
        self._last_frame = -math.inf

    def observe(self, source: str, batch: Batch, write_frames: WriteFrames) -> None:
        with self._lock:
            self._source = source
            results = self._stream.observe(batch)
        if results:
            self._last_frame = time.monotonic()
        write_frames(source, results)

    def due_report(self, now: float, dropped: int) -> DeviceReport | None:
        """Called at each turn of the frame loop. Gives a report when it is time, or when the status has changed."""
        with self._lock:
            if self._due == -math.inf:
                self._due = now + self._report_every
            self._last_turn, self._now, self._stream.dropped = time.monotonic(), now, dropped
            earlier = self._stream.last_status
            if now >= min(self._due, self._assessed + ASSESS_SECONDS):
                self._assessed = now
                self._stream.status(now)
            changed = self._stream.last_status != earlier
        if now >= self._due:
            self._due = now + self._report_every - (now - self._due) % self._report_every
        elif not changed:
            return None
        return self.next_report()

    def next_report(self) -> DeviceReport:
        with self._lock:
            self._sequence += 1
            return self._identified(self._stream.report(self._now))

    def status(self) -> DeviceReport:
        with self._lock:
            return self._identified(self._stream.peek(self._now))

    def _identified(self, report: Report) -> DeviceReport:
        latest = {"sequence": self._sequence, "source": self._source, "outbox_dropped": self.outbox_dropped}
        return DeviceReport.model_validate(dict(report) | self._identity | self._pace | latest, by_name=True)

    def alive(self) -> bool:
        return time.monotonic() - self._last_turn < STUCK_SECONDS

    def ready(self) -> bool:
        return time.monotonic() - self._last_frame < SILENT_SECONDS

    def totals(self) -> Tally:
        with self._lock:
            return self._stream.totals()

    def tags(self) -> dict[str, str]:
        return self._tags

    def set_tags(self, tags: Mapping[str, str]) -> None:
        self._tags = dict(tags)


@dataclass(frozen=True)
class Turn:
    """One turn of the frame loop. It has no batch when a live source gave nothing."""

    source: str
    batch: Batch | None
    now: float
    dropped: int = 0


def run_device(
    folder: Path,
    specs: Sequence[str],
    settings: Settings,
    on_report: Callable[[DeviceReport], None],
    stop: threading.Event,
) -> None:
    """Returns when the recordings end or `stop` is set, after a last report."""
    if not settings.report_every > 0:
        raise SightcheckError(f"--report-every is {settings.report_every}: give a number of seconds above 0.")
    bundle = load_bundle(folder)
    sources = [open_source(spec, settings.loop, bundle.manifest.rules) for spec in specs]
    recordings = [source for source in sources if isinstance(source, Recording)]
    if not sources or (len(sources) > 1 and len(recordings) < len(sources)):
        raise SightcheckError("A run takes recordings, or one camera or looped file: start a run for each of those.")
    backend = Backend(bundle.graph, 1 if recordings else usable_cores(), bundle.mapping)

    with settings.choices.loaded(bundle) as selection, ExitStack() as stack:
        device = Device(bundle, backend, settings, sources[0].name, selection)
        if settings.port is not None:
            from sightcheck.runtime.rest import serve  # FastAPI is slow to load

            port = stack.enter_context(serve(device, settings.host, settings.port, settings.token))
            log.info("Serving http://%s:%d/status", settings.host, port)
        delivery = stack.enter_context(deliver(settings.route, settings.device, settings.site, on_report))
        write_frames = stack.enter_context(frame_log(settings.frames_file))
        warm_up(bundle, backend, selection)

        first = sources[0]
        turns = _watch(first, backend, device) if isinstance(first, LiveSource) else _play(recordings, backend, device)
        for turn in stack.enter_context(closing(turns)):
            if turn.batch:
                device.observe(turn.source, turn.batch, write_frames)
            device.outbox_dropped = delivery.dropped
            delivery.turn(device.due_report(turn.now, turn.dropped))
            if stop.is_set():
                break
        delivery.turn(device.next_report())


def _tagged(frame: Frame, device: Device, offset: float = 0) -> Frame:
    return replace(frame, time=frame.time + offset, tags={**device.tags(), **frame.tags})


def _watch(source: LiveSource, backend: Backend, device: Device) -> Generator[Turn, None, None]:
    batch = Batch(backend, 1)
    with source:
        while True:
            frame = source.next_frame(WAIT_SECONDS)
            inferred = batch.infer([_tagged(frame, device)]) if frame else None
            yield Turn(source.name, inferred, time.monotonic(), source.dropped)


def _play(recordings: list[Recording], backend: Backend, device: Device) -> Generator[Turn, None, None]:
    """One after another, as one stream on its own clock."""
    now = start = 0.0
    for recording in recordings:
        frames = (_tagged(frame, device, start) for frame in recording)
        for batch in infer_all(backend, frames, usable_cores()):
            now = max(frame.time for frame in batch.frames + batch.unreadable)
            yield Turn(recording.name, batch, now)
        start = now + 1 / recording.rate
