"""How the CUDA kernels are compiled and launched.

A device array is anything with `__cuda_array_interface__`, within named tuples too. A launch copies every host array
there and back.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import config, cuda

from sightcheck.kernels.compiler import CACHE_FOLDER, own_cache_folder

config.CUDA_LOW_OCCUPANCY_WARNINGS = False  # one frame does not fill a large GPU, and need not


def cuda_kernel(function: Callable[..., None]) -> Any:
    with own_cache_folder():
        return cuda.jit(function, cache=os.access(CACHE_FOLDER, os.W_OK))


def readable(argument: Any) -> Any:
    """The argument with Numba's own view of each device array."""
    if isinstance(argument, tuple):
        return type(argument)(*map(readable, argument))
    if isinstance(argument, np.ndarray) and not (argument.flags.forc and argument.flags.writeable):
        # numba-cuda copies a host array both ways as one run of bytes, without checking that it is one.
        raise ValueError("A CUDA kernel got a strided or read-only host array: pass a copy of it.")
    if not hasattr(argument, "__cuda_ndarray__") and hasattr(argument, "__cuda_array_interface__"):
        return cuda.as_cuda_array(argument)
    return argument


def launch(kernel: Any, blocks: tuple[int, ...], threads: int | tuple[int, int], stream: Any, *arguments: Any) -> None:
    if all(blocks):  # CUDA refuses an empty grid
        kernel[blocks, threads, stream](*arguments)


def blocks_for(items: int, per_block: int) -> int:
    return -(-items // per_block)
