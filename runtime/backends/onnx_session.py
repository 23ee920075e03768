"""ONNX Runtime's sessions, which run graphs for two backends and for export."""

import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES, address_of
from sightcheck.runtime.common.errors import SightcheckError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; the API's switch comes after the first event

FATAL_ONLY = 4
CORES_FOLDER = Path("/sys/devices/system/cpu")


@cache
def onnx_runtime() -> Any:
    """The module. Before 1.27, importing it can abort a process on Arm if a core is off, so another tries first."""
    trial = [sys.executable, "-c", "import onnxruntime"]
    if (
        platform.machine() == "aarch64"
        and _has_cores_off()
        and subprocess.run(trial, capture_output=True).returncode < 0
    ):
        raise SightcheckError(
            "This ONNX Runtime crashes while a CPU core is switched off: choose a power mode with every core on "
            "(`sudo nvpmodel -m 0` on an Orin), or install onnxruntime 1.27 or later, which needs Python 3.11."
        )
    import onnxruntime

    return onnxruntime


def _has_cores_off() -> bool:
    with suppress(OSError):
        return (CORES_FOLDER / "online").read_text() != (CORES_FOLDER / "present").read_text()
    return False


def open_session(graph: Path | bytes, threads: int = 1, provider: str = "CPUExecutionProvider", **settings: str) -> Any:
    options = onnx_runtime().SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = FATAL_ONLY  # errors also arrive as exceptions
    # Threads spin within a run, for speed, but not between runs, where they would starve the decoder.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnx_runtime().InferenceSession(graph, options, [(provider, settings)], enable_fallback=False)


def shapes_of(session: Any) -> dict[str, Sequence[Any]]:
    return {tensor.name: tensor.shape for tensor in session.get_inputs() + session.get_outputs()}


def io_binding(session: Any, place: str, tensors: dict[str, Array]) -> Any:
    binding = session.io_binding()
    for name, array in tensors.items():
        bind = binding.bind_input if name == IMAGES else binding.bind_output
        bind(name, place, 0, array.dtype.type, array.shape, address_of(array))
    return binding
