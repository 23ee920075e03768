"""The `tensorrt` backend: an engine that runs in pycuda's context and on its stream."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pycuda.driver

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES, Step, address_of
from sightcheck.runtime.backends.cuda_base import GpuBackend
from sightcheck.runtime.backends.cuda_stream import CudaStream
from sightcheck.runtime.backends.tensorrt_engines import load_engine, require

NON_BLOCKING = 1
ALIGNMENT = 256
"""TensorRT takes only addresses that are multiples of this, as those of CUDA's allocations are."""


class _PycudaStream(CudaStream):
    def __init__(self) -> None:
        pycuda.driver.init()
        device = pycuda.driver.Device(0)
        self.gpu = f"{device.name()} {device.compute_capability()}"
        self._context = device.retain_primary_context()  # Numba works in no other
        with self.current():
            self._owner = pycuda.driver.Stream(NON_BLOCKING)
            super().__init__(self._owner.handle)

    @contextmanager
    def current(self) -> Iterator[None]:
        self._context.push()
        try:
            yield
        finally:
            self._context.pop()


pycuda_stream = cache(_PycudaStream)


class TensorRtBackend(GpuBackend):
    name = "tensorrt"

    def _open_stream(self) -> CudaStream:
        return pycuda_stream()

    def _load(self, graph: Path | bytes) -> dict[str, Sequence[Any]]:
        self._aligned_arrays: dict[tuple[str, tuple[int, ...]], Any] = {}
        content = graph.read_bytes() if isinstance(graph, Path) else graph
        self._engine = load_engine(content, pycuda_stream().gpu, self.profile)
        self._execution = require(self._engine.create_execution_context(), "make an execution context")
        frames, height, width, channels = self._engine.get_tensor_shape(IMAGES)
        largest = frames if frames > 0 else self.profile.batch_size(height, width), height, width, channels
        require(self._execution.set_input_shape(IMAGES, largest), "set the input's shape")
        names = map(self._engine.get_tensor_name, range(self._engine.num_io_tensors))
        return {name: tuple(self._execution.get_tensor_shape(name)) for name in names}

    def _inference(self, tensors: dict[str, Array]) -> Step:
        """A batch's later parts are slices, which may start anywhere. Those that are misaligned go through copies."""
        copies = {name: self._aligned(name, array) for name, array in tensors.items() if address_of(array) % ALIGNMENT}
        inward = [(copy, tensors[name]) for name, copy in copies.items() if name == IMAGES]
        outward = [(tensors[name], copy) for name, copy in copies.items() if name != IMAGES]
        copy_in, copy_out = self._copying(inward), self._copying(outward)
        shape = tensors[IMAGES].shape
        addresses = {name: address_of(array) for name, array in (tensors | copies).items()}

        def infer() -> None:
            self._stream.wait()  # an earlier part of the batch may be running, and its context must not change
            copy_in()
            require(self._execution.set_input_shape(IMAGES, shape), "set the input's shape")
            for name, address in addresses.items():
                require(self._execution.set_tensor_address(name, address), "set an address")
            require(self._execution.execute_async_v3(self._stream.handle), "run the engine")
            copy_out()

        return infer

    def _aligned(self, name: str, part: Array) -> Any:
        """The parts run one after another, so those of one shape share it."""
        if (key := (name, part.shape)) not in self._aligned_arrays:
            self._aligned_arrays[key] = self._stream.to_device(np.zeros(part.shape, part.dtype))
        return self._aligned_arrays[key]

    def _copying(self, pairs: list[tuple[Any, Any]]) -> Step:
        return self._stream.record(partial(_copy_each, pairs)) if pairs else lambda: None


def _copy_each(pairs: list[tuple[Any, Any]], stream: Any) -> None:
    for target, source in pairs:
        target.copy_to_device(source, stream)
