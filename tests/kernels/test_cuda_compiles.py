"""The simulator runs plain Python, so only a real compile shows that the CUDA forms are valid device code."""

import importlib.util

import pytest
from cubins import compile_cubins
from kernel_forms import cuda_process

from sightcheck.export.doctor.comparisons import KERNELS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="numba-cuda is not installed"),
]

JETSON_ORIN = (8, 7)


@pytest.fixture(scope="module")
def compiler():
    with cuda_process(simulated=False) as process:
        yield process


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.__name__)
def test_the_kernel_compiles_to_cubins_for_jetson_orin(compiler, kernel):
    compiled = compiler.submit(compile_cubins, kernel.__name__, KERNELS[kernel]()[-1], JETSON_ORIN).result()
    assert compiled
    for ptx, cubin in compiled:
        assert ".entry" in ptx
        assert "NRT_" not in ptx  # a kernel that allocates would need Numba's runtime linked in
        assert cubin.startswith(b"\x7fELF")
        assert b"sm_87" in cubin
