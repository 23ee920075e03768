"""One fixed camera's calibration images vary little, and yet a few grey levels are no shift."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import streets
from fashion import write_frames
from graphs import HEIGHT, WIDTH, Net, conv_stack, plain_cnn, tensors
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from sightcheck import api
from sightcheck.demo import data_files, scenes
from sightcheck.export.fitting.slight_shift import least_shift
from sightcheck.export.graphs.graph import Conversion
from sightcheck.export.options import HeadOptions, InputOptions
from sightcheck.export.wrapping import wrap_as_stated

pytestmark = pytest.mark.slow


def steady_street(count):
    """Its layout changes, and its light does not."""
    masks = streets.scenes(0, count)[1]
    images = np.random.default_rng(0).normal(streets.COLOURS[masks % 255], 12)
    return images.clip(0, 255).astype(np.uint8), masks


def unlabelled(folder):
    images = np.array([scene.image for scene in scenes.video(200)])
    api.export(data_files.DETECTOR, unlabelled=write_frames(folder / "frames", images), out=folder / "bundle")
    return images


def segmenter(folder):
    images, masks = steady_street(60)
    streets.write_set(folder / "data", images, masks)
    streets.export(folder)
    return images


def classifier(folder):
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    images = rng.normal(140, 2, (200, 24, 24, 3))
    for image, label, (top, left) in zip(images, labels, rng.integers(16, size=(200, 2)), strict=True):
        image[top : top + 8, left : left + 8] = rng.normal((200, 80, 140) if label else (80, 200, 140), 10)
    images, net = images.astype(np.uint8), Net(("n", 3, 24, 24))
    embedding = net.pool(conv_stack(net, widths=(3, 16, 16, 16)))
    head = LinearDiscriminantAnalysis().fit(tensors(net, [embedding], streets.as_input(images))[0], labels)
    net.add("Gemm", embedding, np.float32(head.coef_.T * [0, 1]), np.float32(head.intercept_ * [0, 1]))
    onnx.save(net.model(), folder / "model.onnx")
    (folder / "data").mkdir()
    for label, name in enumerate(["good", "stained"]):
        write_frames(folder / "data" / name, images[labels == label])
    api.export(folder / "model.onnx", folder / "data", folder / "bundle", effort=0.05)
    return images


@pytest.mark.parametrize("export", [unlabelled, segmenter, classifier])
def test_a_few_grey_levels_are_no_shift_and_half_the_light_is(export, tmp_path):
    images = export(tmp_path)
    sources = [write_frames(tmp_path / str(gain), np.uint8(gain * images)) for gain in (0.96, 0.5)]
    assert [report.shift.status for report in api.estimate(tmp_path / "bundle", *sources)] == ["stable", "shifted"]


def test_what_a_bf16_graph_gives_in_fp32_is_no_shift_either(tmp_path):
    onnx.save(plain_cnn().model(), tmp_path / "model.onnx")
    exact = wrap_as_stated(tmp_path / "model.onnx", InputOptions(), False, HeadOptions())[0]
    images, axes = np.full((3, HEIGHT, WIDTH, 3), 100, np.uint8), SimpleNamespace(shift=np.eye(2))

    def residuals_of(backend, some):  # the light moves the first, and the backend the second
        return np.array([[image.mean(), 20 * (backend.name == "openvino")] for image in some])

    graphs = exact, replace(exact, conversion=Conversion(backend="openvino"))
    assert [least_shift(graph, graph.backend(), images, residuals_of, axes) for graph in graphs] == [49, 449]
