"""Small ONNX models with seeded weights, and a way to read any of their tensors."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sightcheck.export.options import InputOptions
from sightcheck.export.wrapping import wrap_as_stated
from sightcheck.runtime.backends.onnx_session import open_session

CLASSES = 5
HEIGHT, WIDTH = 12, 10


class Net:
    """A graph under construction. Each method returns the name of the tensor that it adds."""

    def __init__(self, shape=("n", 3, HEIGHT, WIDTH), dtype=np.float32, opset=17):
        self.dtype, self.opset = np.dtype(dtype), opset
        self.inputs = [helper.make_tensor_value_info("image", helper.np_dtype_to_tensor_dtype(self.dtype), shape)]
        self.nodes, self.constants = [], []
        self._random = np.random.default_rng(0)

    def add(self, operator, *inputs, name=None, **attributes):
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = name or f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape, fan_in):
        dtype = self.dtype if self.dtype.kind == "f" else np.float32
        return self._random.normal(0, fan_in**-0.5, shape).astype(dtype)

    def conv(self, tensor, before, after, side=3, stride=1, name=None):
        weights = self.weights(after, before, side, side, fan_in=before * side * side)
        return self.add("Conv", tensor, weights, pads=[(side - 1) // 2] * 4, strides=[stride] * 2, name=name)

    def dense(self, tensor, before, after, name=None):
        return self.add("MatMul", tensor, self.weights(before, after, fan_in=before), name=name)

    def pool(self, tensor, name=None):
        return self.add("Flatten", self.add("GlobalAveragePool", tensor), name=name)

    def head(self, tensor, channels):
        return self.dense(self.pool(tensor, name="embedding"), channels, CLASSES, name="logits")

    def model(self, *outputs):
        values = [onnx.ValueInfoProto(name=name) for name in outputs or self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "net", self.inputs, values, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=8)


def conv_stack(net, tensor="image", widths=(3, 4, 6, 8)):
    for index in range(1, len(widths)):
        convolved = net.conv(tensor, widths[index - 1], widths[index], stride=2 if index == 2 else 1)
        tensor = net.add("Relu", convolved, name=f"relu{index}")
    return tensor


def plain_cnn(net=None, tensor="image", widths=(3, 4, 6, 8)):
    net = net or Net()
    net.head(conv_stack(net, tensor, widths), widths[-1])
    return net


def residual_cnn(blocks=8):
    net = Net()
    trunk = net.add("Relu", net.conv("image", 3, 4))
    for index in range(1, blocks + 1):
        branch = net.conv(net.add("Relu", net.conv(trunk, 4, 6)), 6, 4)
        trunk = net.add("Relu", net.add("Add", branch, trunk), name=f"block{index}")
    net.head(trunk, 4)
    return net


TOKENS = HEIGHT * WIDTH // 4


def token_model(mix, width=8, blocks=4, tokens_first=False):
    """Patches of 2 by 2 pixels, then residual blocks whose branch is `mix`."""
    net = Net()
    patches = net.add("Reshape", net.conv("image", 3, width, side=2, stride=2), [0, width, TOKENS])
    trunk = net.add("Transpose", patches, perm=[2, 0, 1] if tokens_first else [0, 2, 1], name="block0")
    for index in range(1, blocks + 1):
        tokens = net.add("Transpose", trunk, perm=[1, 0, 2]) if tokens_first else trunk
        branch = mix(net, tokens, width)
        branch = net.add("Transpose", branch, perm=[1, 0, 2]) if tokens_first else branch
        trunk = net.add("Add", branch, trunk, name=f"block{index}")
    embedding = net.add("ReduceMean", trunk, axes=[0 if tokens_first else 1], keepdims=0, name="embedding")
    net.dense(embedding, width, CLASSES, name="logits")
    return net


def attention(net, tokens, width):
    queries, keys, values = (net.dense(tokens, width, width) for _ in range(3))
    shares = net.add("Softmax", net.add("MatMul", queries, net.add("Transpose", keys, perm=[0, 2, 1])))
    return net.dense(net.add("MatMul", shares, values), width, width)


def token_mixing(net, tokens, width):
    """As in MLP-Mixer, the layer runs across tokens."""
    mixed = net.dense(net.add("Transpose", tokens, perm=[0, 2, 1]), TOKENS, TOKENS)
    return net.add("Transpose", mixed, perm=[0, 2, 1])


def mlp():
    net = Net()
    hidden = net.dense(net.add("Flatten", "image"), 3 * HEIGHT * WIDTH, 16, name="hidden1")
    hidden = net.dense(net.add("Relu", hidden), 16, 8, name="hidden2")
    net.dense(net.add("Relu", hidden, name="embedding"), 8, CLASSES, name="logits")
    return net


def tensors(net, names, image):
    """What the untouched model computes from its own kind of input."""
    return open_session(net.model(*names).SerializeToString()).run(names, {"image": image.astype(net.dtype)})


def wrap_file(path, mean=None, std=None, size=None, bgr=None):
    return wrap_as_stated(path, InputOptions(mean=mean, std=std, size=size, bgr=bgr), read_files=False)[0]
