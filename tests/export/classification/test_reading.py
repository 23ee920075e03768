"""Models whose outputs are more than a row of logits. Each is held against the answers that it gives itself."""

import numpy as np
import onnx
import pytest
from graphs import CLASSES, HEIGHT, WIDTH, Net, conv_stack, plain_cnn, tensors
from onnx import TensorProto, helper
from PIL import Image

from sightcheck import api
from sightcheck.export.classification.dataset import anomaly_classes, read_dataset
from sightcheck.export.classification.inference import infer_dataset
from sightcheck.export.classification.reading import advise_of_several_labels, advise_of_threshold, require_own_answers
from sightcheck.export.dataset import Dataset
from sightcheck.export.options import HeadOptions, InputOptions
from sightcheck.export.pipeline import version_of
from sightcheck.export.wrapping import wrap_as_stated
from sightcheck.runtime.backends.base import IMAGES, LOGITS
from sightcheck.runtime.backends.onnx_session import open_session
from sightcheck.runtime.common.errors import SightcheckError

RANDOM = np.random.default_rng(0)
RGB = (RANDOM.random((80, HEIGHT, WIDTH, 3)) * RANDOM.uniform(20, 255, (80, 1, 1, 3))).astype(np.uint8)
PLANES = RGB.transpose(0, 3, 1, 2) / np.float32(255)
NAMES = ["stop", "yield", "café", "limit 30", "go"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    paths = [tmp_path_factory.getbasetemp() / f"reading{row}.png" for row in range(len(RGB))]
    for path, image in zip(paths, RGB, strict=True):
        Image.fromarray(image).save(path)
    return paths


@pytest.fixture
def wrap(tmp_path):
    def save_and_wrap(model, **chosen):
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
        onnx.save(model, tmp_path / "model.onnx")
        return wrap_as_stated(tmp_path / "model.onnx", InputOptions(), False, HeadOptions(**chosen))[0]

    return save_and_wrap


@pytest.fixture
def check(files):
    def advice(graph, labels, **chosen):
        dataset = Dataset("images", files[0].parent, files, np.asarray(labels, np.intp))
        require_own_answers(graph, dataset.paths, HeadOptions(**chosen))
        clean = infer_dataset(graph, dataset, "", lambda *_: None, False)
        return " ".join(advise_of_threshold(graph, clean) + advise_of_several_labels(graph, clean))

    return advice


def answers(graph):
    return open_session(graph.content).run([LOGITS], {IMAGES: RGB[..., ::-1].copy()})[0].argmax(1)


def own(net, name):
    return tensors(net, [name], PLANES)[0].squeeze()


def anomaly_model():
    """A third of its scores are clipped to 0, and one equals its threshold."""
    net = Net()
    heat = net.add("Abs", net.conv(conv_stack(net), 8, 1))
    raw = net.add("ReduceMax", heat, axes=[1, 2, 3], keepdims=0)
    low, high = np.quantile(own(net, raw), [1 / 3, 0.9]).astype(np.float32)
    for tensor, name in (raw, "pred_score"), (heat, "anomaly_map"):
        net.add("Clip", net.add("Div", net.add("Sub", tensor, low), high - low), *np.float32([0, 1]), name=name)
    net.add("Greater", "anomaly_map", np.float32(0.2), name="pred_mask")
    return net, np.sort(own(net, "pred_score"))[50]


@pytest.mark.parametrize(
    "decide",
    [
        lambda net, level: net.add("Greater", "pred_score", level),
        lambda net, level: net.add("Cast", net.add("GreaterOrEqual", "pred_score", level), to=TensorProto.FLOAT),
        lambda net, level: net.add("Where", net.add("Less", level, "pred_score"), 1, 0),
        lambda net, level: net.add("Not", net.add("Less", "pred_score", np.float32(1))),
        lambda net, level: net.add("Less", "pred_score", level),
        lambda net, level: net.add("Greater", net.add("Sigmoid", "pred_score"), np.float32(0.6)),
    ],
)
@pytest.mark.parametrize("beside", [(), ("pred_score", "anomaly_map", "pred_mask")])
def test_an_anomaly_model_answers_by_its_own_threshold(wrap, check, decide, beside):
    net, level = anomaly_model()
    expected = own(net, label := decide(net, np.float32(round(level, 2))))
    graph = wrap(net.model(*beside, label))
    assert 0 < expected.mean() < 1 and (answers(graph) == expected).all()
    assert check(graph, expected) == ""


def test_a_score_that_is_never_negative_needs_a_threshold(wrap, check):
    net, _ = anomaly_model()
    expected = own(net, "pred_score") > 0.4
    with pytest.raises(SightcheckError, match=r"runs from 0 to 1, so it is no logit.*--threshold"):
        check(wrap(net.model("pred_score")), expected)
    assert (answers(wrap(net.model("pred_score"), threshold=0.4)) == expected).all()


def test_a_score_that_parts_the_classes_elsewhere_than_at_zero_is_pointed_out(wrap, check):
    net, _ = anomaly_model()
    scores = own(net, shifted := net.add("Sub", "pred_score", np.float32(0.1)))
    assert "right on 100.0%: if your program uses a threshold" in check(wrap(net.model(shifted)), scores > 0.5)
    assert check(wrap(net.model(shifted)), scores > 0) == ""


def test_a_label_that_cannot_be_followed_is_held_against_the_reading(wrap, check):
    net, _ = anomaly_model()
    label = net.add("Cast", net.add("Round", "pred_score"), to=TensorProto.INT64, name="label")
    with pytest.raises(SightcheckError, match=r"own `label` differs .* on \d+ of 80 images: give --threshold"):
        check(wrap(net.model("pred_score", label)), own(net, label))
    assert (answers(wrap(net.model("pred_score", label), threshold=0.5)) == own(net, label)).all()


def test_of_two_thresholds_that_of_the_chosen_output_is_used(wrap):
    net, level = anomaly_model()
    for name, limit in ("warn", np.float32(0.05)), ("reject", np.float32(round(level, 2))):
        net.add("Greater", "pred_score", limit, name=name)
    assert (own(net, "warn") != own(net, "reject")).any()
    for name in "warn", "reject":
        assert (answers(wrap(net.model("pred_score", "warn", "reject"), output=name)) == own(net, name)).all()


def test_a_threshold_beyond_every_score_is_named(wrap, check):
    net, level = anomaly_model()
    assert "check --threshold" in check(wrap(net.model("pred_score"), threshold=35), own(net, "pred_score") > level)


def test_an_anomaly_map_is_a_segmenter_by_its_own_threshold(wrap):
    net, level = anomaly_model()
    model = net.model("pred_score", net.add("Greater", "pred_score", level), "anomaly_map", "pred_mask")
    assert (answers(wrap(model, output="anomaly_map")) == own(net, "pred_mask")).all()
    with pytest.raises(SightcheckError, match="never negative"):
        wrap(net.model("anomaly_map"))


def test_the_normal_class_comes_first_and_every_defect_is_the_other(tmp_path):
    for name in "dent", "Good", "scratch":
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.png").touch()
    assert (classes := anomaly_classes([tmp_path])) == ["Good", "anomalous"]
    assert read_dataset(tmp_path, classes).labels.tolist() == [0, 1, 1]


def centred_cnn():
    """Its answers are spread over the classes."""
    net = plain_cnn()
    logits = own(net, "logits")
    net.add("Div", net.add("Sub", "logits", logits.mean(0)), logits.std(0), name="scores")
    return net


def test_the_head_that_is_watched_is_named_and_can_be_chosen(wrap, caplog):
    net = centred_cnn()
    net.add("Softmax", net.dense("embedding", 8, 2), name="vest")
    model = net.model("scores", "vest", "embedding", net.add("ArgMax", "scores", axis=1, name="sign"))
    assert wrap(model).classes == CLASSES
    assert "and not vest. Choose with --output" in caplog.text
    caplog.clear()
    assert (answers(graph := wrap(model, output="vest")) == own(net, "vest").argmax(1)).all()
    assert (graph.classes, graph.answering, caplog.text) == (2, None, "")
    with pytest.raises(SightcheckError, match="no output 'hat': give --output one of scores, vest"):
        wrap(model, output="hat")


def test_a_model_of_two_classes_is_watched_at_its_tuned_threshold(wrap, check):
    net = centred_cnn()
    net.add("Softmax", net.add("Gather", "scores", [0, 1], axis=1, name="pair"), name="shares")
    second = net.add("Gather", "shares", [1], axis=1)
    rejected = own(net, net.add("Greater", second, np.float32(0.3), name="reject"))
    assert (rejected != own(net, "shares").argmax(1)).any()
    with pytest.raises(SightcheckError, match=r"own `reject` differs .* --threshold"):
        check(wrap(net.model("shares", "reject")), rejected)
    assert (answers(wrap(net.model("shares", "reject"), output="reject")) == rejected).all()
    for scores in "shares", "pair":
        assert (answers(wrap(net.model(scores), threshold=0.3)) == rejected).all()


def test_probabilities_in_percent_keep_the_models_confidence(wrap):
    net = centred_cnn()
    graph = wrap(net.model(net.add("Mul", net.add("Softmax", "scores"), np.float32(100))))
    [logits] = open_session(graph.content).run([LOGITS], {IMAGES: RGB[..., ::-1].copy()})
    assert logits == pytest.approx(own(net, "scores"), abs=1e-2)


def test_sigmoids_are_found_in_percent_and_beside_their_logits(wrap):
    net = centred_cnn()
    percent = net.add("Mul", net.add("Sigmoid", "scores", name="shares"), np.float32(100))
    for outputs in [percent], ["scores", "shares"]:
        with pytest.raises(SightcheckError, match="Multi-label models are not supported"):
            wrap(net.model(*outputs))
    assert wrap(net.model("scores", "shares"), output="scores").classes == CLASSES


def test_sigmoids_that_the_graph_spells_out_are_found_and_cosines_pass(wrap, check):
    net, one = centred_cnn(), np.float32(1)
    labels, steep = own(net, "scores").argmax(1), net.add("Mul", "scores", 8 / abs(own(net, "scores")).max())
    by_exp = net.add("Div", one, net.add("Add", net.add("Exp", net.add("Neg", steep)), one))
    by_tanh = net.add("Mul", net.add("Add", net.add("Tanh", steep), one), one / 2)
    for scores in by_exp, by_tanh:
        with pytest.raises(SightcheckError, match="Multi-label models are not supported"):
            check(wrap(net.model(scores)), labels)
    cosines = net.add("Add", net.add("Mul", steep, one / 40), one / 4)
    assert check(wrap(net.model(cosines)), labels) == ""


def test_a_label_from_other_scores_than_those_given_is_refused(wrap, check, caplog):
    net = centred_cnn()
    label = net.add("Min", net.add("ArgMax", "scores", axis=1), 2, name="label")
    with pytest.raises(SightcheckError, match="name the scores with --output"):
        check(wrap(net.model("scores", label)), own(net, label))
    check(wrap(net.model("scores", label), output="scores"), own(net, label), output="scores")
    assert "The top score is watched" in caplog.text


@pytest.mark.parametrize("outputs", [("label", "loss"), ("loss",), ("label",), ("shares", "gathered"), ("encoded",)])
def test_a_graph_that_names_its_classes_gives_those_names(wrap, check, outputs):
    net, machine_learning = centred_cnn(), {"domain": "ai.onnx.ml"}
    index, table = net.add("ArgMax", net.add("Softmax", "scores", name="shares"), axis=1), np.array(NAMES, object)
    net.add("Reshape", net.add("ArrayFeatureExtractor", table, index, **machine_learning), [-1], name="label")
    net.add("ZipMap", "shares", classlabels_strings=NAMES, name="loss", **machine_learning)
    net.add("Gather", table, index, name="gathered")
    net.add("LabelEncoder", index, keys_int64s=range(5), values_strings=NAMES, name="encoded", **machine_learning)
    graph, expected = wrap(net.model(*outputs)), own(centred_cnn(), "scores").argmax(1)
    assert (graph.names, check(graph, expected)) == (NAMES, "")
    assert (answers(graph) == expected).all()
    assert TensorProto.STRING not in {each.data_type for each in onnx.load_from_string(graph.content).graph.initializer}


def test_the_best_few_classes_give_the_scores_that_they_were_chosen_from(wrap):
    net = centred_cnn()
    net.add("TopK", "scores", [2])
    net.nodes[-1].output[:] = "values", "indices"
    assert (answers(wrap(net.model())) == own(net, "scores").argmax(1)).all()


def test_scores_for_one_class_against_the_rest_get_their_exact_match(wrap, check):
    net = centred_cnn()
    bar = net.add("Mul", net.add("ReduceMax", "scores", axes=[1]), np.float32(0.95))
    apart = net.add("Sub", net.add("Sub", "scores", bar), np.float32(0.02))
    scores, labels = own(net, apart), own(net, "scores").argmax(1)
    exact = np.mean((scores > 0).sum(1) == 1)
    assert f"top class only. A program that takes each class above 0 gets all of them right on {exact:.1%}" in check(
        wrap(net.model(apart)), labels
    )
    assert check(wrap(net.model(net.add("Softmax", apart))), labels) == ""
    assert check(wrap(net.model(net.add("Sub", "scores", np.float32(0.8)))), labels) == ""
    with pytest.raises(SightcheckError, match="Multi-label models are not supported"):
        wrap(net.model(apart, net.add("Greater", apart, np.float32(0))))


@pytest.mark.slow
def test_a_named_anomaly_model_is_exported_from_two_sets_with_its_own_accuracy(tmp_path, files):
    net, level = anomaly_model()
    rejected = own(net, label := net.add("Greater", "pred_score", np.float32(round(level, 2))))
    onnx.save(net.model("pred_score", label, "anomaly_map", "pred_mask"), tmp_path / "model.onnx")
    for row, path in enumerate(files):  # the model is wrong on every tenth
        folder = tmp_path / "ab"[row % 2] / ("defect" if rejected[row] != (row % 10 == 0) else "good")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / path.name).symlink_to(path)
    sets, bundle = [tmp_path / "a", tmp_path / "b"], tmp_path / "bundle"
    manifest = api.export(tmp_path / "model.onnx", sets, bundle, name="press v3", effort=0.05)
    assert (manifest.classes, manifest.measured.images, manifest.measured.accuracy) == (["good", "defect"], 80, 0.9)
    assert manifest.model == f"press v3-{version_of(manifest)}"
    monitor = api.Monitor(bundle)
    assert [monitor.observe(image[..., ::-1].copy()).class_index for image in RGB] == rejected.tolist()
