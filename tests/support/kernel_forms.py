"""Runs the CUDA kernels in Numba's simulator, behind the same calls as the other forms.

The simulator is chosen when Numba is imported, so it gets a process of its own, and this file imports Numba late.
"""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pytest


def require_gpu() -> None:
    pytest.importorskip("numba_cuda", reason="numba-cuda is not installed")
    from numba import config, cuda

    if config.ENABLE_CUDASIM or not cuda.is_available():
        pytest.skip("no CUDA GPU is present")


def cuda_process(simulated: bool) -> Executor:
    return ProcessPoolExecutor(1, get_context("spawn"), _choose_simulator, (simulated,))


class SimulatedKernels:
    """Stands in for `sightcheck.kernels.cuda.forms`."""

    def __init__(self, process: Executor) -> None:
        self._process = process

    def __getattr__(self, name: str) -> Callable[..., None]:
        return partial(self._call, name)

    def _call(self, name: str, *arguments: object) -> None:
        _copy_back(self._process.submit(_launch, name, arguments).result(), arguments)


def _choose_simulator(simulated: bool) -> None:
    os.environ["NUMBA_ENABLE_CUDASIM"] = str(int(simulated))
    sys.setswitchinterval(1e-4)  # the simulator polls its threads, and would hold the GIL for 5 ms each time


def _launch(name: str, arguments: tuple) -> tuple:
    from sightcheck.kernels.cuda import forms

    getattr(forms, name)(*arguments)
    return arguments


def _copy_back(source: object, target: object) -> None:
    if isinstance(target, np.ndarray):
        target[...] = source
    elif isinstance(target, tuple):
        for pair in zip(source, target, strict=True):
            _copy_back(*pair)
