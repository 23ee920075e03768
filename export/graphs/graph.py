"""Wraps a user's ONNX model into a bundle's graph: uint8 frames in, float32 logits and pooled taps out."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, inliner, version_converter

from sightcheck.export.graphs.builder import Builder
from sightcheck.export.graphs.inputs import Colour, ImageInput, choose_preprocessing, fold_preprocessing, image_input
from sightcheck.export.graphs.layers import Layers, Shapes, prune
from sightcheck.export.graphs.outputs import add_logits, add_taps, class_scores, possible_scores, refuse_boxes
from sightcheck.export.segmentation.graph import add_cells, add_pixel_logits, choose_grid, pixel_scores
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.maps import Upsampling
from sightcheck.runtime.backends.base import IMAGES, LOGITS, TAPS, Backend
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.backends.onnx_session import open_session
from sightcheck.runtime.bundle.manifest import Precision, Preprocessing
from sightcheck.runtime.common.errors import SightcheckError, brief
from sightcheck.runtime.tasks.segmentation.map_maker import CELLS, MapMaker

MAX_MODEL_BYTES = 2**31 - 2**20
OLDEST_OPSET = 7
"""That ONNX Runtime runs."""


@dataclass(frozen=True)
class Conversion:
    """What `--precision` did."""

    precision: Precision = "fp32"
    accuracy_lost: float | None = None
    tensorrt: bytes | None = None
    advice: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Graph:
    content: bytes
    image: ImageInput
    """What the model inside takes."""
    preprocessing: Preprocessing
    classes: int
    taps: list[str]
    tap_widths: list[int]
    early_features: int
    multiplications: int
    upsampling: Upsampling | None
    """None for a classifier."""
    conversion: Conversion = field(default_factory=Conversion)

    def backend(self, content: bytes | None = None, mapping: MapMaker | None = None) -> Backend:
        """On one thread, for whole frames. `content` is another form of the same graph."""
        return CpuBackend(content or self.content, 1, mapping).framed(self.preprocessing.framing)


def wrap_model(path: Path, mean: Colour, std: Colour, size: tuple[int, int] | None, bgr: bool = False) -> Graph:
    model = load_model(path)
    graph, builder = model.graph, Builder(model.graph)
    refuse_boxes(graph, path)
    image = image_input(graph, path)
    preprocessing = choose_preprocessing(image, mean, std, size, bgr)
    fold_preprocessing(graph, builder, image, preprocessing)
    frames = np.random.default_rng(0).integers(0, 256, (2, preprocessing.height, preprocessing.width, 3), np.uint8)

    seen: dict[str, Array] = {}

    def probe(tensors: list[str]) -> dict[str, Array]:
        if not seen.keys() >= set(tensors):
            seen.update(_probe(model, tensors, frames[:1], path))
        return {name: seen[name] for name in tensors}

    outputs, size, upsampling = probe(possible_scores(graph)), frames.shape[1:3], None
    if scores := pixel_scores(graph, outputs):
        logits_shape, upsampling = add_pixel_logits(graph, builder, scores, size, probe, path)
    else:
        scores, classes = add_logits(graph, builder, class_scores(graph, outputs, path), probe, path)
        logits_shape = (classes,)
    layers = Layers(graph, IMAGES, LOGITS if upsampling else scores)
    # The tensors themselves would all be held at once, which for a large input takes gigabytes.
    measured = {builder.add("Shape", name): name for name in layers.of_interest()}
    shapes = {measured[name]: tuple(shape.tolist()) for name, shape in probe(list(measured)).items()}
    if upsampling:
        maps, grid = layers.feature_maps(shapes), choose_grid(size)
        taps, widths = list(maps), add_cells(builder, maps, grid)
        _declare_outputs(graph, {LOGITS: logits_shape, TAPS: (sum(widths),), CELLS: (sum(widths), *grid)})
    else:
        chosen = layers.taps(shapes)
        taps, widths = [tap.tensor for tap in chosen], add_taps(builder, chosen)
        _declare_outputs(graph, {LOGITS: logits_shape, TAPS: (sum(widths),)})
    if not _takes_batches(model, frames):
        for value in *graph.input, *graph.output:
            value.type.tensor_type.shape.dim[0].dim_value = 1
    return Graph(
        content=model.SerializeToString(),
        image=image,
        preprocessing=preprocessing,
        classes=logits_shape[0],
        taps=taps,
        tap_widths=widths,
        early_features=sum(widths[:-1]),
        multiplications=layers.multiplications(shapes),
        upsampling=upsampling,
    )


def _declare_outputs(graph: onnx.GraphProto, shapes: Shapes) -> None:
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "frames"
    del graph.output[:]
    for name, shape in shapes.items():
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["frames", *shape]))
    prune(graph)


def _external_bytes(weights: TensorProto) -> int:
    is_external = weights.data_location == TensorProto.EXTERNAL
    return is_external * math.prod(weights.dims) * int(helper.tensor_dtype_to_np_dtype(weights.data_type).itemsize)


def load_model(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        raise SightcheckError(f"There is no file {path}: give the path of an ONNX model.")
    try:
        size = path.stat().st_size
        if size <= MAX_MODEL_BYTES:
            model = onnx.load(path, format="protobuf", load_external_data=False)
            size += sum(map(_external_bytes, model.graph.initializer))
        if size <= MAX_MODEL_BYTES:
            onnx.load_external_data_for_model(model, str(path.absolute().parent))
    except Exception as error:  # protobuf, onnx and the file system each have their own
        raise SightcheckError(
            f"{path} is not a whole ONNX model ({brief(error)}): "
            "export it to ONNX again, and keep any file of weights beside it."
        ) from None
    if size > MAX_MODEL_BYTES:
        raise SightcheckError(f"{path} is over 2 GB, the most that a bundle holds: use a smaller model.")
    if not model.graph.node:
        raise SightcheckError(f"{path} is not an ONNX model: export your model to ONNX.")
    if any(opset.domain in ("", "ai.onnx") and opset.version < OLDEST_OPSET for opset in model.opset_import):
        image = image_input(model.graph, path).name  # the converter takes no symbolic batch size
        next(value for value in model.graph.input if value.name == image).type.tensor_type.shape.dim[0].dim_value = 1
        try:
            model = version_converter.convert_version(model, OLDEST_OPSET)
        except Exception as error:  # it raises whatever it meets
            raise SightcheckError(f"{path} has too old an opset ({brief(error)}): export it with opset 17.") from None
    if model.functions:  # they would hide their layers
        model = inliner.inline_local_functions(model)
    model.ir_version = max(model.ir_version, 4)  # from 4, weights need not be listed as inputs
    del model.graph.value_info[:]  # they may fix the batch size
    return model


def _probe(model: onnx.ModelProto, tensors: list[str], frames: Array, path: Path) -> dict[str, Array]:
    """A real run gives shapes that inference from the graph alone often cannot."""
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1  # shapes that are known ahead hold no tensor
    try:
        return dict(zip(tensors, open_session(model.SerializeToString()).run(tensors, {IMAGES: frames}), strict=True))
    except Exception as error:  # ONNX Runtime's errors share no base
        raise SightcheckError(
            f"ONNX Runtime cannot run {path} on one image ({brief(error)}): "
            "export it again, with opset 17 and a batch size that is 1 or dynamic."
        ) from None


def _takes_batches(model: onnx.ModelProto, frames: Array) -> bool:
    """Many graphs that declare one batch size take any, and some that declare any do not."""
    session = open_session(model.SerializeToString())
    try:
        together = session.run(None, {IMAGES: frames})
    except Exception:
        return False
    alone = session.run(None, {IMAGES: frames[1:]})
    return all(
        len(both) == 2 and np.allclose(both[1:], one, rtol=1e-3, atol=1e-3)
        for both, one in zip(together, alone, strict=True)
    )
