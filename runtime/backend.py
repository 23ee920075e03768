"""Runs a bundle's graph on ONNX Runtime."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sightcheck.kernels.compiler import Array
from sightcheck.kernels.maps import Maps, Upsampling, empty_maps, map_frames
from sightcheck.kernels.pictures import LOOK_COLUMNS, measure_pictures
from sightcheck.kernels.temperatures import Temperatures

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; the API's switch comes after the first event
import onnxruntime

IMAGES, LOGITS, TAPS, CELLS = (f"sightcheck/{name}" for name in ("images", "logits", "taps", "cells"))
"""The graph's input, and its outputs in order. Only a segmenter's graph has cells."""
FATAL_ONLY = 4


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_session(graph: Path | bytes, threads: int = 1) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = FATAL_ONLY  # errors also arrive as exceptions
    # Threads spin within a run, for speed, but not between runs, where they would starve the decoder.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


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
    infer: Callable[[], None]
    """Fills the other two from what the images then hold."""
    outputs: Outputs
    segmented: Segmented | None


class Backend:
    """Several threads may run one backend at once, each on its own buffers."""

    name = "cpu"

    def __init__(self, graph: Path | bytes, threads: int, mapping: Mapping | None = None) -> None:
        self._session, self._mapping = open_session(graph, threads), mapping
        batch, *self.image_shape = self._session.get_inputs()[0].shape
        self._shapes = {output.name: output.shape[1:] for output in self._session.get_outputs()}
        self.classes, self.tap_width = self._shapes[LOGITS][0], self._shapes[TAPS][0]
        self._takes_batches = batch != 1

    def bind(self, images: Array) -> Bound:
        arrays = {name: np.zeros((len(images), *shape), np.float32) for name, shape in self._shapes.items()}
        outputs = Outputs(arrays[LOGITS], arrays[TAPS], np.zeros((len(images), LOOK_COLUMNS)))
        parts = [slice(None)] if self._takes_batches else [slice(row, row + 1) for row in range(len(images))]
        steps = [partial(self._session.run_with_iobinding, self._binding(images, arrays, rows)) for rows in parts]
        steps.append(partial(measure_pictures, images.reshape(*images.shape[:2], -1), outputs.looks))
        segmented = None
        if self._mapping:
            segmented = Segmented(arrays[CELLS], empty_maps(outputs.logits, self._mapping.upsampling))
            steps.append(partial(map_frames, outputs.logits, images, outputs.taps, *self._mapping, segmented.maps))

        def infer(_kept: object = arrays) -> None:  # the binding holds only their addresses
            for step in steps:
                step()

        return Bound(infer, outputs, segmented)

    def _binding(self, images: Array, outputs: dict[str, Array], rows: slice) -> Any:
        binding = self._session.io_binding()
        binding.bind_input(IMAGES, "cpu", 0, np.uint8, images[rows].shape, images[rows].ctypes.data)
        for name, array in outputs.items():
            binding.bind_output(name, "cpu", 0, np.float32, array[rows].shape, array[rows].ctypes.data)
        return binding
