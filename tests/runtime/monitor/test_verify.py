import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax
from vehicle import PICTURES, Engine

from sightcheck.api import Monitor, SightcheckError


@pytest.fixture(params=["bundle", "segmenter_bundle"])
def any_bundle(request):
    return request.getfixturevalue(request.param)


def letterboxed(engine, image):
    scale = min(engine.height / image.shape[0], engine.width / image.shape[1])
    small = cv2.resize(image, None, fx=scale, fy=scale)
    spare = engine.height - len(small)
    return engine(np.pad(small, ((spare // 2, spare - spare // 2), (0, 0), (0, 0)), constant_values=114))


def centre_cropped(engine, image):
    left = (image.shape[1] - len(image) * engine.width // engine.height) // 2
    return engine(image[:, left : image.shape[1] - left])


def changed(index, change):
    return lambda engine, image: [change(each) if at == index else each for at, each in enumerate(engine(image))]


MISTAKES = {
    "rgb": (lambda engine, image: engine(image[..., ::-1]), "Red and blue are swapped"),
    "unit": (lambda engine, image: engine((image / 255).astype(np.uint8)), "scaling is wrong"),
    "normalised": (
        lambda engine, image: engine(((image / 255 - (0.41, 0.46, 0.49)) / 0.23).astype(int).astype(np.uint8)),
        "scaling is wrong",
    ),
    "times 255": (lambda engine, image: engine(image * np.uint8(255)), "scaling is wrong"),
    "floats": (lambda engine, image: engine(image / np.float32(255)), "takes uint8 BGR, without scaling"),
    "planes": (lambda engine, image: engine(image.transpose(2, 0, 1).reshape(image.shape)), "layout is wrong"),
    "upside down": (lambda engine, image: engine(image[::-1]), "flipped"),
    "letterbox": (letterboxed, "cropped or padded"),
    "centre crop": (centre_cropped, "cropped or padded"),
    "no taps": (lambda engine, image: engine(image)[:1], "missing sightcheck/taps"),
    "empty taps": (changed(1, np.zeros_like), "Only sightcheck/taps is wrong"),
    "softmax": (changed(0, lambda logits: softmax(logits, 1)), "softmax"),
    "overflow": (changed(0, lambda logits: logits * np.nan), "not finite"),
    "other weights": (lambda engine, image: [1.5 * each for each in engine(image)], "built from"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named(any_bundle, mistake):
    (infer, complaint), engine = MISTAKES[mistake], Engine(any_bundle)
    with pytest.raises(SightcheckError, match=complaint):
        Monitor(any_bundle, engine="mine").verify(lambda image: infer(engine, image))


def test_a_segmenters_cells_are_checked(segmenter_bundle):
    engine = Engine(segmenter_bundle)
    with pytest.raises(SightcheckError, match="Only sightcheck/cells"):
        Monitor(segmenter_bundle, engine="mine").verify(lambda image: changed(2, np.zeros_like)(engine, image))


def test_right_pipelines_pass(any_bundle):
    engine = Engine(any_bundle)
    for rgb, infer in (
        (False, engine),
        (False, lambda image: engine.run([image])),
        (False, lambda image: [each.astype(np.float16) for each in engine(image)]),
        (True, lambda image: engine(np.array(Image.fromarray(image).resize((engine.width, engine.height)))[..., ::-1])),
    ):
        monitor = Monitor(any_bundle, engine="mine", rgb=rgb)
        monitor.verify(infer)
        assert monitor.report().probe == "passed"


def test_reports_hold_no_figure_while_the_probe_has_failed(any_bundle):
    monitor, engine = Monitor(any_bundle, engine="mine", rgb=True), Engine(any_bundle)
    monitor.observe(PICTURES[0], outputs=engine(PICTURES[0]))
    with pytest.raises(SightcheckError, match="swapped"):
        monitor.verify(engine)
    report = monitor.report()
    assert (report.probe, report.accuracy.estimate, report.miou and report.miou.estimate) == ("failed", None, None)
    monitor.observe(PICTURES[1], outputs=engine(PICTURES[1]))
    sums = monitor.report().since_last
    assert (sums.frames, sums.expected_right, sums.unreadable) == (0, 0, 1)
    monitor.verify(lambda image: engine(image[..., ::-1]))
    assert monitor.report().accuracy.estimate is None
    result = monitor.observe(PICTURES[2], outputs=engine(PICTURES[2][..., ::-1]))
    report = monitor.report()
    assert (report.frames, report.accuracy.estimate) == (1, pytest.approx(result.probability, abs=1e-3))
