"""`run`: devices that monitor their sources with one model, serve their status and send reports."""

import logging
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import ParamSpec

from sightcheck.runtime.backend import usable_cores
from sightcheck.runtime.bundle import load_bundle
from sightcheck.runtime.conditions import load_conditions
from sightcheck.runtime.delivery import Route, deliver
from sightcheck.runtime.device import Device, Settings
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.frame_log import frame_log
from sightcheck.runtime.hardware import open_backend
from sightcheck.runtime.idle.trigger import Trigger
from sightcheck.runtime.live import LiveSource, open_source
from sightcheck.runtime.overlays.folders import some_overlays
from sightcheck.runtime.report import DeviceReport
from sightcheck.runtime.resume.checkpoints import checkpoints
from sightcheck.runtime.resume.folder import open_folder
from sightcheck.runtime.sampling.sampler import sampling
from sightcheck.runtime.sources import Recording
from sightcheck.runtime.stream import Stream, warm_up
from sightcheck.runtime.turns import Turn, follow_folder, play, watch

log = logging.getLogger(__name__)

MAX_CAMERAS = 64

Arguments = ParamSpec("Arguments")


def run_devices(
    folder: Path,
    specs: Sequence[str],
    settings: Settings,
    on_report: Callable[[DeviceReport], None],
    stop: threading.Event,
) -> None:
    """Each live source is a device, and so are all the recordings together.

    Returns when the recordings end or `stop` is set, after a last report from each.
    """
    bundle, site = load_bundle(folder), settings.identity.site
    followed = open_folder(specs, settings, bundle.manifest.rules) if settings.follow else None
    sources = [followed] if followed else [open_source(spec, settings.loop, bundle.manifest.rules) for spec in specs]
    recordings = [source for source in sources if isinstance(source, Recording)]
    cameras = [source for source in sources if isinstance(source, LiveSource)]
    if bool(recordings or followed) == bool(cameras):
        raise SightcheckError("A run takes either recordings or cameras: add --loop to play a recording as a camera.")
    names = _device_names(settings, len(cameras) or 1)
    routes = _routes(settings, names)
    settings.counting.require_all_or_none(names)
    if len({camera.name for camera in cameras}) < len(cameras):  # a source's name leaves out its query and properties
        for camera, name in zip(cameras, names, strict=True):
            camera.name += f" ({name})"
    backend = open_backend(bundle, settings.profile, 1 if recordings else max(1, usable_cores() // len(names)))
    approved = load_conditions(settings.route.state, bundle)
    if settings.counting.trigger and settings.port is None:
        raise SightcheckError("--trigger waits for POST /trigger: give --port too.")

    with settings.choices.loaded(bundle, specs) as selection, ExitStack() as stack:
        save_overlays = stack.enter_context(some_overlays(settings.overlays, bundle, specs))
        devices = [
            Device(
                Stream(bundle, backend.name, settings.span, settings.floor, selection, approved),
                settings.identity._replace(device=name),
                source.name,
                backend,
            )
            for name, source in zip(names, sources, strict=False)
        ]
        for device in devices:
            device.background = settings.counting.load(backend.image_shape, device.name)
            device.trigger = Trigger() if settings.counting.trigger else None
        if settings.port is not None:
            from sightcheck.runtime.rest import serve  # FastAPI is slow to load

            port = stack.enter_context(serve(devices, settings.host, settings.port, settings.token))
            log.info("Serving http://%s:%d/status", settings.host, port)
        write_frames = _one_at_a_time(stack.enter_context(frame_log(settings.frames_file, append=settings.follow)))
        on_report, over = _one_at_a_time(on_report), threading.Event()
        warm_up(bundle, backend, selection)

        def follow(device: Device, turns: Generator[Turn, None, None]) -> None:
            with (
                checkpoints(device, bundle.manifest.model, settings, followed) as keep,
                deliver(routes[device.name], device.name, site, on_report) as delivery,
                sampling(settings.route.audit_budget, delivery.samples, bundle.manifest, device.name, site) as draw,
                closing(turns),
            ):
                for turn in turns:
                    results = device.observe(turn.source, turn.batch, write_frames) if turn.batch else []
                    draw(frames := turn.batch.frames if turn.batch else [], results)
                    save_overlays(turn.source, frames, results)
                    device.outbox_dropped = delivery.dropped
                    delivery.turn(keep(device.due_report(turn.now, turn.dropped), False))
                    if stop.is_set() or over.is_set():
                        break
                delivery.turn(keep(device.next_report(), True))

        turns = [watch(camera, backend, device) for camera, device in zip(cameras, devices, strict=False)]
        turns += [follow_folder(followed, backend, devices[0])] if followed else []
        (first, *others) = zip(devices, turns or [play(recordings, backend, devices[0])], strict=True)
        # The first stays on the caller's thread. A loop ends only on `stop` or an error, so the rest then end too.
        with ThreadPoolExecutor(len(devices), "sightcheck-camera") as pool:
            try:
                loops = [pool.submit(follow, *other) for other in others]
                for loop in loops:
                    loop.add_done_callback(lambda _: over.set())
                follow(*first)
            finally:
                over.set()
        for loop in loops:
            loop.result()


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
