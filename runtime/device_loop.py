"""One device's frame loop: what it does at each turn, and how it changes its model between two turns."""

import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import NamedTuple

from sightcheck.runtime.batch import Batch
from sightcheck.runtime.delivery import Route, deliver
from sightcheck.runtime.device import Device
from sightcheck.runtime.frame_log import WriteFrames
from sightcheck.runtime.idle.trigger import Trigger
from sightcheck.runtime.live import LiveSource
from sightcheck.runtime.overlays.folders import SaveOverlays
from sightcheck.runtime.report import Camera, DeviceReport
from sightcheck.runtime.resume.checkpoints import checkpoints
from sightcheck.runtime.resume.folder import FollowedFolder
from sightcheck.runtime.sampling.sampler import Sampler, sampling
from sightcheck.runtime.settings import Settings
from sightcheck.runtime.sources import Frame, Recording
from sightcheck.runtime.swap.model import Model
from sightcheck.runtime.swap.watcher import BundleWatcher
from sightcheck.runtime.systemd import NEVER
from sightcheck.runtime.turns import Turn, follow_folder, play, watch

Feed = LiveSource | FollowedFolder | list[Recording]


class Sinks(NamedTuple):
    """Where every device of a run sends what it makes."""

    on_report: Callable[[DeviceReport], None]
    write_frames: WriteFrames
    save_overlays: SaveOverlays


class DeviceLoop:
    def __init__(self, name: str, feed: Feed, route: Route, settings: Settings, bundles: BundleWatcher) -> None:
        self._feed, self._route, self._settings, self._bundles = feed, route, settings, bundles
        self._model = model = bundles.model
        source = feed[0] if isinstance(feed, list) else feed
        identity = settings.identity._replace(device=name)
        self.device = Device(model.seats[name].stream, identity, source.name, model.backend)
        self.device.trigger = Trigger() if settings.counting.trigger else None
        self._take_seat(model)
        if isinstance(feed, LiveSource):  # or /status would show a resumed window until the first turn
            self.device.see(Camera(status="starting", size=None, frame_rate=None))
        self.worked = NEVER
        """When it last finished a turn, with or without a frame, that a restart would not have improved on."""

    def run(self, sinks: Sinks, stops: Sequence[threading.Event]) -> None:
        """Returns when the feed ends or one of `stops` is set, after a last report."""
        device, route, site = self.device, self._route, self._settings.identity.site
        folder = self._feed if isinstance(self._feed, FollowedFolder) else None
        with (
            checkpoints(device, self._settings, folder) as keep,
            deliver(route, device.name, site, sinks.on_report) as delivery,
            sampling(route.audit_budget, delivery.samples, self._model.bundle.manifest, device.name, site) as sampler,
            closing(self._turns()) as turns,
        ):
            for turn in turns:
                self._score(turn, sinks, sampler)
                device.outbox_dropped = delivery.dropped
                device.set_refused(self._bundles.refused)
                delivery.turn(keep(device.due_report(turn.now, turn.dropped), False))
                if not device.source_is_stuck:
                    self.worked = time.monotonic()
                if any(stop.is_set() for stop in stops):
                    break
                if self._bundles.model is not self._model:
                    del turn  # its batch holds the old model
                    delivery.turn(keep(device.next_report(), True))
                    self._switch(self._bundles.model, sampler)
            delivery.turn(keep(device.next_report(), True))

    def _turns(self) -> Generator[Turn, None, None]:
        if isinstance(self._feed, list):
            return play(self._feed, self._model.backend, self.device)
        if isinstance(self._feed, FollowedFolder):
            return follow_folder(self._feed, self._infer, self.device)
        return watch(self._feed, self._infer, self.device)

    def _infer(self, frames: list[Frame]) -> Batch:
        return self._batch.infer(frames)

    def _score(self, turn: Turn, sinks: Sinks, sampler: Sampler | None) -> None:
        frames = turn.batch.frames if turn.batch else []
        results = self.device.observe(turn.source, turn.batch, sinks.write_frames) if turn.batch else []
        if sampler:
            sampler.turn(*(([], []) if self.device.stream.is_frozen else (frames, results)))
        sinks.save_overlays(turn.source, frames, results)

    def _switch(self, model: Model, sampler: Sampler | None) -> None:
        self.device.change_model(model.seats[self.device.name].stream, model.backend)
        self._take_seat(model)
        if sampler:
            sampler.change_model(model.bundle.manifest)
        self._bundles.switched()

    def _take_seat(self, model: Model) -> None:
        seat = model.seats[self.device.name]
        self._model, self._batch, self.device.background = model, seat.batch, seat.background
        for use_tags in seat.use_tags:
            use_tags()
