"""The `cpu` backend: ONNX Runtime's CPU provider."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import Backend, Step
from sightcheck.runtime.backends.onnx_session import io_binding, open_session, shapes_of


class CpuBackend(Backend):
    name = "cpu"

    def _load(self, graph: Path | bytes) -> dict[str, Sequence[Any]]:
        # A session has one pool for all its runs, and each caller's thread takes part in its own.
        self._session = open_session(graph, self.cores.workers * (self.cores.threads - 1) + 1)
        return shapes_of(self._session)

    def _inference(self, tensors: dict[str, Array]) -> Step:
        return partial(self._session.run_with_iobinding, io_binding(self._session, "cpu", tensors))
