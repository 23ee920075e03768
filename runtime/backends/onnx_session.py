"""ONNX Runtime's sessions, which run graphs for two backends and read a bundle's tables."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES, address_of

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; the API's switch comes after the first event
import onnxruntime as onnxruntime  # others take it from here

FATAL_ONLY = 4


def open_session(graph: Path | bytes, threads: int = 1, provider: str = "CPUExecutionProvider", **settings: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = FATAL_ONLY  # errors also arrive as exceptions
    # Threads spin within a run, for speed, but not between runs, where they would starve the decoder.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, [(provider, settings)], enable_fallback=False)


def shapes_of(session: Any) -> dict[str, Sequence[Any]]:
    return {tensor.name: tensor.shape for tensor in session.get_inputs() + session.get_outputs()}


def io_binding(session: Any, place: str, tensors: dict[str, Array]) -> Any:
    binding = session.io_binding()
    for name, array in tensors.items():
        bind = binding.bind_input if name == IMAGES else binding.bind_output
        bind(name, place, 0, array.dtype.type, array.shape, address_of(array))
    return binding
