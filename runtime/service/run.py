"""`run`: devices that monitor their sources with one model, serve their status and send reports."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import ParamSpec

from sightcheck.runtime.common.systemd import notifying
from sightcheck.runtime.common.threads import in_background
from sightcheck.runtime.messages.report import DeviceReport
from sightcheck.runtime.outputs.frame_log import rolling_frame_log
from sightcheck.runtime.outputs.overlay_folder import some_overlays
from sightcheck.runtime.outputs.rolling_folder import require_outside
from sightcheck.runtime.service.bundle_watcher import BundleWatcher
from sightcheck.runtime.service.deployment import deploy
from sightcheck.runtime.service.feeds import open_feeds
from sightcheck.runtime.service.frame_loop import FrameLoop, Sinks
from sightcheck.runtime.service.options import RunOptions
from sightcheck.runtime.service.spare_bundle import spare_folder
from sightcheck.runtime.session.reporter import Reporter

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")


def run_devices(
    folder: Path,
    specs: Sequence[str],
    options: RunOptions,
    on_report: Callable[[DeviceReport], None],
    stop: threading.Event,
    reload: threading.Event,
    systemd: bool,
) -> None:
    """Returns when the recordings end or `stop` is set, after a last report from each device."""
    feeds = open_feeds(specs, options)
    require_outside(options.review, "--review", specs)
    is_replay = isinstance(feeds[0][0], list)
    spare = None if is_replay or not options.state else spare_folder(options.state, folder, options.name)
    reporters: list[Reporter] = []
    with ExitStack() as stack:
        if options.port is not None:  # before the model loads, which for TensorRT can take minutes
            from sightcheck.runtime.session.rest_api import serve  # FastAPI is slow to load

            port = stack.enter_context(serve(reporters, options, lambda: not reporters, with_results=True))
        # A run that ends by itself has one model, and so can be repeated.
        watched = None if is_replay or options.once else reload
        bundles = BundleWatcher(folder, partial(deploy, feeds, options), watched, spare)
        stack.callback(lambda: bundles.deployment.model.flush())
        loops = [FrameLoop(feed, own, bundles) for feed, own in feeds]
        reporters += [loop.reporter for loop in loops]
        if options.port is not None:
            log.info("Serving http://%s:%d/status", options.host, port)
        save_overlays = stack.enter_context(some_overlays(options, specs))
        write_frames = stack.enter_context(rolling_frame_log(options.frames, options.frames_limit))
        bundles.deployment.model.load_kernels()
        stack.enter_context(in_background("bundle", bundles.watch))
        if systemd:
            stack.enter_context(notifying(lambda: min(loop.last_progress for loop in loops), stop))
        _run_all(loops, Sinks(_one_at_a_time(on_report), _one_at_a_time(write_frames), save_overlays), stop)


def _run_all(loops: Sequence[FrameLoop], sinks: Sinks, stop: threading.Event) -> None:
    """The first stays on the caller's thread. A loop ends only on `stop` or an error, so the rest then end too."""
    over = threading.Event()
    with ThreadPoolExecutor(len(loops), "sightcheck-camera") as pool:
        try:
            others = [pool.submit(loop.run, sinks, (stop, over)) for loop in loops[1:]]
            for other in others:
                other.add_done_callback(lambda _: over.set())
            loops[0].run(sinks, (stop, over))
        finally:
            over.set()
    for other in others:
        other.result()


def _one_at_a_time(function: Callable[Arguments, None]) -> Callable[Arguments, None]:
    lock = threading.Lock()

    def locked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
        with lock:
            function(*arguments, **keywords)

    return locked
