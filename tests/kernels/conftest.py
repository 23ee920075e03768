import warnings
from types import SimpleNamespace

import pytest
from kernel_forms import SimulatedKernels, cuda_process, require_gpu

from sightcheck.kernels.boxes import find_boxes
from sightcheck.kernels.invariants import check_samples
from sightcheck.kernels.maps import map_frames
from sightcheck.kernels.moments import slide_moments
from sightcheck.kernels.pictures import measure_pictures


@pytest.fixture(scope="session")
def cpu():
    return SimpleNamespace(
        **{each.__name__: each for each in (measure_pictures, check_samples, slide_moments, map_frames, find_boxes)}
    )


@pytest.fixture(scope="session")
def simulator():
    with cuda_process(simulated=True) as process:
        yield SimulatedKernels(process)


@pytest.fixture
def gpu():
    require_gpu()
    from sightcheck.kernels.cuda import forms

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Host array")
        yield forms


@pytest.fixture(params=["cpu", "simulator", "gpu"])
def form(request):
    """Each form of the kernels that have a CUDA form, in turn."""
    return request.getfixturevalue(request.param)
