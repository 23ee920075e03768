"""A bundle made ready for the cameras that share it, and checked against their run's options."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sightcheck.runtime.backends.cores import Cores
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
    model = LoadedModel.open(folder, options, cores, running=running.model if running else None)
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
    if running:  # the first model loads its kernels later, so that /status answers while they compile
        with checking("probe"):
            model.load_kernels()
    return Deployment(model, cameras)
