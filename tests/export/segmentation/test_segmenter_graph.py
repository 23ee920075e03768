import numpy as np
import onnx
import pytest
from graphs import tensors, wrap_file
from streets import HEIGHT, WIDTH, as_input, coarse_segmenter, scenes, upsample
from tensorrt_limits import refusals

from sightcheck.api import SightcheckError
from sightcheck.export.segmentation.graph import project_cells
from sightcheck.kernels.cells import FEATURES
from sightcheck.runtime.backends.base import IMAGES
from sightcheck.runtime.backends.onnx_session import open_session
from sightcheck.runtime.tasks.segmentation.map_maker import CELLS

IMAGES_SEEN = scenes(0, 3)[0]
HALF, WHOLE = (HEIGHT // 2, WIDTH // 2), (HEIGHT, WIDTH)


def wrapped(net, tmp_path, *outputs):
    onnx.save(net.model(*outputs), tmp_path / "model.onnx")
    return wrap_file(tmp_path / "model.onnx")


def inferred(graph):
    assert refusals(graph.content) == []
    bound = graph.backend().bind(IMAGES_SEEN)
    bound.infer()
    return bound.outputs.logits, bound.processed.maps


@pytest.mark.parametrize(
    ("resize", "ending", "resolution"),
    [
        ({}, None, HALF),
        ({"corners": "align_corners"}, None, HALF),
        ({"corners": "asymmetric"}, None, HALF),
        ({"mode": "cubic"}, None, WHOLE),
        ({"mode": "nearest"}, None, WHOLE),
        ({}, ("Softmax", {"axis": 1}), HALF),
        ({}, ("LogSoftmax", {"axis": 1}), HALF),
        ({}, ("ArgMax", {"axis": 1}), HALF),
        ({}, ("Transpose", {"perm": [0, 2, 3, 1]}), HALF),
    ],
)
def test_the_mask_is_the_models_own_from_the_coarsest_logits_that_give_it(tmp_path, resize, ending, resolution):
    net = coarse_segmenter()
    fine = upsample(net, "coarse", **resize)
    if ending:
        net.add(ending[0], fine, **ending[1])
    logits, maps = inferred(wrapped(net, tmp_path))
    assert logits.shape[2:] == resolution
    assert (maps.mask == tensors(net, [fine], as_input(IMAGES_SEEN))[0].argmax(1)).mean() > 0.9995


def test_logits_smaller_than_the_input_are_read_bilinearly(tmp_path):
    net = coarse_segmenter()
    mask = inferred(wrapped(net, tmp_path))[1].mask
    assert (mask == tensors(net, [upsample(net, "coarse")], as_input(IMAGES_SEEN))[0].argmax(1)).mean() > 0.9995


def test_upsampled_probabilities_get_no_second_softmax(tmp_path):
    net = coarse_segmenter()
    fine = upsample(net, net.add("Softmax", "coarse", axis=1))
    expected = tensors(net, [fine], as_input(IMAGES_SEEN))[0].max(1)
    np.testing.assert_allclose(inferred(wrapped(net, tmp_path))[1].confidence, expected, atol=1e-4)


def one_plane(net):
    return net.add("Conv", "coarse", np.array([1, 0, -1, 0], np.float32).reshape(1, 4, 1, 1))


@pytest.mark.parametrize("upsampled", [False, True])
def test_one_sigmoid_output_is_two_classes(tmp_path, upsampled):
    net = coarse_segmenter()
    chance = net.add("Sigmoid", one_plane(net))
    chance = upsample(net, chance) if upsampled else chance
    graph, expected = wrapped(net, tmp_path), tensors(net, [chance], as_input(IMAGES_SEEN))[0][:, 0]
    maps = inferred(graph)[1]
    assert (graph.classes, graph.taps[-1]) == (2, "coarse")
    np.testing.assert_allclose(np.where(maps.classes, maps.confidence, 1 - maps.confidence), expected, atol=1e-4)


def test_a_sigmoid_for_each_class_is_refused(tmp_path):
    net = coarse_segmenter()
    upsample(net, net.add("Sigmoid", "coarse"))
    with pytest.raises(SightcheckError, match="Multi-label models are not supported"):
        wrapped(net, tmp_path)


@pytest.mark.parametrize("ending", ["Relu", "Softplus", "Exp"])
def test_a_depth_model_is_refused(tmp_path, ending):
    net = coarse_segmenter()
    upsample(net, net.add(ending, one_plane(net)))
    with pytest.raises(SightcheckError, match="as a depth model does"):
        wrapped(net, tmp_path)


@pytest.mark.parametrize("element", [onnx.TensorProto.INT32, onnx.TensorProto.FLOAT])
def test_class_numbers_of_any_type_give_the_scores_that_they_were_chosen_from(tmp_path, element):
    net = coarse_segmenter()
    numbers = net.add("ArgMax", upsample(net, "coarse"), axis=1, keepdims=0)
    net.add("Cast", net.add("Unsqueeze", numbers, [1]), to=element)
    mask = inferred(wrapped(net, tmp_path))[1].mask
    assert (mask == tensors(net, [numbers], as_input(IMAGES_SEEN))[0]).mean() > 0.9995


def test_a_constant_first_logit_does_not_hide_how_the_others_are_upsampled(tmp_path):
    net = coarse_segmenter()
    fine = upsample(net, net.add("Mul", "coarse", np.float32([0, 1, 1, 1]).reshape(4, 1, 1)), corners="asymmetric")
    mask = inferred(wrapped(net, tmp_path))[1].mask
    assert (mask == tensors(net, [fine], as_input(IMAGES_SEEN))[0].argmax(1)).mean() > 0.9995


def test_an_auxiliary_head_is_dropped(tmp_path):
    net = coarse_segmenter()
    graph = wrapped(net, tmp_path, net.conv("image", 3, 4, stride=2, name="auxiliary"), "coarse")
    np.testing.assert_allclose(inferred(graph)[0], tensors(net, ["coarse"], as_input(IMAGES_SEEN))[0], atol=1e-4)
    assert b"auxiliary" not in graph.content


def test_projected_cells_are_uncorrelated_and_keep_nearly_all_the_energy(tmp_path):
    content, images = wrapped(coarse_segmenter(), tmp_path).content, scenes(0, 20)[0]

    def cells(graph):
        planes = open_session(graph).run([CELLS], {IMAGES: images})[0]
        return planes.transpose(0, 2, 3, 1).reshape(-1, planes.shape[1])

    projected = cells(project_cells(content, cells(content)))
    np.testing.assert_allclose(np.corrcoef(projected[:, :8].T), np.eye(8), atol=1e-2)
    assert -1e-3 < projected[:, FEATURES].min() < projected[:, FEATURES].mean() < 0.05
