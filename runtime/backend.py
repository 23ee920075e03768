"""The seam through which frames reach a bundle's graph, and its CPU form. The others are in `runtime/gpu`."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sightcheck.kernels.compiler import Array
from sightcheck.kernels.maps import Maps, Upsampling, empty_maps, map_frames
from sightcheck.kernels.pictures import LOOK_COLUMNS, measure_pictures
from sightcheck.kernels.temperatures import Temperatures
from sightcheck.runtime.framing import STRETCH, Framing
from sightcheck.runtime.profiles import PLAIN, Profile

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; the API's switch comes after the first event
import onnxruntime as onnxruntime  # others take it from here

IMAGES, LOGITS, TAPS, CELLS = (f"sightcheck/{name}" for name in ("images", "logits", "taps", "cells"))
"""The graph's input, and its outputs in order. Only a segmenter's graph has cells."""
FATAL_ONLY = 4

Step = Callable[[], None]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_session(graph: Path | bytes, threads: int = 1, provider: str = "CPUExecutionProvider", **settings: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = FATAL_ONLY  # errors also arrive as exceptions
    # Threads spin within a run, for speed, but not between runs, where they would starve the decoder.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, [(provider, settings)], enable_fallback=False)


class Mapping(NamedTuple):
    """How a segmenter's logits become maps."""

    temperatures: Temperatures
    upsampling: Upsampling


class Outputs(NamedTuple):
    """All that the oracle needs of a classifier's frames, one row each."""

    logits: Array
    taps: Array
    looks: Array


class Segmented(NamedTuple):
    """What it also needs of a segmenter's."""

    cells: Array
    maps: Maps


class Bound(NamedTuple):
    infer: Step
    """Fills the other two from what the images then hold."""
    outputs: Outputs
    segmented: Segmented | None


class Buffers(NamedTuple):
    """On the host or on a GPU."""

    images: Array
    outputs: Outputs
    segmented: Segmented | None


class Backend:
    """Several threads may run one backend at once, each on its own buffers."""

    name = "cpu"
    runs_graph = True
    failure: str | None = None
    """Why it can infer no more."""
    framing = STRETCH

    def __init__(
        self, graph: Path | bytes, threads: int, mapping: Mapping | None = None, profile: Profile = PLAIN
    ) -> None:
        self._mapping, self.profile = mapping, profile
        shapes = self._load(graph, min(threads, profile.cores or threads))
        batch, *self.image_shape = shapes[IMAGES]
        self._most_frames = batch if isinstance(batch, int) and batch > 0 else None
        self._shapes = {name: shape[1:] for name, shape in shapes.items() if name != IMAGES}
        self.classes, self.tap_width = self._shapes[LOGITS][0], self._shapes[TAPS][0]

    def framed(self, framing: Framing) -> "Backend":
        """The graph starts at the model's size, so a backend that takes whole frames must be told how to get there."""
        self.framing = framing
        return self

    def fit_into(self, target: Array, image: Array) -> None:
        self.framing.fit_into(target, image)

    def new_images(self, frames: int) -> Array:
        """`bind` takes these, or the first few of them."""
        return np.zeros((frames, *self.image_shape), np.uint8)

    def bind(self, images: Array, with_logits: bool = False) -> Bound:
        """A GPU keeps a segmenter's logits to itself unless they are asked for, and gives an empty array."""
        buffers = self._buffers(images)
        steps = self._inferences(buffers) + self._measures(buffers, measure_pictures, map_frames)

        def infer(_kept: object = buffers) -> None:  # the binding holds only their addresses
            for step in steps:
                step()

        return Bound(infer, buffers.outputs, buffers.segmented)

    def _load(self, graph: Path | bytes, threads: int) -> dict[str, Sequence[Any]]:
        """The shape of the input and of each output. A number as the input's first is the most frames that it takes."""
        self._session = open_session(graph, threads)
        return shapes_of(self._session)

    def _inference(self, tensors: dict[str, Array]) -> Step:
        return partial(self._session.run_with_iobinding, io_binding(self._session, "cpu", tensors))

    def _buffers(self, images: Array) -> Buffers:
        arrays = {name: np.zeros((len(images), *shape), np.float32) for name, shape in self._shapes.items()}
        outputs = Outputs(arrays[LOGITS], arrays[TAPS], np.zeros((len(images), LOOK_COLUMNS)))
        if not self._mapping:
            return Buffers(images, outputs, None)
        return Buffers(images, outputs, Segmented(arrays[CELLS], empty_maps(outputs.logits, self._mapping.upsampling)))

    def _inferences(self, buffers: Buffers) -> list[Step]:
        images, outputs, segmented = buffers
        tensors = {IMAGES: images, LOGITS: outputs.logits, TAPS: outputs.taps}
        tensors |= {CELLS: segmented.cells} if segmented else {}
        most = self._most_frames or len(images)
        parts = [slice(first, first + most) for first in range(0, len(images), most)]
        return [self._inference({name: array[rows] for name, array in tensors.items()}) for rows in parts]

    def _measures(self, buffers: Buffers, measure: Callable[..., None], map_: Callable[..., None]) -> list[Step]:
        """The oracle's kernels that read whole pictures."""
        images, outputs, segmented = buffers
        steps: list[Step] = [partial(measure, images.reshape(*images.shape[:2], -1), outputs.looks)]
        if segmented and self._mapping:
            steps.append(partial(map_, outputs.logits, images, outputs.taps, *self._mapping, segmented.maps))
        return steps


def shapes_of(session: Any) -> dict[str, Sequence[Any]]:
    return {tensor.name: tensor.shape for tensor in session.get_inputs() + session.get_outputs()}


def address_of(array: Any) -> int:
    return int((getattr(array, "__cuda_array_interface__", None) or array.__array_interface__)["data"][0])


def io_binding(session: Any, place: str, tensors: dict[str, Array]) -> Any:
    binding = session.io_binding()
    for name, array in tensors.items():
        bind = binding.bind_input if name == IMAGES else binding.bind_output
        bind(name, place, 0, array.dtype.type, array.shape, address_of(array))
    return binding
