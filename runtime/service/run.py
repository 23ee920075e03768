"""`run`: devices that monitor their sources with their models, serve their status and send reports."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import ParamSpec

from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.common.systemd import notifying
from sightcheck.runtime.common.threads import GLANCE_SECONDS, in_background, pause, usable_cores
from sightcheck.runtime.frames.live_source import LiveSource
from sightcheck.runtime.messages.report import DeviceReport
from sightcheck.runtime.outputs.frame_log import rolling_frame_log
from sightcheck.runtime.outputs.overlay_folder import some_overlays
from sightcheck.runtime.outputs.rolling_folder import require_outside
from sightcheck.runtime.service.bundle_watcher import BundleWatcher, watch_bundles
from sightcheck.runtime.service.candidate import CandidateModel, load_candidates
from sightcheck.runtime.service.deployment import deploy
from sightcheck.runtime.service.feeds import DeviceFeed, open_feeds
from sightcheck.runtime.service.frame_loop import FrameLoop, Sinks
from sightcheck.runtime.service.options import RunOptions
from sightcheck.runtime.service.spare_bundle import spare_folder
from sightcheck.runtime.session.reporter import Reporter

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")


def run_devices(
    folder: Path | None,
    specs: Sequence[str],
    tables: object,
    options: RunOptions,
    on_report: Callable[[DeviceReport], None],
    stop: threading.Event,
    reload: threading.Event,
    systemd: bool,
) -> None:
    """Returns when the recordings end or `stop` is set, after a last report from each device."""
    devices = open_feeds(folder, specs, tables, options)
    specs = specs or [own.source for _, own in devices]
    require_outside(options.review, "--review", specs)
    is_replay = isinstance(devices[0].feed, list)
    reporters: list[Reporter] = []
    with ExitStack() as stack:
        if options.port is not None:  # before the models load, which can take minutes
            from sightcheck.runtime.session.rest_api import serve  # FastAPI is slow to load

            port = stack.enter_context(serve(reporters, options, lambda: not reporters, with_results=True))
        bundles = _read_bundles(devices, options, is_replay, stack)
        watchers, loading = list(dict.fromkeys(bundles.values())), Future[dict[str, CandidateModel]]()

        def tend_models(over: threading.Event) -> None:
            try:
                for watcher in watchers:
                    watcher.start()
                loading.set_result(load_candidates(devices, options, is_replay))
            except BaseException as error:  # the frame loops raise it
                loading.set_exception(error)
            else:  # a run that ends by itself keeps its models, and so can be repeated
                watch_bundles(watchers, None if is_replay or options.once else reload, over)

        stack.enter_context(in_background("bundle", tend_models))
        stack.enter_context(in_background("start", partial(_explain_wait, loading.done, stop)))
        if not all(isinstance(feed, LiveSource) for feed, _ in devices):  # a camera is watched meanwhile
            loading.result()
        loops = [FrameLoop(feed, own, bundles[own.name], loading) for feed, own in devices]
        reporters += [loop.reporter for loop in loops]
        if options.port is not None:
            log.info("Serving http://%s:%d/status", options.host, port)
        save_overlays = stack.enter_context(some_overlays(options, specs))
        write_frames = stack.enter_context(rolling_frame_log(options.frames, options.frames_limit))
        if systemd:
            stack.enter_context(notifying(lambda: min(loop.last_progress for loop in loops), stop))
        _run_all(loops, Sinks(_one_at_a_time(on_report), _one_at_a_time(write_frames), save_overlays), stop)


def _explain_wait(has_loaded: Callable[[], bool], stop: threading.Event, over: threading.Event) -> None:
    """Building an engine can take minutes, and nothing interrupts it."""
    while not (pause(GLANCE_SECONDS, over) or has_loaded()):
        if stop.is_set():
            log.info("Stopping once the model has loaded. A second signal ends the run at once, and loses nothing.")
            return


def _read_bundles(
    devices: Sequence[DeviceFeed], options: RunOptions, is_replay: bool, stack: ExitStack
) -> dict[str, BundleWatcher]:
    """By each device's name. Those with one path share one. Links are not followed, since one may be moved later."""
    sharing: dict[Path, list[DeviceFeed]] = {}
    for device in devices:
        sharing.setdefault(Path(device.options.bundle or "").absolute(), []).append(device)
    cores = Cores.side_by_side() if is_replay else Cores.among(len(devices), usable_cores())
    watchers = dict[str, BundleWatcher]()
    for sharers in sharing.values():
        path = Path(sharers[0].options.bundle or "")
        spare = None if is_replay or not options.state else spare_folder(options.state, path, options.name)
        watcher = BundleWatcher(path, partial(deploy, sharers, options, cores), spare)
        stack.callback(lambda watcher: watcher.deployment.model.flush(), watcher)
        watchers |= {own.name: watcher for _, own in sharers}
    return watchers


def _run_all(loops: Sequence[FrameLoop], sinks: Sinks, stop: threading.Event) -> None:
    """The first stays on the caller's thread. An error in any ends them all."""
    over = threading.Event()
    with ThreadPoolExecutor(len(loops), "sightcheck-camera") as pool:
        try:
            others = [pool.submit(loop.run, sinks, (stop, over)) for loop in loops[1:]]
            for other in others:
                other.add_done_callback(lambda done: over.set() if done.exception() else None)
            loops[0].run(sinks, (stop, over))
            wait(others)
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
