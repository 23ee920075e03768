import pytest
from kernel_forms import require_gpu
from simulated_gpu import simulate_gpu

from sightcheck.runtime.backends.start import missing_parts


@pytest.fixture
def simulated(monkeypatch, tmp_path):
    pytest.importorskip("numba_cuda", reason="numba-cuda is not installed")
    yield from simulate_gpu(monkeypatch, tmp_path)


@pytest.fixture(params=["openvino", "simulated", "cuda", "tensorrt"])
def device(request):
    """Each further backend in turn: OpenVINO, TensorRT's stand-in, and the two for GPUs where they can run."""
    if request.param == "openvino":
        return request.param
    if request.param == "simulated":
        request.getfixturevalue("simulated")
        return "tensorrt"
    require_gpu()
    if missing := missing_parts(request.param):
        pytest.skip(f"not installed: {', '.join(missing)}")
    return request.param
