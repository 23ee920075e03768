from pathlib import Path

import numpy as np
import pytest
import streets
from numba import cuda
from vehicle import PICTURES, Engine

from sightcheck.api import Monitor, SightcheckError
from sightcheck.runtime.backends import onnx_session

RELEASED = Path(__file__).parents[2] / "data/bundle-format-1"


@pytest.fixture(params=["bundle", "segmenter_bundle"])
def case(request):
    pictures = PICTURES[:40] if request.param == "bundle" else streets.scenes(500, 40)[0]
    return request.getfixturevalue(request.param), pictures


def assert_same_as_its_own(bundle, pictures, place):
    """`place` puts an array where the engine would leave it."""
    own, outside, engine = Monitor(bundle), Monitor(bundle, engine="mine"), Engine(bundle)
    for picture in pictures[:5]:
        expected = own.observe(picture)
        result = outside.observe(place(picture), outputs=[place(output) for output in engine(picture)])
        assert (result.prediction, result.probability) == (expected.prediction, pytest.approx(expected.probability))
        assert not expected.maps or (result.maps.mask == expected.maps.mask).all()
    tracks, outputs = np.arange(35) % 7, dict(zip(engine.names, map(place, engine.run(pictures[5:])), strict=True))
    results = outside.observe_crops(place(pictures[5:]), place(tracks), outputs=outputs)
    expected = own.observe_crops(pictures[5:], tracks)
    assert [each.probability for each in results] == pytest.approx([each.probability for each in expected], abs=1e-4)
    assert outside.observe_crops([]) == []
    report, usual = outside.report(), own.report()
    assert report.accuracy.model_dump() == pytest.approx(usual.accuracy.model_dump(), abs=1e-3)
    assert (report.backend, report.probe, usual.probe) == ("mine", "unchecked", None)


def test_outputs_in_host_memory_give_the_monitors_own_figures(case):
    assert_same_as_its_own(*case, lambda array: array)


def test_a_bundle_of_format_1_takes_outputs_but_has_no_probe():
    assert_same_as_its_own(RELEASED, PICTURES[:40], lambda array: array)
    with pytest.raises(SightcheckError, match="export it again"):
        Monitor(RELEASED, engine="mine").verify(Engine(RELEASED))


class Foreign:
    """Another library's buffer, which offers nothing but the interface."""

    def __init__(self, owner, interface):
        self.owner, self.__cuda_array_interface__ = owner, interface


def test_outputs_in_a_stand_in_for_gpu_memory(case, monkeypatch):
    class View:
        def __init__(self, buffer):
            self.__array_interface__ = buffer.__cuda_array_interface__

        def copy_to_host(self):
            return np.array(self)

    monkeypatch.setattr(cuda, "as_cuda_array", View, raising=False)
    assert_same_as_its_own(*case, lambda array: Foreign(array, array.__array_interface__))


@pytest.mark.skipif(not cuda.is_available() or not hasattr(cuda, "as_cuda_array"), reason="needs a GPU")
def test_outputs_in_real_gpu_memory(case):
    stream = cuda.stream()

    def place(array):
        on_gpu = cuda.to_device(array, stream)
        return Foreign(on_gpu, on_gpu.__cuda_array_interface__)

    assert_same_as_its_own(*case, place)
    bundle, pictures = case
    cut = cuda.to_device(pictures[0])[2:20, 3:25]
    from_gpu, from_host = Monitor(bundle).observe(cut), Monitor(bundle).observe(pictures[0, 2:20, 3:25])
    assert from_gpu.probability == from_host.probability


def test_the_model_is_never_loaded(case, monkeypatch):
    (bundle, pictures), opened, real = case, [], onnx_session.onnx_runtime().InferenceSession
    engine = Engine(bundle)
    monkeypatch.setattr(
        onnx_session.onnx_runtime(), "InferenceSession", lambda *a, **k: opened.append(a[0]) or real(*a, **k)
    )
    Monitor(bundle, engine="mine").observe(pictures[0], outputs=engine(pictures[0]))
    assert opened == []


def test_flat_and_half_precision_buffers_are_taken(bundle):
    outputs = Engine(bundle)(PICTURES[0])
    forms = lambda array: array, lambda array: array.ravel(), lambda array: array[0].astype(np.float16)
    results = [Monitor(bundle, engine="mine").observe(PICTURES[0], outputs=list(map(form, outputs))) for form in forms]
    assert [each.probability for each in results] == pytest.approx([results[0].probability] * 3, abs=0.01)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda logits, taps: logits, "missing sightcheck/taps"),
        (lambda logits, taps: {"logits": logits, "sightcheck/taps": taps}, "missing sightcheck/logits"),
        (lambda logits, taps: [taps, logits], r"logits is float32 .* shape \(2, 10\)"),
        (lambda logits, taps: [logits[:1], taps[:1]], "one row for each picture"),
        (lambda logits, taps: [logits.T, taps], "one row for each picture"),
        (lambda logits, taps: [logits.astype(np.int8), taps], "pass floats"),
        (lambda logits, taps: [logits, Foreign(None, {})], "GPU memory"),
        (lambda logits, taps: None, "give both"),
    ],
)
def test_wrong_outputs_are_named(bundle, spoil, complaint):
    monitor = Monitor(bundle, engine="mine")
    with pytest.raises(SightcheckError, match=complaint):
        monitor.observe_crops(PICTURES[:2], outputs=spoil(*Engine(bundle).run(PICTURES[:2])))
    assert monitor.report().frames == 0


def test_outputs_are_not_ignored_without_an_engine(bundle):
    with pytest.raises(SightcheckError, match="engine=NAME"):
        Monitor(bundle).observe(PICTURES[0], outputs=Engine(bundle)(PICTURES[0]))
