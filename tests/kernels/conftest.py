import warnings
from types import SimpleNamespace

import pytest
from kernel_forms import SimulatedKernels, cuda_process

from sightcheck.kernels.invariants import check_samples
from sightcheck.kernels.moments import slide_moments
from sightcheck.kernels.pictures import measure_pictures


@pytest.fixture(scope="session")
def cpu():
    return SimpleNamespace(measure_pictures=measure_pictures, check_samples=check_samples, slide_moments=slide_moments)


@pytest.fixture(scope="session")
def simulator():
    with cuda_process(simulated=True) as process:
        yield SimulatedKernels(process)


@pytest.fixture
def gpu():
    pytest.importorskip("numba_cuda", reason="numba-cuda is not installed")
    from numba import config, cuda

    if config.ENABLE_CUDASIM or not cuda.is_available():
        pytest.skip("no CUDA GPU is present")
    from sightcheck.kernels import cuda as kernels

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(Grid size|Host array)")  # the cases are small, and on the host
        yield kernels


@pytest.fixture(params=["cpu", "simulator", "gpu"])
def form(request):
    """Each form of the picture, invariant and moment kernels in turn."""
    return request.getfixturevalue(request.param)
