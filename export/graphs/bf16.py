"""bf16, which OpenVINO computes from a graph in fp32. Any other backend runs that graph as it is."""

import numpy as np
import onnx

from sightcheck.export.graphs.builder import Builder
from sightcheck.runtime.backends.base import TAPS
from sightcheck.runtime.backends.registry import OPENVINO
from sightcheck.runtime.backends.start import describe_missing, missing_parts
from sightcheck.runtime.common.errors import SightcheckError


def require_bf16() -> None:
    """The oracle is fitted on what the model really computes."""
    if missing_parts(OPENVINO):
        raise SightcheckError(f"--precision bf16 needs the openvino backend, which {describe_missing(OPENVINO)}.")
    from sightcheck.runtime.backends.openvino import has_bf16

    if not has_bf16():
        raise SightcheckError(
            "This processor does not compute in bf16: export on one that does, such as the device's, or use int8."
        )


def as_bf16(model: onnx.ModelProto) -> onnx.ModelProto:
    from sightcheck.runtime.backends.openvino import BF16_MARK

    # OpenVINO keeps fp32 from each output back to the nearest layer with weights, which suits logits and boxes.
    # From the taps that would reach the backbone, and cost up to a tenth of the time. A product with 1 ends it.
    builder, width = Builder(model.graph), _width(model.graph, TAPS)
    column = builder.add("Reshape", builder.rename(TAPS), np.array([-1, width, 1]))
    builder.add("Flatten", builder.add("MatMul", column, np.ones((1, 1), np.float32)), output=TAPS)
    model.metadata_props.add(key=BF16_MARK, value="true")
    return model


def _width(graph: onnx.GraphProto, output: str) -> int:
    return int(next(value for value in graph.output if value.name == output).type.tensor_type.shape.dim[1].dim_value)
