"""`--engine`: builds a new bundle's TensorRT engine into this machine's cache, so that its first run need not."""

from pathlib import Path

from sightcheck.runtime.bundle import load_bundle
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.hardware import choose_backend, graph_for, start_backend
from sightcheck.runtime.probe import check_probe
from sightcheck.runtime.profiles import load_profile


class EngineBuilder:
    """Made before the long work, so that a machine without TensorRT is told at once."""

    def __init__(self, device: Path | str) -> None:
        self._profile = load_profile(device).model_copy(update={"backends": ["tensorrt"]})
        choose_backend(self._profile)

    def build(self, folder: Path) -> None:
        bundle = load_bundle(folder)
        try:
            graph = graph_for("tensorrt", bundle)
            check_probe(bundle, start_backend("tensorrt", graph, 1, bundle.mapping, self._profile))
        except SightcheckError as error:
            raise SightcheckError(f"The bundle {folder} was written, but has no working engine. {error}") from None
