"""`run`: devices that monitor their sources with one model, serve their status and send reports."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import ParamSpec

from sightcheck.runtime.backend import usable_cores
from sightcheck.runtime.delivery import Route
from sightcheck.runtime.device_loop import DeviceLoop, Feed, Sinks
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.frame_log import lasting_frame_log
from sightcheck.runtime.live import LiveSource, open_source
from sightcheck.runtime.overlays.folders import some_overlays
from sightcheck.runtime.report import DeviceReport
from sightcheck.runtime.resume.folder import open_folder
from sightcheck.runtime.rolling_folder import require_outside
from sightcheck.runtime.settings import Settings
from sightcheck.runtime.sources import Recording
from sightcheck.runtime.swap.model import Loader, Tagged
from sightcheck.runtime.swap.spare import spare_folder
from sightcheck.runtime.swap.watcher import BundleWatcher
from sightcheck.runtime.systemd import notifying
from sightcheck.runtime.threads import in_background

log = logging.getLogger(__name__)

MAX_CAMERAS = 64

Arguments = ParamSpec("Arguments")


def run_devices(
    folder: Path,
    specs: Sequence[str],
    settings: Settings,
    on_report: Callable[[DeviceReport], None],
    stop: threading.Event,
    reload: threading.Event,
) -> None:
    """Each live source is a device, and so are all the recordings together.

    Returns when the recordings end or `stop` is set, after a last report from each.
    """
    feeds = _open_feeds(specs, settings)
    routes = _routes(settings, list(feeds))
    _check_options(specs, settings, list(feeds))
    is_replay = any(isinstance(feed, list) for feed in feeds.values())
    threads = 1 if is_replay else max(1, usable_cores() // len(feeds))
    loader = Loader(settings, {name: _tagged_sources(feed) for name, feed in feeds.items()}, threads)
    state = None if is_replay else settings.route.state
    spare = state and spare_folder(state, folder, settings.identity.device)
    # A run that ends by itself has one model, and so can be repeated.
    bundles = BundleWatcher(folder, loader, None if is_replay or settings.once else reload, spare)
    loops = [DeviceLoop(name, feed, routes[name], settings, bundles) for name, feed in feeds.items()]

    with ExitStack() as stack:
        stack.callback(lambda: bundles.model.flush())
        save_overlays = stack.enter_context(some_overlays(settings.overlays, specs))
        if settings.port is not None:
            from sightcheck.runtime.rest import serve  # FastAPI is slow to load

            devices = [loop.device for loop in loops]
            port = stack.enter_context(serve(devices, settings.host, settings.port, settings.token))
            log.info("Serving http://%s:%d/status", settings.host, port)
        write_frames = stack.enter_context(lasting_frame_log(settings.frames_file, append=settings.follow))
        bundles.model.load_kernels()
        stack.enter_context(in_background("bundle", bundles.watch))
        if settings.systemd:
            stack.enter_context(notifying(lambda: min(loop.worked for loop in loops), stop))
        _run_all(loops, Sinks(_one_at_a_time(on_report), _one_at_a_time(write_frames), save_overlays), stop)


def _run_all(loops: Sequence[DeviceLoop], sinks: Sinks, stop: threading.Event) -> None:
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


def _open_feeds(specs: Sequence[str], settings: Settings) -> dict[str, Feed]:
    """By the name of the device."""
    if settings.follow:
        return {_device_names(settings, 1)[0]: open_folder(specs, settings)}
    sources = [open_source(spec, settings.loop) for spec in specs]
    recordings = [source for source in sources if isinstance(source, Recording)]
    cameras = [source for source in sources if isinstance(source, LiveSource)]
    if bool(recordings) == bool(cameras):
        raise SightcheckError("A run takes either recordings or cameras: add --loop to play a recording as a camera.")
    names = _device_names(settings, len(cameras) or 1)
    if len({camera.name for camera in cameras}) < len(cameras):  # a source's name leaves out its query and properties
        for camera, name in zip(cameras, names, strict=True):
            camera.name += f" ({name})"
    return {names[0]: recordings} if recordings else dict(zip(names, cameras, strict=True))


def _tagged_sources(feed: Feed) -> Sequence[Tagged]:
    if isinstance(feed, LiveSource):
        return [feed.recording] if feed.recording else []
    return feed if isinstance(feed, list) else [feed]


def _check_options(specs: Sequence[str], settings: Settings, names: Sequence[str]) -> None:
    """Those that no bundle has a say in."""
    settings.counting.require_all_or_none(names)
    if settings.counting.trigger and settings.port is None:
        raise SightcheckError("--trigger waits for POST /trigger: give --port too.")
    if settings.choices.review is not None:
        require_outside(Path(settings.choices.review), "--review", specs)


def _device_names(settings: Settings, count: int) -> Sequence[str]:
    if count > MAX_CAMERAS:
        raise SightcheckError(f"There are {count} cameras: give a run at most {MAX_CAMERAS}.")
    device = settings.identity.device
    if not (names := settings.camera_ids):
        return [device] if count == 1 else [f"{device}-{number + 1}" for number in range(count)]
    if not count == len(names) == len(set(names) - {""}):
        raise SightcheckError(f"Give --camera-id once for each camera, in their order: {count} different names.")
    return names


def _routes(settings: Settings, names: Sequence[str]) -> dict[str, Route]:
    """A broker that keeps each login to one device's topics needs a login for each camera."""
    urls: Sequence[str | None] = settings.camera_mqtt or [settings.route.mqtt] * len(names)
    if len(urls) != len(names):
        raise SightcheckError(f"Give --camera-mqtt once for each camera, in their order: {len(names)} URLs.")
    return {name: replace(settings.route, mqtt=url) for name, url in zip(names, urls, strict=True)}


def _one_at_a_time(function: Callable[Arguments, None]) -> Callable[Arguments, None]:
    lock = threading.Lock()

    def locked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
        with lock:
            function(*arguments, **keywords)

    return locked
