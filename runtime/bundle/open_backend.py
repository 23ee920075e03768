"""Opens a bundle on the backend that a device profile asks for."""

import logging
from functools import partial
from pathlib import Path

from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.profiles import Profile, load_profile
from sightcheck.runtime.backends.registry import BACKENDS, CPU
from sightcheck.runtime.backends.start import choose_backend, start_backend
from sightcheck.runtime.bundle.fastest_on_cpu import open_fastest
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.messages.report import UnusedGpu

log = logging.getLogger(__name__)


def graph_for(name: str, bundle: Bundle) -> Path:
    if not BACKENDS[name].has_own_int8 or bundle.manifest.precision != "int8":
        return bundle.graph
    if not bundle.holds(name):
        raise SightcheckError(f"This int8 bundle holds no form that {name} can run: export it with --precision fp16.")
    return bundle.extra_graph(name)


def open_backend(
    bundle: Bundle, device: Profile | Path | str | None, cores: Cores, running: Backend | None = None
) -> Backend:
    """A named device runs as its profile says, or is an error.

    A GPU that was merely detected may be passed by, unless the model that this one replaces is `running` on it.
    """
    profile, unused_gpu = load_profile(device), None
    if device is not None or profile.backends != [CPU]:
        step: UnusedGpu = "libraries"
        try:
            name = choose_backend(profile)
            step = "bundle"
            graph_for(name, bundle)
            step = "start"
            return _start(bundle, cores, profile, name)
        except SightcheckError as error:
            if device is not None or (running and BACKENDS[running.name].needs_gpu):
                raise
            log.warning("Running on the CPU. %s", error)
            profile, unused_gpu = load_profile(CPU), step
    backend = open_fastest(bundle, cores, partial(_start, bundle, cores, profile))
    backend.unused_gpu = unused_gpu
    return backend


def _start(bundle: Bundle, cores: Cores, profile: Profile, name: str) -> Backend:
    backend = start_backend(name, graph_for(name, bundle), cores, bundle.task.post_processor, profile)
    return backend.framed(bundle.manifest.preprocessing.framing)
