"""The `cuda` backend: ONNX Runtime's CUDA provider, bound to our buffers and our stream."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import Any

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import Step
from sightcheck.runtime.backends.cuda_base import GpuBackend
from sightcheck.runtime.backends.cuda_stream import CudaStream, own_stream
from sightcheck.runtime.backends.onnx_session import io_binding, onnx_runtime, open_session, shapes_of
from sightcheck.runtime.backends.registry import BACKENDS

PROVIDER = str(BACKENDS["cuda"].provider)


@cache  # while a later bundle loads, the redirection would swallow reports
def _load_libraries() -> str:
    with redirect_stdout(io.StringIO()) as complaints:  # it prints them, where reports belong
        onnx_runtime().preload_dlls()
    return complaints.getvalue()


class CudaBackend(GpuBackend):
    name = "cuda"

    def _open_stream(self) -> CudaStream:
        return own_stream()

    def _load(self, graph: Path | bytes) -> dict[str, Sequence[Any]]:
        complaints = _load_libraries()
        self._session = open_session(
            graph,
            1,
            PROVIDER,
            user_compute_stream=str(self._stream.handle),
            use_tf32="0",  # the oracle was fitted on true fp32
            cudnn_conv_algo_search="HEURISTIC",  # timing them all takes seconds, for each batch size
        )
        if PROVIDER not in self._session.get_providers():  # it would go on with the CPU
            raise RuntimeError(complaints or "ONNX Runtime could not load its CUDA provider")
        return shapes_of(self._session)

    def _inference(self, tensors: dict[str, Array]) -> Step:
        options = onnx_runtime().RunOptions()
        options.add_run_config_entry("disable_synchronize_execution_providers", "1")  # we wait once, at the end
        return partial(self._session.run_with_iobinding, io_binding(self._session, "cuda", tensors), options)
