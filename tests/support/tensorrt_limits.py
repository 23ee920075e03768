"""What TensorRT 10's ONNX parser refuses, by its source and its table of operators."""

import onnx
from onnx import TensorProto, helper, numpy_helper

FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16}
NUMBERS = FLOATS | {TensorProto.BFLOAT16, TensorProto.DOUBLE}
WHOLE_NUMBERS = {TensorProto.INT32, TensorProto.INT64}
TYPES = NUMBERS | WHOLE_NUMBERS | {TensorProto.BOOL, TensorProto.INT8, TensorProto.UINT8}
UNKNOWN_OPERATORS = ("Bit", "Compress", "ConvInteger", "DynamicQuantize", "MatMulInteger", "Optional", "QLinear")
UNKNOWN_OPERATORS += ("MaxUnpool", "Sequence", "SplitToSequence", "ConcatFromSequence", "String", "Unique")
FLOATS_ONLY = {"Clip", "Conv", "Floor", "Gemm", "MatMul", "MaxPool", "NonZero", "Resize"}
COORDINATES = {b"half_pixel", b"pytorch_half_pixel", b"tf_half_pixel_for_nn", b"asymmetric", b"align_corners"}
MOST_AXES = 8


def refusals(content):
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(content)).graph
    tensors = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    types = {name: each.elem_type for name, each in tensors.items() if each.elem_type}
    types |= {name: each.data_type for name, each in constants.items() if each.data_type}
    found = [f"{name} is {TensorProto.DataType.Name(kind)}" for name, kind in types.items() if kind not in TYPES]
    found += [f"{name} has too many axes" for name, each in tensors.items() if len(each.shape.dim) > MOST_AXES]
    return found + [f"{node.op_type}: {why}" for node in graph.node for why in _faults(node, types, constants)]


def _faults(node, types, constants):
    operator, settings = node.op_type, {each.name: helper.get_attribute_value(each) for each in node.attribute}
    takes, gives = ([types.get(name) for name in names] for names in (node.input, node.output))
    if node.domain not in ("", "ai.onnx") or operator.startswith(UNKNOWN_OPERATORS):
        yield "no importer for this operator"
    if TensorProto.UINT8 in gives:  # a bundle's outputs are all floats
        yield "an intermediate tensor is UINT8"
    if TensorProto.UINT8 in takes and not (operator == "Cast" and gives[0] in FLOATS):
        yield "UINT8 can only be cast to a float"
    if operator in ("QuantizeLinear", "DequantizeLinear"):
        if any(numpy_helper.to_array(constants[name]).any() for name in node.input[2:] if name in constants):
            yield "the zero point is not 0"
        if (gives if operator == "QuantizeLinear" else takes)[0] != TensorProto.INT8:
            yield "the quantised type is not INT8"
    elif TensorProto.INT8 in gives and operator != "Constant":
        yield "only a quantiser gives INT8"
    if operator in FLOATS_ONLY and takes[0] in WHOLE_NUMBERS:
        yield "it takes only floats"
    if operator.endswith("Pool") and (set(settings.get("dilations", [1])) != {1} or len(gives) > 1):
        yield "it has dilations, or gives indices"
    if operator == "Resize" and (
        settings.get("antialias") or settings.get("coordinate_transformation_mode", b"half_pixel") not in COORDINATES
    ):
        yield "it has antialiasing, or unknown coordinates"
