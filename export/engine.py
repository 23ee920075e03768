"""`--engine`: builds a new bundle's TensorRT engine into this machine's cache, so that its first run need not."""

from pathlib import Path

from sightcheck.runtime.backends.profiles import Profile, load_profile
from sightcheck.runtime.backends.start import choose_backend, start_backend
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.bundle.open_backend import graph_for
from sightcheck.runtime.bundle.probe import check_probe
from sightcheck.runtime.common.errors import SightcheckError


def tensorrt_profile(device: Path | str) -> Profile:
    """The device's profile with only TensorRT, which must be installed."""
    choose_backend(profile := load_profile(device).model_copy(update={"backends": ["tensorrt"]}))
    return profile


def build_engine(folder: Path, profile: Profile) -> None:
    bundle = load_bundle(folder)
    try:
        graph = graph_for("tensorrt", bundle)
        check_probe(bundle, start_backend("tensorrt", graph, 1, bundle.task.post_processor, profile))
    except SightcheckError as error:
        raise SightcheckError(f"The bundle {folder} was written, but has no working engine. {error}") from None
