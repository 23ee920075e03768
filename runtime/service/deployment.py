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
    devices: Sequence[DeviceFeed]
    cores: Cores

    def started(self, running: "Deployment | None" = None) -> "Deployment":
        """The same streams, with the model on its backend and its kernels loaded. Raises only RefusedError."""
        is_replay, count = isinstance(self.devices[0].feed, list), len(self.devices)
        cores = self.cores if is_replay else self.cores._replace(workers=min(self.cores.workers, count))
        model, cameras = self.model.started(cores, running.model if running else None), {}
        with checking("backend"):
            scheduler = None if is_replay else Scheduler(model.backend, count)
            for feed, own in self.devices:
                stillness = Stillness() if isinstance(feed, LiveSource) and not own.every_frame else None
                camera, tag_uses = self.cameras[own.name]
                cameras[own.name] = camera.on(model.backend, scheduler, stillness), tag_uses
        with checking("probe"):
            model.load_kernels()
        return self._replace(model=model, cameras=cameras)


def deploy(
    devices: Sequence[DeviceFeed], options: RunOptions, cores: Cores, folder: Path, running: Deployment | None = None
) -> Deployment:
    """It is still to be started. Raises only RefusedError, and leaves the running model untouched."""
    model = LoadedModel.read(folder, options, running.model if running else None)
    with checking("options"):
        if options.overlays:
            require_drawing(model.bundle)
        if options.audit_budget:
            require_short_names(model.bundle.manifest, options.audit_bytes)
        rules = model.bundle.manifest.rules
        cameras = {
            own.name: (
                CameraModel.new(replace(model, options=own), own.limits, own.name, own.crop),
                read_feed_tags(feed, rules),
            )
            for feed, own in devices
        }
    return Deployment(model, cameras, devices, cores)
