"""One device's frame loop: what it does at each turn, and how it changes its model between two turns."""

import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, nullcontext
from typing import NamedTuple

from sightcheck.runtime.common.systemd import NEVER
from sightcheck.runtime.delivery.outbox import Outbox
from sightcheck.runtime.delivery.route import Delivery, deliver
from sightcheck.runtime.frames.followed_folder import FollowedFolder
from sightcheck.runtime.frames.idle.trigger import Trigger
from sightcheck.runtime.frames.live_source import LiveSource
from sightcheck.runtime.frames.posted_images import PostedImages
from sightcheck.runtime.frames.rate_limit import RateLimit
from sightcheck.runtime.messages.audit_sample import Sample
from sightcheck.runtime.messages.pictures import PictureSet
from sightcheck.runtime.messages.report import Camera, DeviceReport
from sightcheck.runtime.oracle.counters import DROPPED
from sightcheck.runtime.outputs.audit_sampler import Sampler
from sightcheck.runtime.outputs.frame_log import WriteFrames
from sightcheck.runtime.outputs.overlay_folder import SaveOverlays
from sightcheck.runtime.outputs.photographer import Photographer
from sightcheck.runtime.service.bundle_watcher import BundleWatcher
from sightcheck.runtime.service.candidate import CandidateModel, CandidateTrial
from sightcheck.runtime.service.checkpoints import checkpoints
from sightcheck.runtime.service.deployment import Deployment
from sightcheck.runtime.service.feeds import Feed
from sightcheck.runtime.service.operator_link import OperatorLink
from sightcheck.runtime.service.options import CameraOptions
from sightcheck.runtime.service.turns import Turn, follow_folder, play, take_posts, watch
from sightcheck.runtime.session.camera_session import CameraModel, CameraSession
from sightcheck.runtime.session.reporter import Reporter
from sightcheck.runtime.session.results import Answered, ResultPublisher
from sightcheck.runtime.tasks.frame_result import FrameResult


class Sinks(NamedTuple):
    """Where every device of a run sends what it makes."""

    on_report: Callable[[DeviceReport], None]
    write_frames: WriteFrames
    save_overlays: SaveOverlays


class FrameLoop:
    def __init__(
        self, feed: Feed, options: CameraOptions, bundles: BundleWatcher, loading: Future[dict[str, CandidateModel]]
    ) -> None:
        """`loading` gives each device's candidate, once the run's models have all started."""
        self._feed, self._options, self._bundles = feed, options, bundles
        self._loading: Future[dict[str, CandidateModel]] | None = loading
        source, trigger = feed[0] if isinstance(feed, list) else feed, Trigger() if options.trigger else None
        self._session = CameraSession(self._take_up(bundles.deployment), source.name, trigger)
        self.reporter = Reporter(self._session, options, options.audit_budget)
        self._publisher = ResultPublisher(self._session, options.name, self.reporter.results)
        self._trial = CandidateTrial(self._session)
        self._session.tags, self._session.crop = options.tags or {}, options.crop
        self._session.limit = RateLimit(options.max_rate)
        self._session.posted = feed if isinstance(feed, PostedImages) else None
        if isinstance(feed, LiveSource):  # or /status would show a resumed window until the first turn
            self._session.see(Camera(status="starting", size=None, frame_rate=None))
        self.last_progress = NEVER
        """When the loop last finished a turn. One with a stuck source does not count, since a restart may help."""

    def run(self, sinks: Sinks, stops: Sequence[threading.Event]) -> None:
        """Returns when the feed ends or one of `stops` is set, after a last report."""
        session, reporter, options = self._session, self.reporter, self._options
        folder = self._feed if isinstance(self._feed, FollowedFolder) else None
        with (
            closing(reporter.results),
            checkpoints(reporter, options, folder) as (keep, resumed_at),
            self._delivering(sinks) as delivery,
            self._sampling(delivery.extras.samples) as sampler,
            self._photographing(delivery.extras.pictures) as photographer,
            closing(self._turns(resumed_at)) as turns,
            closing(self._trial),
        ):
            self._start_if_loaded(sampler)
            operator = OperatorLink(reporter, delivery.extras.desk, photographer, sampler)
            for turn in turns:
                operator.see(turn.batch, self._score(turn, sinks, sampler))
                reporter.outbox_dropped, reporter.refused = delivery.dropped, self._bundles.refused
                delivery.turn(keep(reporter.due_report(turn.now), False))
                operator.turn()
                if self._loading:
                    self._start_if_loaded(sampler)
                    continue
                if not session.source_is_stuck:
                    self.last_progress = time.monotonic()
                if any(stop.is_set() for stop in stops):
                    break
                if self._bundles.deployment.model.bundle is not session.model.loaded.bundle:
                    del turn  # its batch holds the old model
                    self._finish_trial(sampler)
                    delivery.turn(keep(reporter.next_report(), True))
                    self._switch(sampler)
            self._finish_trial(sampler)
            delivery.turn(keep(reporter.next_report(), True))
            operator.turn()

    def _delivering(self, sinks: Sinks) -> AbstractContextManager[Delivery]:
        options = self._options
        return deliver(
            options,
            sinks.on_report,
            audits=options.audit_budget != 0,
            patient=options.once,
            results=self.reporter.results if options.publish_results else None,
            pictures=options.send_pictures,
            takes_requests=True,
        )

    def _photographing(self, outbox: Outbox[PictureSet] | None) -> AbstractContextManager[Photographer | None]:
        return (
            closing(Photographer(outbox, self._options.name, self.reporter.told_trouble)) if outbox else nullcontext()
        )

    def _sampling(self, outbox: Outbox[Sample] | None) -> AbstractContextManager[Sampler | None]:
        options, manifest = self._options, self._session.stream.bundle.manifest
        return (
            closing(Sampler(options.audit_budget, outbox, manifest, options.name, options.site, options.audit_bytes))
            if outbox
            else nullcontext()
        )

    def _turns(self, start: float | None) -> Generator[Turn, None, None]:
        if isinstance(self._feed, list):
            return play(self._feed, self._session, start)
        if isinstance(self._feed, FollowedFolder):
            return follow_folder(self._feed, self._session, start)
        if isinstance(self._feed, PostedImages):
            return take_posts(self._feed, self._session, start)
        return watch(self._feed, self._session, start)

    def _score(self, turn: Turn, sinks: Sinks, sampler: Sampler | None) -> list[FrameResult]:
        stream, frames = self._session.stream, turn.batch.frames if turn.batch else []
        answered = Answered.now(turn.now if turn.is_live else None)
        results = self._session.observe(turn.source, turn.batch, self._options.wants_results) if turn.batch else []
        stream.counters.totals[DROPPED] += turn.dropped
        if turn.batch and results and (self._options.publish_results or self._options.port is not None):
            self._publisher.publish(turn.batch, results, answered)
        if turn.answer:
            turn.answer.set_result(self._publisher.answer(results))
        if results:
            sinks.write_frames(turn.source, results)
        scored = self._trial.exchange(turn.batch, [] if stream.input.misleads else results)
        if sampler:
            sampler.turn(*scored)
        sinks.save_overlays(turn.source, frames, results)
        return results

    def _finish_trial(self, sampler: Sampler | None) -> None:
        scored = self._trial.finish()
        if sampler:
            sampler.turn(*scored)

    def _start_if_loaded(self, sampler: Sampler | None) -> None:
        """It raises what the loading did."""
        if self._loading and self._loading.done():
            candidate, self._loading = self._loading.result().get(self._options.name), None
            self._switch(sampler, candidate)

    def _switch(self, sampler: Sampler | None, candidate: CandidateModel | None = None) -> None:
        self._session.change_model(self._take_up(self._bundles.deployment))
        if sampler:
            sampler.change_model(self._session.stream.bundle.manifest)
        if candidate:
            self._trial.take(candidate)
        self._trial.begin()
        self._bundles.switched()

    def _take_up(self, deployment: Deployment) -> CameraModel:
        model, tag_uses = deployment.cameras[self._options.name]
        for use_tags in tag_uses:
            use_tags()
        return model
