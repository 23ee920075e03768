"""Takes the graph's outputs from the user's own engine, in host or GPU memory."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES, LOGITS, TAPS, Backend, Step
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.common.errors import SightcheckError, brief
from sightcheck.runtime.frames.resize import STRETCH
from sightcheck.runtime.frames.video_picture import Pixels

Given = Mapping[str, Any] | Sequence[Any]
"""The outputs by their names, or in the graph's order."""


def on_host(buffer: Any) -> Any:
    """Copies what is in GPU memory, once the stream that it names has finished with it."""
    if isinstance(buffer, np.ndarray):
        return buffer
    try:
        if not hasattr(buffer, "__cuda_array_interface__"):
            return buffer
        from numba import cuda

        return cuda.as_cuda_array(buffer).copy_to_host()
    except Exception as error:  # each library has errors of its own
        raise SightcheckError(
            f"Cannot read a buffer in GPU memory ({brief(error)}): install the cuda12 or cuda13 extra, or copy it."
        ) from error


class ExternalBackend(Backend):
    """Runs no graph, and opens no session. It measures the pictures, and answers with `given`."""

    runs_graph = False

    def __init__(self, bundle: Bundle, name: str) -> None:
        self.name, self._bundle = name, bundle
        self.given: dict[str, Array] = {}
        """The next batch's outputs."""
        super().__init__(bundle.graph, Cores(), bundle.task.post_processor)
        self.framed(bundle.manifest.preprocessing.framing)

    def fit_into(self, target: Array, image: Pixels) -> None:
        """A picture of the model's size is taken for the engine's own input."""
        (STRETCH if image.shape == target.shape else self.framing).fit_into(target, image)

    def read(self, outputs: Given, frames: int) -> dict[str, Array]:
        """Checked, on the host, and with one row a frame."""
        names = list(self._shapes)
        if not isinstance(outputs, Mapping):
            outputs = dict(zip(names, outputs if isinstance(outputs, list | tuple) else [outputs], strict=False))
        if missing := [name for name in names if outputs.get(name) is None]:
            raise SightcheckError(
                f"The outputs are missing {' and '.join(missing)}: build the engine from {self._bundle.graph}, and "
                f"pass {', '.join(names)} as a list, or as a dict by those names."
            )
        return {name: self._as_rows(name, np.asarray(on_host(outputs[name])), frames) for name in names}

    def _as_rows(self, name: str, array: Array, frames: int) -> Array:
        shape = (frames, *self._shapes[name])
        # TensorRT's buffers are often flat.
        fits = array.shape in (shape, shape[1:], (array.size,)) and array.size == np.prod(shape)
        if not fits or array.dtype.kind != "f":
            raise SightcheckError(
                f"The output {name} is {array.dtype} of shape {array.shape}: pass floats of shape {shape}, one row for "
                f"each picture, from an engine built from {self._bundle.graph}."
            )
        return array.reshape(shape)

    def _load(self, graph: Path | bytes) -> dict[str, Sequence[Any]]:
        manifest = self._bundle.manifest
        # Format 1 does not list them, and holds only classifiers.
        outputs = manifest.outputs or {
            LOGITS: [len(manifest.classes)],
            TAPS: [len(self._bundle.tables.scaler.centre)],
        }
        shapes = {IMAGES: [manifest.preprocessing.height, manifest.preprocessing.width, 3]} | outputs
        return {name: [None, *shape] for name, shape in shapes.items()}

    def _inference(self, tensors: dict[str, Array]) -> Step:
        return partial(self._fill, tensors)

    def _fill(self, tensors: dict[str, Array]) -> None:
        for name, array in self.given.items():
            tensors[name][:] = array


class AwaitedBackend(ExternalBackend):
    """Holds the place of a backend that is still to load. It has the bundle's shapes, and is given no frame."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle, "loading")
