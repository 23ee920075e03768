"""One network, the demo's, in the forms in which users' models arrive. Forms combine."""

import numpy as np
import onnx
from graphs import Net
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_static

from sightcheck.demo import data_files

LUMA = np.array([0.299, 0.587, 0.114])
PAIR = [0, 6]
"""The two classes that the network confuses most."""


def tinted(images):
    """BGR, in colours that leave the grey levels about as they are. A swap of red and blue does not."""
    warmth = np.random.default_rng(0).uniform(-0.6, 0.6, (len(images), 1, 1, 1))
    return (images[..., None] * (1 + warmth * [-1, -0.3, 1])).clip(0, 255).astype(np.uint8)


def _input(forms):
    side, channels = ("side" if "symbolic" in forms else 28), 1 if "grey" in forms else 3
    shape = [side, side, channels] if "nhwc" in forms else [channels, side, side]
    if "all symbolic" in forms:
        shape = ["channels", "height", "width"]
    dtype = np.uint8 if "uint8" in forms else np.float16 if "fp16" in forms else np.float32
    opset = 6 if "opset 6" in forms else 9 if "opset 9" in forms else 17
    net, tensor = Net([1 if "batch 1" in forms else "n", *shape], dtype, opset), "image"
    if "uint8" in forms:
        tensor = net.add("Div", net.add("Cast", tensor, to=TensorProto.FLOAT), np.float32(255))
    return net, net.add("Transpose", tensor, perm=[0, 3, 1, 2]) if "nhwc" in forms else tensor


def _network(forms):
    (net, tensor), demo = _input(forms), onnx.load(data_files.MODEL).graph
    weights = {each.name: numpy_helper.to_array(each) for each in demo.initializer}
    dtype = np.float16 if "fp16" in forms else np.float32
    for index, node in enumerate(node for node in demo.node if node.op_type == "Conv"):
        kernel, bias = (weights[name] for name in node.input[1:])
        if not index:  # it sees the grey level, so that a grey form can be the same network
            shares = [1] if "grey" in forms else LUMA[::-1] if "bgr" in forms else LUMA
            kernel = kernel.sum(1, keepdims=True) * np.reshape(shares, (-1, 1, 1))
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        tensor = net.add("Relu", net.add("Conv", tensor, kernel.astype(dtype), bias.astype(dtype), **attributes))
    tensor = net.add("GlobalAveragePool", tensor)
    tensor = net.add("Reshape", tensor, [1, 64]) if "batch 1" in forms else net.add("Flatten", tensor)
    head = [weights[name].astype(dtype) for name in demo.node[-1].input[1:]]
    if forms & {"two classes", "one score"}:
        head = [np.diff(each[PAIR], axis=0) if "one score" in forms else each[PAIR] for each in head]
    tensor = net.add("Gemm", tensor, *head, transB=1, **({"broadcast": 1} if "opset 6" in forms else {}))
    for ending in sorted(forms & {"Softmax", "LogSoftmax", "Sigmoid"}):
        tensor = net.add(ending, tensor)
    if "flat" in forms:
        net.add("Squeeze", tensor, [1])
    if "ArgMax" in forms:
        net.add("ArgMax", tensor, axis=1)
    return net


class _Samples:
    def __init__(self):
        planes = tinted(data_files.read_split("calibration")[0][:100])[..., ::-1].transpose(0, 3, 1, 2)
        self._batches = [{"image": planes / np.float32(255)}]

    def get_next(self):
        return self._batches.pop() if self._batches else None


def write_model(path, *forms):
    """Returns the options that export needs for it."""
    forms = set(forms)
    model = onnx.shape_inference.infer_shapes(_network(forms).model())
    onnx.save(model, path, save_as_external_data="external" in forms, location="weights.data")
    if "qdq" in forms:
        quantize_static(path, path, _Samples(), per_channel=True)
    size = {"size": (28, 28)} if forms & {"symbolic", "all symbolic"} else {}
    return size | ({"bgr": True} if "bgr" in forms else {})
