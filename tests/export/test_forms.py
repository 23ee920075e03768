"""The same network gives the same estimate, in whatever form it arrives."""

import numpy as np
import pytest
from fashion import stream_split, write_frames
from forms import PAIR, tinted, write_model
from graphs import wrap_file

from sightcheck import api
from sightcheck.demo import data_files
from sightcheck.runtime.methods.companions import GraphRunner

pytestmark = pytest.mark.slow


class Trial:
    def __init__(self, folder, classes):
        self._folder = folder
        (images, labels), (live, truth) = data_files.read_split("calibration"), stream_split()
        rows = np.flatnonzero(np.isin(labels, classes))[:300]
        for label in classes:
            write_frames(folder / f"{classes.index(label)}", tinted(images[rows])[labels[rows] == label])
        frames = tinted(live[np.isin(truth, classes)][:200])
        self._frames = write_frames(folder / ".clean", frames), write_frames(folder / ".dark", frames // 2)

    def estimates(self, scratch, *forms):
        options = write_model(scratch / "model.onnx", *forms)
        api.export(scratch / "model.onnx", self._folder, scratch / "bundle", effort=0.15, **options)
        return [report.accuracy.estimate for report in api.estimate(scratch / "bundle", *self._frames)]


def trial_and_reference(factory, classes, *forms):
    trial = Trial(factory.mktemp("data"), classes)
    return trial, trial.estimates(factory.mktemp("plain"), *forms)


@pytest.fixture(scope="module")
def ten_classes(tmp_path_factory):
    return trial_and_reference(tmp_path_factory, list(range(10)))


@pytest.mark.parametrize(
    "forms",
    [
        ("nhwc", "uint8", "bgr", "batch 1", "ArgMax", "external", "opset 9"),
        ("grey", "fp16", "symbolic", "LogSoftmax"),
        ("qdq", "Softmax"),
    ],
    ids=", ".join,
)
def test_the_estimate_is_the_same_within_a_point(ten_classes, tmp_path, forms):
    trial, reference = ten_classes
    assert trial.estimates(tmp_path, *forms) == pytest.approx(reference, abs=0.01)


def test_one_sigmoid_gives_the_estimate_of_two_classes(tmp_path_factory, tmp_path):
    trial, reference = trial_and_reference(tmp_path_factory, PAIR, "two classes")
    assert trial.estimates(tmp_path, "one score", "Sigmoid", "flat") == pytest.approx(reference, abs=0.01)


def outputs(path, *forms):
    options = write_model(path, *forms)
    graph = wrap_file(path, size=options.get("size"))
    logits, taps = GraphRunner(graph.backend()).infer(tinted(stream_split(20)[0]))
    return np.hstack([logits - logits.mean(1, keepdims=True), taps])


@pytest.mark.parametrize(
    "forms",
    [
        ("opset 6",),
        ("all symbolic",),
        ("one score",),
        ("one score", "flat"),
        ("one score", "Sigmoid"),
        ("one score", "Sigmoid", "flat", "batch 1"),
    ],
    ids=", ".join,
)
def test_other_forms_give_the_oracle_the_very_same_numbers(tmp_path, forms):
    reference = outputs(tmp_path / "plain.onnx", *["two classes"] * ("one score" in forms))
    np.testing.assert_allclose(outputs(tmp_path / "model.onnx", *forms), reference, atol=1e-4)
