import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from sightcheck.export.graphs.stem import recast_stem
from sightcheck.runtime.backends.onnx_session import open_session


def recast(size, kernel, **settings):
    """The operator that the stem gains, once its result is seen to be the same."""
    random = np.random.default_rng(0)
    weights = numpy_helper.from_array(random.normal(size=(4, 3, *kernel)).astype(np.float32), "weights")
    nodes = [
        helper.make_node("Relu", ["image"], ["scaled"]),
        helper.make_node("Conv", ["scaled", "weights"], ["out"], "stem", **settings),
    ]
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["n", 3, *size])
    graph = helper.make_graph(nodes, "net", [image], [helper.make_empty_tensor_value_info("out")], [weights])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    model, feed = onnx.shape_inference.infer_shapes(model), {"image": random.random((2, 3, *size), np.float32)}
    (expected,) = open_session(model.SerializeToString()).run(None, feed)
    recast_stem(model.graph, "stem")
    model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    (actual,) = open_session(model.SerializeToString()).run(None, feed)
    np.testing.assert_allclose(actual, expected, atol=1e-4, strict=True)
    assert model.graph.initializer[0].dims[1] % 4 == 0
    return model.graph.node[1].op_type


def test_any_kernel_and_padding_keeps_its_result():
    random, operators = np.random.default_rng(1), []
    for _ in range(80):
        kernel = random.integers(1, 8, 2)
        pads = random.integers(0, [*kernel, *kernel]).tolist()
        operators.append(recast(random.choice([8, 10, 10, 12, 13], 2).tolist(), kernel, strides=[2, 2], pads=pads))
    assert set(operators) == {"Gather", "SpaceToDepth"}


@pytest.mark.parametrize(
    ("settings", "operator"),
    [
        ({"strides": [2, 2], "pads": [3] * 4}, "SpaceToDepth"),
        ({"strides": [2, 1]}, "Gather"),
        ({"strides": [2, 2], "dilations": [2, 2]}, "Gather"),
        ({"strides": [2, 2], "auto_pad": "SAME_UPPER"}, "Gather"),
    ],
)
def test_only_a_plain_stride_of_two_is_folded(settings, operator):
    assert recast((16, 18), (7, 7), **settings) == operator
