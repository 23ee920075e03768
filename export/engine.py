"""`--engine`: builds a new bundle's TensorRT engine into this machine's cache, so that its first run need not."""

from pathlib import Path

from sightcheck.runtime.backends.profiles import load_profile
from sightcheck.runtime.backends.start import choose_backend, start_backend
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.bundle.open_backend import graph_for
from sightcheck.runtime.bundle.probe import check_probe
from sightcheck.runtime.common.errors import SightcheckError


class EngineBuilder:
    """Made before the long work, so that a machine without TensorRT is told at once."""

    def __init__(self, device: Path | str) -> None:
        self._profile = load_profile(device).model_copy(update={"backends": ["tensorrt"]})
        choose_backend(self._profile)

    def build(self, folder: Path) -> None:
        bundle = load_bundle(folder)
        try:
            graph = graph_for("tensorrt", bundle)
            check_probe(bundle, start_backend("tensorrt", graph, 1, bundle.task.post_processor, self._profile))
        except SightcheckError as error:
            raise SightcheckError(f"The bundle {folder} was written, but has no working engine. {error}") from None
