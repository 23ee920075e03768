"""A bundle made ready for the cameras that share it, and checked against their run's options."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.scheduler import Scheduler
from sightcheck.runtime.frames.live_source import LiveSource
from sightcheck.runtime.frames.stillness import Stillness
from sightcheck.runtime.outputs.audit_sampler import require_short_names
from sightcheck.runtime.outputs.overlay_folder import require_drawing
from sightcheck.runtime.service.feeds import DeviceFeed, read_feed_tags
from sightcheck.runtime.service.options import RunOptions
from sightcheck.runtime.session.camera_session import CameraModel
from sightcheck.runtime.session.loaded_model import LoadedModel, checking


class Deployment(NamedTuple):
    model: LoadedModel
    cameras: dict[str, tuple[CameraModel, list[Callable[[], None]]]]
    """By each device's name: its part of the model, and the calls that put its tags files to use."""


def deploy(
    devices: Sequence[DeviceFeed], options: RunOptions, cores: Cores, folder: Path, running: Deployment | None = None
) -> Deployment:
    """Raises only RefusedError, and leaves the running model untouched."""
    is_replay = isinstance(devices[0].feed, list)
    cores = cores if is_replay else cores._replace(workers=min(cores.workers, len(devices)))
    model = LoadedModel.open(folder, options, cores, running=running.model if running else None)
    with checking("backend"):
        scheduler = None if is_replay else Scheduler(model.backend, len(devices))
    with checking("options"):
        if options.overlays:
            require_drawing(model.bundle)
        if options.audit_budget:
            require_short_names(model.bundle.manifest, options.audit_bytes)
        rules = model.bundle.manifest.rules
        cameras = {
            device.options.name: (_camera_model(device, model, scheduler), read_feed_tags(device.feed, rules))
            for device in devices
        }
    if running:  # the first model loads its kernels later, so that /status answers while they compile
        with checking("probe"):
            model.load_kernels()
    return Deployment(model, cameras)


def _camera_model(device: DeviceFeed, model: LoadedModel, scheduler: Scheduler | None) -> CameraModel:
    feed, own = device
    stillness = Stillness() if isinstance(feed, LiveSource) and not own.every_frame else None
    return CameraModel.new(replace(model, options=own), own.limits, own.name, own.crop, scheduler, stillness)
