import re

import numpy as np
import onnx
import pytest
from graphs import (
    CLASSES,
    HEIGHT,
    WIDTH,
    Net,
    attention,
    conv_stack,
    mlp,
    plain_cnn,
    residual_cnn,
    tensors,
    token_mixing,
    token_model,
    wrap_file,
)
from numpy.testing import assert_allclose
from onnx import TensorProto, helper
from scipy.special import log_softmax
from tensorrt_limits import refusals

from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.backends.onnx_session import open_session
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.frame import Frame

MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)
BGR = np.random.default_rng(1).integers(0, 256, (3, HEIGHT, WIDTH, 3), np.uint8)
RGB = BGR[..., ::-1]
PLANES = ((RGB / 255 - MEAN) / STD).transpose(0, 3, 1, 2)
GREY = (RGB @ [0.299, 0.587, 0.114])[:, None]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def wrap(path):
    def save_and_wrap(model, size=None, std=STD, **saving):
        onnx.save(model, path, **saving)
        return wrap_file(path, MEAN, std, size)

    return save_and_wrap


def infer(graph, images=BGR):
    batch = Batch(CpuBackend(graph.content, Cores()), len(images))
    return batch.infer(Frame(image, 0, "frame") for image in images).outputs


def assert_logits(graph, net, inputs=PLANES, tolerance=1e-4):
    expected = np.concatenate([tensors(net, ["logits"], image[None])[0] for image in inputs])
    assert_allclose(infer(graph).logits, expected.reshape(len(inputs), -1), rtol=tolerance, atol=tolerance)


def declared_batch(graph):
    return open_session(graph.content).get_inputs()[0].shape[0]


def refusal(function, *arguments, **options):
    with pytest.raises(SightcheckError) as caught:
        function(*arguments, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    "net",
    [
        pytest.param(plain_cnn(), id="plain"),
        pytest.param(residual_cnn(), id="residual"),
        pytest.param(token_model(attention), id="transformer"),
        pytest.param(token_model(attention, tokens_first=True), id="tokens first"),
        pytest.param(mlp(), id="mlp"),
        pytest.param(plain_cnn(Net(opset=7)), id="opset 7"),
        pytest.param(plain_cnn(Net(opset=21)), id="opset 21"),
        pytest.param(plain_cnn(Net((1, 3, HEIGHT, WIDTH))), id="batch 1 in name only"),
    ],
)
def test_predictions_are_unchanged_and_batched(wrap, net):
    graph = wrap(net.model())
    assert_logits(graph, net)
    assert (graph.classes, declared_batch(graph)) == (CLASSES, "frames")


def test_a_model_without_weights_is_tapped_at_its_logits(wrap):
    net = Net()
    net.pool("image", name="logits")
    graph = wrap(net.model())
    assert (graph.taps, graph.early_features, graph.multiplications) == (["logits"], 0, 0)
    assert_allclose(infer(graph).taps, PLANES.mean((2, 3)), atol=1e-5)


def test_channels_last_input(wrap):
    net = Net(("n", HEIGHT, WIDTH, 3))
    plain_cnn(net, net.add("Transpose", "image", perm=[0, 3, 1, 2]))
    assert_logits(wrap(net.model()), net, PLANES.transpose(0, 2, 3, 1))


def test_greyscale_input(wrap):
    net = plain_cnn(Net(("n", 1, HEIGHT, WIDTH)), widths=(1, 4, 8))
    assert_logits(wrap(net.model()), net, (GREY / 255 - MEAN[0]) / STD[0])


def test_greyscale_input_without_a_channel_axis(wrap):
    net = Net(("n", HEIGHT, WIDTH))
    plain_cnn(net, net.add("Unsqueeze", "image", [1]), widths=(1, 4, 8))
    assert_logits(wrap(net.model()), net, (GREY[:, 0] / 255 - MEAN[0]) / STD[0])


def test_a_bgr_model_takes_its_mean_and_std_in_rgb_order(path):
    onnx.save((net := plain_cnn()).model(), path)
    assert_logits(wrap_file(path, MEAN, STD, None, bgr=True), net, PLANES[:, ::-1])


def test_an_input_of_signed_bytes_is_refused(wrap):
    net = Net(dtype=np.int8)
    plain_cnn(net, net.add("Cast", "image", to=TensorProto.FLOAT))
    assert "takes int8, which is not supported" in refusal(wrap, net.model())


@pytest.mark.parametrize("channels_last", [False, True])
def test_uint8_input_is_left_unscaled_and_suits_tensorrt(wrap, channels_last, caplog):
    inputs = RGB if channels_last else RGB.transpose(0, 3, 1, 2)
    net = Net(("n", *inputs.shape[1:]), np.uint8)
    planes = net.add("Transpose", "image", perm=[0, 3, 1, 2]) if channels_last else "image"
    graph = wrap(plain_cnn(net, net.add("Cast", planes, to=TensorProto.FLOAT)).model())
    assert_logits(graph, net, inputs)
    assert (graph.preprocessing.mean, refusals(graph.content), caplog.text) == ((0, 0, 0), [], "")


def wrapping_around(net):
    return net.add("Cast", net.add("Add", "image", np.uint8(200)), to=TensorProto.FLOAT)


def dequantised(net):
    return net.add("DequantizeLinear", "image", np.float32(0.01), np.uint8(128))


def requantised(net):
    levels = net.add("QuantizeLinear", net.add("Cast", "image", to=TensorProto.FLOAT), np.float32(1))
    return net.add("DequantizeLinear", levels, np.float32(1))


@pytest.mark.parametrize("begin", [wrapping_around, dequantised, requantised])
def test_a_model_that_computes_in_uint8_is_kept_so_with_a_warning(wrap, begin, caplog):
    net = Net(dtype=np.uint8)
    graph = wrap(plain_cnn(net, begin(net)).model())
    assert_logits(graph, net, RGB.transpose(0, 3, 1, 2))
    assert "intermediate tensor is UINT8" in " ".join(refusals(graph.content))
    assert "computes in uint8, which TensorRT cannot" in caplog.text


def test_uint8_greyscale_input_keeps_every_grey_level(wrap):
    net = Net(("n", 1, 16, 16), np.uint8)
    net.add("Flatten", net.add("Cast", "image", to=TensorProto.FLOAT))
    levels = np.arange(256, dtype=np.uint8)
    assert infer(wrap(net.model()), levels.repeat(3).reshape(1, 16, 16, 3)).logits[0].tolist() == levels.tolist()


def test_fp16_model(wrap):
    net = plain_cnn(Net(dtype=np.float16))
    assert_logits(wrap(net.model()), net, tolerance=2e-3)


def test_a_symbolic_size_is_taken_from_the_user(wrap):
    net = plain_cnn(Net(("n", 3, "height", "width")))
    graph = wrap(net.model(), size=(HEIGHT, WIDTH))
    assert (graph.preprocessing.height, graph.preprocessing.width) == (HEIGHT, WIDTH)
    assert_logits(graph, net)


@pytest.mark.parametrize("hard_coded", [[1, 8], [1, -1]])
def test_a_reshape_for_one_image_runs_frame_by_frame(wrap, hard_coded):
    net = Net()
    features = net.add("Reshape", net.add("GlobalAveragePool", conv_stack(net)), hard_coded)
    net.dense(features, 8, CLASSES, name="logits")
    graph = wrap(net.model())
    assert declared_batch(graph) == 1
    assert_logits(graph, net)


def test_a_model_that_mixes_the_images_of_a_batch_runs_frame_by_frame(wrap):
    net = Net()
    plain_cnn(net, net.add("Sub", "image", net.add("ReduceMean", "image", axes=[0, 2])))
    assert_logits(wrap(net.model()), net)


def test_external_weights_are_taken_into_the_graph(wrap, path):
    net = plain_cnn()
    graph = wrap(net.model(), save_as_external_data=True, location="weights.bin", size_threshold=0)
    path.with_name("weights.bin").unlink()
    assert_logits(graph, net)
    assert "keep any file of weights beside it" in refusal(wrap_file, path, MEAN, STD, None)


def test_weights_listed_as_inputs_are_not_taken_for_images(wrap):
    net = plain_cnn(Net(opset=8))
    model = net.model()
    model.ir_version = 3
    model.graph.input.extend(helper.make_tensor_value_info(w.name, w.data_type, w.dims) for w in net.constants)
    assert_logits(wrap(model), net)


def test_layers_inside_a_function_are_tapped(wrap):
    net = plain_cnn()
    model, inputs = net.model(), ["image", *(weights.name for weights in net.constants)]
    model.functions.append(helper.make_function("own", "Cnn", inputs, ["logits"], net.nodes, model.opset_import))
    model.opset_import.append(helper.make_opsetid("own", 1))
    del model.graph.node[:]
    model.graph.node.append(helper.make_node("Cnn", inputs, ["logits"], domain="own"))
    assert_allclose(infer(wrap(model)).taps, infer(wrap(net.model())).taps)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_a_final_softmax_is_left_out(wrap, operator):
    net = plain_cnn()
    net.add(operator, "logits")
    assert_logits(wrap(net.model()), net)


def spelt_out_softmax(net, logits):
    powers = net.add("Exp", net.add("Sub", logits, net.add("ReduceMax", logits, axes=[1])))
    return net.add("Div", powers, net.add("ReduceSum", powers, [1]))


def test_probabilities_from_any_other_source_get_no_second_softmax(wrap):
    net = plain_cnn()
    spelt_out_softmax(net, "logits")
    assert_allclose(infer(wrap(net.model())).logits, log_softmax(tensors(net, ["logits"], PLANES)[0], 1), atol=1e-5)


def test_a_probability_of_zero_gives_a_finite_logit(wrap):
    net = plain_cnn()
    spelt_out_softmax(net, net.add("Mul", "logits", np.float32(1e5)))
    assert -100 < infer(wrap(net.model())).logits.min() < -50


def test_a_final_argmax_gives_the_scores_that_it_chose_from(wrap):
    net = plain_cnn()
    net.add("ArgMax", "logits", axis=1)
    assert_logits(wrap(net.model()), net)


@pytest.mark.parametrize("outputs", [("embedding", "logits"), ("logits", "embedding")])
def test_an_embedding_output_is_not_taken_for_scores(wrap, outputs):
    net = plain_cnn()
    assert_logits(wrap(net.model(*outputs)), net)


def test_cnn_taps_are_channel_means_with_quadrants_for_the_deepest(wrap):
    net = plain_cnn()
    graph = wrap(net.model())
    first, second, deepest, embedding = tensors(net, ["relu1", "relu2", "relu3", "embedding"], PLANES)
    # The map is 6 by 5, and both halves of an odd side hold its middle.
    quadrants = [deepest[..., top : top + 3, left : left + 3].mean((2, 3)) for top in (0, 3) for left in (0, 2)]
    expected = [first.mean((2, 3)), second.mean((2, 3)), np.stack(quadrants, 2).reshape(len(BGR), -1), embedding]
    assert_allclose(infer(graph).taps, np.hstack(expected), atol=1e-5)
    assert graph.early_features == 4 + 6 + 4 * 8


@pytest.mark.parametrize(("mix", "tokens_first"), [(attention, False), (attention, True), (token_mixing, False)])
def test_token_taps_are_means_over_tokens(wrap, mix, tokens_first):
    net = token_model(mix, tokens_first=tokens_first)
    *blocks, embedding = tensors(net, ["block1", "block2", "block3", "embedding"], PLANES)
    first, second, deepest = (block.swapaxes(0, 1) if tokens_first else block for block in blocks)
    halves = np.stack([half.mean(1) for half in np.split(deepest, 2, axis=1)], 2).reshape(len(BGR), -1)
    expected = np.hstack([first.mean(1), second.mean(1), halves, embedding])
    assert_allclose(infer(wrap(net.model())).taps, expected, atol=1e-4)


def test_a_convolutional_head_has_its_input_pooled_as_the_embedding(wrap):
    net = Net()
    net.add("GlobalAveragePool", net.conv(conv_stack(net), 8, CLASSES, side=1), name="logits")
    graph = wrap(net.model())
    assert_logits(graph, net)
    embedding = infer(graph).taps[:, graph.early_features :]
    assert_allclose(embedding, tensors(net, ["relu3"], PLANES)[0].mean((2, 3)), atol=1e-5)


def test_wide_taps_keep_evenly_spread_channels(wrap):
    net = plain_cnn(widths=(3, 511, 2, 2047))
    graph = wrap(net.model())
    first, embedding = tensors(net, ["relu1", "embedding"], PLANES)
    taps = infer(graph).taps
    assert_allclose(taps[:, :256], first.mean((2, 3))[:, ::2], atol=1e-5)
    assert_allclose(taps[:, graph.early_features :], embedding[:, ::2], atol=1e-5)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        pytest.param(None, "There is no file", id="missing"),
        pytest.param(b"", "is not an ONNX model: export", id="empty"),
        pytest.param(b"\xff an unknown format", "export it to ONNX", id="another format"),
        pytest.param(plain_cnn().model().SerializeToString()[:2000], "not a whole ONNX model", id="truncated"),
    ],
)
def test_a_file_that_is_no_model_is_refused(path, content, words):
    if content is not None:
        path.write_bytes(content)
    message = refusal(wrap_file, path, MEAN, STD, None)
    assert words in message
    assert str(path) in message


@pytest.mark.parametrize(
    "shapes",
    [
        pytest.param([[1, 8, 30]], id="no scores"),
        pytest.param([[1, 30, 6]], id="no list of boxes"),
        pytest.param([[1, 1, 6]], id="one row"),
        pytest.param([[1, 40, 30], [1, 32, 6, 5]], id="instance masks"),
        pytest.param([[1, 8, 6, 5], [1, 8, 10, 3]], id="a detector's raw heads"),
        pytest.param([[1, 60, 4], [1, 60]], id="boxes and their scores"),
    ],
)
def test_an_unknown_form_is_refused_by_its_shapes(wrap, shapes):
    net = Net()
    values = net.add("Flatten", conv_stack(net))
    outputs = [net.add("Reshape", net.dense(values, 240, np.prod(shape)), shape) for shape in shapes]
    message = refusal(wrap, net.model(*outputs))
    assert str(shapes[0]) in message
    assert "which is not supported" in message


def test_one_box_is_not_taken_for_a_row_of_scores(wrap):
    net = Net()
    values = net.add("Flatten", conv_stack(net))
    boxes, scores = net.dense(values, 240, 4), net.add("Reshape", net.dense(values, 240, 1), [1, 1, 1])
    kept = net.add("NonMaxSuppression", net.add("Reshape", boxes, [1, 1, 4]), scores, [1])
    assert "which is not supported" in refusal(wrap, net.model(boxes, kept))


def rounded(net, tensor):
    scale = np.float32(1 / 255)
    return net.add("DequantizeLinear", net.add("QuantizeLinear", tensor, scale), scale)


def sigmoid_heads(net):
    return [net.add("Sigmoid", net.dense("embedding", 8, 1)) for _ in range(3)]


@pytest.mark.parametrize(
    "outputs",
    [
        pytest.param(lambda net: [net.add("Sigmoid", "logits")], id="sigmoid"),
        pytest.param(lambda net: [rounded(net, net.add("Sigmoid", "logits"))], id="int8"),
        pytest.param(lambda net: [net.add("Concat", *sigmoid_heads(net), axis=1)], id="joined heads"),
        pytest.param(sigmoid_heads, id="separate heads"),
    ],
)
def test_a_multi_label_model_is_refused(wrap, outputs):
    net = plain_cnn()
    assert "Multi-label models are not supported" in refusal(wrap, net.model(*outputs(net)))


def test_sigmoids_before_an_argmax_stand_for_one_label(wrap):
    net = plain_cnn()
    net.add("ArgMax", net.add("Sigmoid", "logits"), axis=1)
    assert_logits(wrap(net.model()), net)


def test_probabilities_in_bytes_give_the_scores_before_them(wrap):
    net = plain_cnn()
    net.add("QuantizeLinear", net.add("Softmax", "logits"), np.float32(1 / 255))
    assert_logits(wrap(net.model()), net)


def test_a_single_score_beside_the_classes_is_not_taken_for_them(wrap):
    net = plain_cnn()
    quality = net.dense(net.dense("embedding", 8, 4), 4, 1)
    assert_logits(wrap(net.model(quality, "logits")), net)


@pytest.mark.parametrize("ending", ["Sigmoid", "HardSigmoid"])
def test_one_sigmoid_beside_an_embedding_is_the_second_classes_probability(wrap, ending):
    net = plain_cnn()
    chance = net.add(ending, net.dense("embedding", 8, 1))
    shares = np.exp(log_softmax(infer(wrap(net.model("embedding", chance))).logits, 1))
    assert_allclose(shares[:, 1:], tensors(net, [chance], PLANES)[0], atol=1e-5)


def test_too_many_classes_are_refused(wrap):
    net = Net()
    net.dense(net.pool("image"), 3, 4097)
    assert "4097 classes: use a model with at most 4096" in refusal(wrap, net.model())


def test_two_inputs_are_refused(wrap):
    net = plain_cnn()
    net.inputs.append(helper.make_tensor_value_info("speed", TensorProto.FLOAT, [1, 1]))
    net.add("Add", "logits", "speed")
    assert "speed [1, 1], which is not supported" in refusal(wrap, net.model())


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        (("n", 360), {}, "one input is images"),
        (("n", 4, HEIGHT, WIDTH), {}, "1 or 3 channels"),
        (("n", 3, "height", "width"), {}, "give --size"),
        (("n", 3, "height", "width"), {"size": (5000, 10)}, "each up to 4096"),
        (("n", 3, HEIGHT, WIDTH), {"size": (WIDTH, HEIGHT)}, "fixed at 12 by 10: leave out --size"),
        (("n", 3, HEIGHT, WIDTH), {"std": (1, 0, 1)}, "--std above 0"),
    ],
)
def test_an_input_that_cannot_be_fed_is_refused(wrap, shape, options, words):
    assert words in refusal(wrap, plain_cnn(Net(shape)).model(), **options)


def traced_with_eight(net):
    """With the batch size in a class token, in an axis behind the tokens, and multiplied by heads."""
    patches = net.add("Reshape", net.conv("image", 3, 8, side=2, stride=2), [8, 8, 30])
    tokens = net.add("Concat", np.ones((8, 8, 2), np.float32), patches, axis=2)
    heads = net.add("Reshape", net.add("Transpose", tokens, perm=[2, 0, 1]), [32, 8 * 2, 4])
    mixed = net.add("Reshape", net.add("Softmax", net.dense(heads, 4, 4)), [32, 8, 8])
    offsets = net.add("Expand", net.weights(1, 8, fan_in=1), [8, 8])
    net.dense(net.add("Add", net.add("ReduceMax", mixed, axes=[0], keepdims=0), offsets), 8, CLASSES, name="logits")


def flattened_for_eight(net):
    net.dense(net.add("Reshape", conv_stack(net), [8, -1]), 240, CLASSES, name="logits")


@pytest.mark.parametrize(
    ("build", "batch"), [(plain_cnn, "frames"), (flattened_for_eight, "frames"), (traced_with_eight, 1)]
)
def test_a_batch_fixed_at_eight_gives_the_same_answers(wrap, build, batch):
    build(net := Net((8, 3, HEIGHT, WIDTH)))
    graph, [expected] = wrap(net.model()), tensors(net, ["logits"], np.resize(PLANES, (8, 3, HEIGHT, WIDTH)))
    assert_allclose(infer(graph).logits, expected[: len(BGR)], atol=1e-4)
    assert declared_batch(graph) == batch


def test_a_fixed_batch_whose_images_affect_each_other_is_refused(wrap):
    net = Net((8, 3, HEIGHT, WIDTH))
    plain_cnn(net, net.add("Sub", "image", net.add("ReduceMean", "image", axes=[0])))
    assert "takes exactly 8 images" in refusal(wrap, net.model())


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("best.pt", b"PK\x03\x04", "is a PyTorch file.*`yolo export model=.*best.pt format=onnx`"),
        ("my model.tflite", b"", "is a TensorFlow Lite model.*tf2onnx.convert --tflite '.*my model.tflite'"),
        ("renamed.onnx", b"\x1c\0\0\0TFL3", "is a TensorFlow Lite model"),
        ("model.H5", b"\x89HDF", "is a Keras model.*load_model"),
        ("best.engine", b"ftrt", "is a TensorRT engine.*the ONNX file that it was made from"),
        ("folder/saved_model.pb", b"", "--saved-model .*folder "),
        ("folder/model.safetensors", b"", "optimum-cli export onnx"),
        ("folder/model.onnx", b"", "is a folder: give the model in it"),
        ("model.onnx", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_another_format_is_named_with_the_line_that_converts_it(tmp_path, name, content, words):
    (tmp_path / "folder").mkdir()
    (tmp_path / name).write_bytes(content)
    assert re.search(words, refusal(wrap_file, tmp_path / name.split("/")[0]))


def test_a_wrapped_graph_is_not_wrapped_again(wrap):
    wrapped = onnx.load_from_string(wrap(plain_cnn().model()).content)
    assert "give the original model" in refusal(wrap, wrapped)


def test_a_model_too_large_for_one_file_is_refused(wrap, monkeypatch):
    monkeypatch.setattr("sightcheck.export.graphs.graph.MAX_MODEL_BYTES", 1000)
    assert "use a smaller model" in refusal(wrap, plain_cnn().model())
