import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from sightcheck import api
from sightcheck.runtime.backends import onnx_cpu
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.bundle.probe import check_probe
from sightcheck.runtime.common.errors import SightcheckError


def altered(bundle, change):
    """The graph as hardware would run it that reads each layer's weights through `change`."""
    model = onnx.load(load_bundle(bundle).graph)
    for tensor in model.graph.initializer:
        if len(tensor.dims) in (2, 4) and tensor.data_type == tensor.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(tensor)), tensor.name))
    return model.SerializeToString()


def as_tf32(weights):
    """Cut off, not rounded, which is the worse case."""
    return (weights.view(np.uint32) & 0xFFFFE000).view(np.float32)


def test_rounding_passes(bundle):
    check_probe(load_bundle(bundle), CpuBackend(altered(bundle, as_tf32), Cores()))


@pytest.mark.parametrize(
    "change",
    [np.zeros_like, lambda w: w * np.nan, lambda w: w * 1.1, lambda w: w[..., ::-1].copy()],
    ids=["silent", "not finite", "wrong scale", "wrong layout"],
)
def test_wrong_arithmetic_fails(bundle, change):
    with pytest.raises(SightcheckError, match="probe, the cpu backend"):
        check_probe(load_bundle(bundle), CpuBackend(altered(bundle, change), Cores()))


@pytest.mark.parametrize(
    "start",
    [
        api.run,
        api.estimate,
        api.evaluate,
        lambda bundle, source: api.approve(bundle, source, "night"),
        lambda bundle, source: api.Monitor(bundle),
    ],
)
def test_every_way_in_checks_the_probe(bundle, calibration, monkeypatch, start):
    broken, open_session = altered(bundle, np.negative), onnx_cpu.open_session
    monkeypatch.setattr(onnx_cpu, "open_session", lambda graph, *options: open_session(broken, *options))
    with pytest.raises(SightcheckError, match="probe"):
        start(bundle, calibration)
