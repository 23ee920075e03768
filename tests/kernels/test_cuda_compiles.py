"""The simulator runs plain Python, so only a real compile shows that the CUDA forms are valid device code."""

import importlib.util

import numpy as np
import pytest
from cubins import compile_cubin
from kernel_forms import cuda_process
from kernel_inputs import NO_LIMITS, SILENT_TREE, sound_samples

from sightcheck.kernels.invariants import NAMES
from sightcheck.kernels.moments import Slide
from sightcheck.kernels.pictures import LOOK_COLUMNS
from sightcheck.kernels.window import PROBABILITY, ROW_COLUMNS

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="numba-cuda is not installed")

JETSON_ORIN = (8, 7)
ROWS = np.zeros((2, ROW_COLUMNS))
ARGUMENTS = {
    "picture_kernel": (np.zeros((2, 8, 24), np.uint8), np.zeros((2, LOOK_COLUMNS))),
    "sample_kernel": (sound_samples(2), SILENT_TREE, NO_LIMITS, np.zeros((2, len(NAMES)), bool)),
    "moment_kernel": (ROWS, Slide(0, 0, 0), ROWS, np.zeros((PROBABILITY, ROW_COLUMNS))),
}


@pytest.fixture(scope="module")
def compiler():
    with cuda_process(simulated=False) as process:
        yield process


@pytest.mark.parametrize("name", ARGUMENTS)
def test_the_kernel_compiles_to_a_cubin_for_jetson_orin(compiler, name):
    ptx, cubin = compiler.submit(compile_cubin, name, ARGUMENTS[name], JETSON_ORIN).result()
    assert ".entry" in ptx
    assert "NRT_" not in ptx  # a kernel that allocates would need Numba's runtime linked in
    assert cubin.startswith(b"\x7fELF")
    assert b"sm_87" in cubin
