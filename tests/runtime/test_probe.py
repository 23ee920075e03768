import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from sightcheck import api
from sightcheck.runtime import backend
from sightcheck.runtime.bundle import load_bundle
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.probe import check_probe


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
    check_probe(load_bundle(bundle), backend.Backend(altered(bundle, as_tf32), 1))


@pytest.mark.parametrize(
    "change",
    [np.zeros_like, lambda w: w * np.nan, lambda w: w * 1.1, lambda w: w[..., ::-1].copy()],
    ids=["silent", "not finite", "wrong scale", "wrong layout"],
)
def test_wrong_arithmetic_fails(bundle, change):
    with pytest.raises(SightcheckError, match="probe, the cpu backend"):
        check_probe(load_bundle(bundle), backend.Backend(altered(bundle, change), 1))


@pytest.mark.parametrize("start", [api.run, api.estimate, lambda bundle, source: api.Monitor(bundle)])
def test_every_way_in_checks_the_probe(bundle, clean_frames, monkeypatch, start):
    broken, open_session = altered(bundle, np.negative), backend.open_session
    monkeypatch.setattr(backend, "open_session", lambda graph, *options: open_session(broken, *options))
    with pytest.raises(SightcheckError, match="probe"):
        start(bundle, clean_frames)
