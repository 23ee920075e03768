"""A user's ONNX model, and the bundle's graph that wraps it: uint8 frames in, float32 logits and pooled taps out."""

import logging
import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, inliner, version_converter

from sightcheck.export.graphs.batches import free_batch
from sightcheck.export.graphs.builder import Builder
from sightcheck.export.graphs.heads import Heads, read_heads
from sightcheck.export.graphs.inputs import (
    ImageInput,
    choose_preprocessing,
    fold_preprocessing,
    image_input,
    makes_bytes,
)
from sightcheck.export.graphs.layers import Layers, Shapes, is_sorted, sort_nodes
from sightcheck.export.graphs.other_formats import name_other_format
from sightcheck.export.graphs.outputs import Threshold, declare_outputs
from sightcheck.export.options import HeadOptions, InputOptions
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES, LOGITS, Backend, PostProcessor
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_session import open_session
from sightcheck.runtime.backends.profiles import PLAIN
from sightcheck.runtime.backends.registry import CPU
from sightcheck.runtime.backends.start import start_backend
from sightcheck.runtime.bundle.manifest import Preprocessing
from sightcheck.runtime.common.errors import SightcheckError, brief

log = logging.getLogger(__name__)

MAX_MODEL_BYTES = 2**31 - 2**20
OLDEST_OPSET = 7
"""The oldest that ONNX Runtime runs."""
UNKNOWN_CLASSES = 0
"""In place of the number of classes, where the outputs alone do not tell it."""


@dataclass(frozen=True)
class Conversion:
    """What `--precision` did."""

    accuracy_lost: float | None = None
    tensorrt: bytes | None = None
    advice: list[str] = field(default_factory=list)
    backend: str = CPU
    """The one that computes in this precision."""


@dataclass(frozen=True)
class Graph:
    task: str
    content: bytes
    image: ImageInput
    """What the model inside takes."""
    preprocessing: Preprocessing
    classes: int
    taps: list[str]
    tap_widths: list[int]
    multiplications: int
    post_processor: PostProcessor | None = None
    """The task's post-processing, before any calibration."""
    conversion: Conversion = field(default_factory=Conversion)
    names: list[str] | None = None
    """The classes, where the model's graph holds their names."""

    @property
    def early_features(self) -> int:
        """How many features come before the embedding, which is the last tap."""
        return sum(self.tap_widths[:-1])

    def has_classes(self, count: int) -> bool:
        return self.classes in (count, UNKNOWN_CLASSES)

    def backend(self) -> Backend:
        """A CPU backend that takes whole frames."""
        backend = start_backend(self.conversion.backend, self.content, Cores.side_by_side(), self.post_processor, PLAIN)
        return backend.framed(self.preprocessing.framing)


class UserModel:
    """A user's model on its way to a `Graph`: `add_input` gives it a bundle's input, and a task then the outputs."""

    def __init__(self, path: Path, chosen: HeadOptions | None = None) -> None:
        self.path, self.chosen, self.proto = path, chosen or HeadOptions(), load_model(path)
        self.graph, self.builder = self.proto.graph, Builder(self.proto.graph)
        self.chooses_boxes = any("NonMaxSuppression" in n.op_type or "NMS" in n.op_type for n in self.graph.node)
        self._probed: dict[str, Array] = {}

    @cached_property
    def image(self) -> ImageInput:
        return image_input(self.graph, self.path)

    def add_input(self, settings: InputOptions) -> None:
        self.preprocessing = choose_preprocessing(self.image, settings)
        fold_preprocessing(self.builder, self.image, self.preprocessing)
        self._frames = np.random.default_rng(0).integers(0, 256, (2, *self.preprocessing.shape), np.uint8)
        heads = read_heads(self.graph)
        if unknown := [name for name in self.chosen.output if name not in heads]:
            raise SightcheckError(f"{self.path} has no output {unknown[0]!r}: give --output one of {', '.join(heads)}.")
        scores = list(dict.fromkeys(head.scores for head in heads.values()))
        if self.image.batch > 1:
            free_batch(self.proto, self.builder, self.image.batch, scores, self._frames, self.path)
        self.heads = Heads(heads, self.probe(scores), self.chosen)
        outputs = self.probe(list(dict.fromkeys(head.scores for head in self.heads.kept.values())))
        self.outputs = {name: array for name, array in outputs.items() if isinstance(array, np.ndarray)}
        """The model's own outputs for one image, by which a task recognises it."""

    def threshold(self, scores: str) -> Threshold | None:
        """The user's, or else the one with which the model itself makes a label of these scores."""
        if self.chosen.threshold is not None:
            return Threshold.at(self.chosen.threshold)
        if not (comparison := self.heads.comparison(scores)):
            return None
        [levels] = self.probe([self.builder.add("Identity", comparison.limit)]).values()
        is_one_number = np.isfinite(levels).all() and levels.min() == levels.max()
        return Threshold.at(float(levels.min()), comparison.side, comparison.inclusive) if is_one_number else None

    def with_outputs(self, tensors: list[str]) -> bytes:
        del self.graph.output[:]
        self.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
        self.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1  # shapes known ahead hold no tensor
        return bytes(self.proto.SerializeToString())

    def probe(self, tensors: list[str]) -> dict[str, Array]:
        """These tensors for one image. A real run gives shapes that inference from the graph alone often cannot."""
        if not self._probed.keys() >= set(tensors):
            try:
                arrays = open_session(self.with_outputs(tensors)).run(tensors, {IMAGES: self._frames[:1]})
            except Exception as error:  # ONNX Runtime's errors share no base
                raise SightcheckError(
                    f"ONNX Runtime cannot run {self.path} on one image ({brief(error)}): "
                    "export it again, with opset 17 and a batch size that is 1 or dynamic."
                ) from None
            self._probed.update(zip(tensors, arrays, strict=True))
        return {name: self._probed[name] for name in tensors}

    def describe_outputs(self) -> str:
        return ", ".join(f"{name} {list(array.shape)}" for name, array in self.outputs.items())

    def shapes_in(self, layers: Layers) -> Shapes:
        """Only shapes are probed. The tensors would all be held at once, which for a large input takes gigabytes."""
        measured = {self.builder.add("Shape", name): name for name in layers.of_interest()}
        return {measured[name]: tuple(shape.tolist()) for name, shape in self.probe(list(measured)).items()}

    def finish(self, task: str, outputs: Shapes, taps: list[str], widths: list[int], multiplications: int) -> Graph:
        """The graph with these outputs, each given with one frame's shape."""
        declare_outputs(self.graph, outputs)
        self.heads.warn_of_dropped(self.graph)
        if makes_bytes(self.graph):
            log.warning("%s computes in uint8, which TensorRT cannot: for that backend, give its fp32 form.", self.path)
        if not _takes_batches(self.proto, self._frames):
            for value in *self.graph.input, *self.graph.output:
                value.type.tensor_type.shape.dim[0].dim_value = 1
        content, classes = self.proto.SerializeToString(), outputs[LOGITS][0]
        return Graph(task, content, self.image, self.preprocessing, classes, taps, widths, multiplications)


def _external_bytes(weights: TensorProto) -> int:
    is_external = weights.data_location == TensorProto.EXTERNAL
    return is_external * math.prod(weights.dims) * int(helper.tensor_dtype_to_np_dtype(weights.data_type).itemsize)


def load_model(path: Path) -> onnx.ModelProto:
    try:
        return _load_onnx(path)
    except SightcheckError as error:
        raise SightcheckError(name_other_format(path) or str(error)) from None


def _load_onnx(path: Path) -> onnx.ModelProto:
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
    if not is_sorted(model.graph):  # as converters to fp16 leave it
        with suppress(CycleError):  # ONNX Runtime refuses it
            sort_nodes(model.graph)
    model.ir_version = max(model.ir_version, 4)  # from 4, weights need not be listed as inputs
    del model.graph.value_info[:]  # they may fix the batch size
    return model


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
