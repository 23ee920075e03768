"""A CUDA stream, and the memory that work on it uses."""

import logging
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from numba import cuda
from numba.cuda.cudadrv.driver import binding, driver  # private, so the version of numba-cuda is capped

from sightcheck.kernels.arrays import Array

logging.getLogger(type(driver).__module__).setLevel(logging.CRITICAL)  # errors also arrive as exceptions


def _new_handle() -> int:
    """A stream that does not wait for the default one, which the host program may be using."""
    return int(driver.cuStreamCreate(binding.CUstream_flags.CU_STREAM_NON_BLOCKING))


class CudaStream:
    def __init__(self, handle: int) -> None:
        self.handle, self._stream = handle, cuda.external_stream(handle)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Every other call belongs within this, in whichever thread."""
        cuda.current_context()
        yield

    def pinned_like(self, array: Array) -> Array:
        pinned: Array = cuda.pinned_array(array.shape, array.dtype) if array.size else array
        pinned[...] = 0
        return pinned

    def to_device(self, array: Array) -> Any:
        copy = cuda.device_array(array.shape, array.dtype)
        if array.size:
            copy.copy_to_device(array, self._stream)
            self.wait()
        return copy

    def record(self, work: Callable[[Any], None]) -> Callable[[], None]:
        """Gives a function that queues all that `work` queues on the stream it is given, for the cost of one call.

        Launching a kernel through Numba takes far longer than running ours on a frame.
        """
        work(self._stream)  # compiles and loads the kernels, which cannot be recorded
        self.wait()
        aside = _new_handle()
        with cuda.defer_cleanup():
            driver.cuStreamBeginCapture(aside, binding.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
            try:
                work(cuda.external_stream(aside))
            finally:
                graph = driver.cuStreamEndCapture(aside)
                driver.cuStreamDestroy(aside)
        launchable = driver.cuGraphInstantiate(graph, 0)
        driver.cuGraphDestroy(graph)

        def replay(keeps_its_buffers: object = work) -> None:
            driver.cuGraphLaunch(launchable, self.handle)

        weakref.finalize(replay, binding.cuGraphExecDestroy, launchable).atexit = False
        return replay

    def wait(self) -> None:
        self._stream.synchronize()


@cache
def own_stream() -> CudaStream:
    """It lasts as long as the process, and so outlives every session that queues on it."""
    cuda.current_context()
    return CudaStream(_new_handle())
