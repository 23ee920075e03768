import numpy as np
import pytest
from graphs import (
    CLASSES,
    HEIGHT,
    TOKENS,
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
)
from onnx import TensorProto, ValueInfoProto, helper

from sightcheck.export.graphs.layers import Layers


def read(net):
    layers = Layers(net.model().graph, "image", "logits")
    names = layers.of_interest()
    arrays = tensors(net, names, np.zeros((1, 3, HEIGHT, WIDTH)))
    return layers, {name: array.shape for name, array in zip(names, arrays, strict=True)}


def taps(net):
    layers, shapes = read(net)
    return {tap.tensor: tap for tap in layers.taps(shapes)}


def test_a_plain_cnn_is_tapped_after_each_activation():
    channels = [(name, tap.channels) for name, tap in taps(plain_cnn()).items()]
    assert channels == [("relu1", 4), ("relu2", 6), ("relu3", 8), ("embedding", 8)]


def test_a_residual_cnn_is_tapped_between_blocks_at_even_depths():
    assert list(taps(residual_cnn(blocks=8))) == ["block2", "block4", "block6", "embedding"]


@pytest.mark.parametrize("tokens_first", [False, True])
@pytest.mark.parametrize("mix", [attention, token_mixing])
def test_a_token_model_is_tapped_between_blocks_and_keeps_its_channels(mix, tokens_first):
    found = taps(token_model(mix, width=8, tokens_first=tokens_first))
    assert list(found) == ["block1", "block2", "block3", "embedding"]
    assert [tap.channels for tap in found.values()] == [8] * 4


def test_channels_are_told_from_as_many_tokens():
    assert taps(token_model(attention, width=TOKENS, blocks=1))["block0"].channel_axis == -1


def test_an_mlp_is_tapped_at_its_hidden_layers():
    assert list(taps(mlp())) == ["hidden1", "hidden2", "embedding"]


def test_a_skip_across_the_whole_model_leaves_its_layers_to_tap():
    net = Net()
    tensor = stem = net.conv("image", 3, 4, name="layer0")
    for index in range(1, 9):
        tensor = net.conv(net.add("Relu", tensor), 4, 4, name=f"layer{index}")
    net.head(net.add("Add", tensor, stem), 4)
    assert list(taps(net)) == ["layer2", "layer4", "layer6", "embedding"]


def test_layers_that_fold_windows_into_the_batch_are_not_tapped():
    net = Net()
    windows = net.add("Reshape", conv_stack(net, widths=(3, 4, 6)), [-1, 6, 3, 5])
    windows = net.add("Relu", net.conv(windows, 6, 6))
    net.head(net.add("Reshape", net.conv(windows, 6, 6), [-1, 6, 6, 5], name="joined"), 6)
    assert list(taps(net)) == ["relu1", "relu2", "joined", "embedding"]


def test_shape_arithmetic_is_not_a_skip_connection():
    net = Net()
    batch = net.add("Gather", net.add("Shape", "image"), [0])
    features = net.add("GlobalAveragePool", conv_stack(net))
    embedding = net.add("Reshape", features, net.add("Concat", batch, [-1], axis=0), name="embedding")
    net.dense(embedding, 8, CLASSES, name="logits")
    assert list(taps(net)) == ["relu1", "relu2", "relu3", "embedding"]


def test_pixels_are_followed_through_the_branches_of_an_if():
    net = Net()
    features = net.pool(conv_stack(net))
    branch = helper.make_graph(
        [helper.make_node("Identity", [features], ["kept"])], "branch", [], [ValueInfoProto(name="kept")]
    )
    net.dense(net.add("If", True, then_branch=branch, else_branch=branch, name="embedding"), 8, CLASSES, name="logits")
    assert list(taps(net)) == ["relu1", "relu2", "relu3", "embedding"]


def test_a_dynamically_quantised_head_is_tapped_before_its_scaling():
    net = Net()
    embedding = net.pool(conv_stack(net), name="embedding")
    net.nodes.append(helper.make_node("DynamicQuantizeLinear", [embedding], ["bytes", "scale", "zero"]))
    product = net.add("MatMulInteger", "bytes", np.ones((8, CLASSES), np.uint8), "zero")
    net.add("Mul", net.add("Cast", product, to=TensorProto.FLOAT), "scale", name="logits")
    assert list(taps(net))[-1] == "embedding"


@pytest.mark.parametrize(
    ("net", "expected"),
    [
        (plain_cnn(), 9 * (12 * 10 * 3 * 4 + 6 * 5 * 4 * 6 + 6 * 5 * 6 * 8) + 8 * CLASSES),
        (token_model(attention, blocks=1), TOKENS * (2 * 2 * 3 * 8 + 4 * 8 * 8) + 8 * CLASSES),
        (mlp(), 3 * HEIGHT * WIDTH * 16 + 16 * 8 + 8 * CLASSES),
    ],
    ids=["cnn", "transformer", "mlp"],
)
def test_multiplications_count_each_use_of_a_weight(net, expected):
    layers, shapes = read(net)
    assert layers.multiplications(shapes) == expected
