"""Runs a bundle's graph on ONNX Runtime."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sightcheck.kernels.compiler import Array

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; the API's switch comes after the first event
import onnxruntime

IMAGES, LOGITS, TAPS = "sightcheck/images", "sightcheck/logits", "sightcheck/taps"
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


class Backend:
    """Several threads may run one backend at once, each on its own buffers."""

    name = "cpu"

    def __init__(self, graph: Path | bytes, threads: int) -> None:
        self._session = open_session(graph, threads)
        batch, *self.image_shape = self._session.get_inputs()[0].shape
        self.classes, self.tap_width = (output.shape[1] for output in self._session.get_outputs())
        self._takes_batches = batch != 1

    def bind(self, images: Array, logits: Array, taps: Array) -> Callable[[], None]:
        """A function that infers what `images` then holds, into `logits` and `taps`. The arrays must outlive it."""
        bindings = []
        for rows in [slice(None)] if self._takes_batches else [slice(row, row + 1) for row in range(len(images))]:
            binding = self._session.io_binding()
            for bind, name, array in (
                (binding.bind_input, IMAGES, images[rows]),
                (binding.bind_output, LOGITS, logits[rows]),
                (binding.bind_output, TAPS, taps[rows]),
            ):
                bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
            bindings.append(binding)

        def infer() -> None:
            for binding in bindings:
                self._session.run_with_iobinding(binding)

        return infer
