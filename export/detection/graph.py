"""The output side of a detector's graph: one form of head, and taps that pool its backbone."""

import math
from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto, numpy_helper

from sightcheck.export.dataset import even_rows
from sightcheck.export.detection.forms import Form, possible_forms
from sightcheck.export.detection.head import add_head
from sightcheck.export.detection.numbering import Numbering
from sightcheck.export.graphs.builder import Builder
from sightcheck.export.graphs.graph import UNKNOWN_CLASSES, Graph, UserModel
from sightcheck.export.graphs.layers import CONVOLUTIONS, PRODUCTS, Layers, Shapes
from sightcheck.runtime.backends.base import IMAGES, LOGITS, TAPS
from sightcheck.runtime.bundle.manifest import Preprocessing
from sightcheck.runtime.tasks.detection.task import DetectionTask

MOST_TAPS, TAP_CHANNELS = 5, 128


@dataclass(frozen=True, kw_only=True)
class OpenGraph(Graph):
    """A detector whose form is not yet known. It has no content until it is closed."""

    model: UserModel
    forms: list[Form]
    feature_maps: Shapes

    def closed(self, form: Form, numbering: Numbering, preprocessing: Preprocessing) -> Graph:
        model, constants = self.model, self.image.constants(preprocessing)
        model.preprocessing = preprocessing
        for tensor in model.graph.initializer:
            if tensor.name in constants:
                tensor.CopyFrom(numpy_helper.from_array(constants[tensor.name], tensor.name))
        head = add_head(model.builder, form, numbering, preprocessing.shape[:2])
        widths = _add_taps(model.builder, self.feature_maps)
        outputs: Shapes = {LOGITS: head, TAPS: (sum(widths),)}
        graph = model.finish(self.task, outputs, list(self.feature_maps), widths, self.multiplications)
        return replace(graph, classes=len(numbering.names))


def wrap_detector(model: UserModel) -> Graph | None:
    if not model.outputs:
        return None
    layers = max((Layers(model.graph, IMAGES, name) for name in model.outputs), key=lambda each: len(each.weighted))
    attends = any(layer.op_type in PRODUCTS for layer in layers.weighted)
    if not (forms := possible_forms(model.outputs, model.preprocessing.shape[:2], model.chooses_boxes, attends)):
        return None
    shapes = model.shapes_in(layers)
    return OpenGraph(
        DetectionTask.name,
        b"",
        model.image,
        model.preprocessing,
        UNKNOWN_CLASSES,
        [],
        [],
        layers.multiplications(shapes),
        model=model,
        forms=forms,
        feature_maps=_backbone(layers, shapes),
    )


def _backbone(layers: Layers, shapes: Shapes) -> Shapes:
    """At each size on the way down, the last tensor that a convolution reads. Without any, the picture stands in."""
    by_area: dict[int, str] = {}
    for name in (layer.input[0] for layer in layers.weighted[1:] if layer.op_type in CONVOLUTIONS):
        if len(shapes[name]) == 4 and shapes[name][0] == 1 and (area := math.prod(shapes[name][2:])) > 1:
            if by_area and area > min(by_area):
                break
            by_area[area] = name
    return {name: shapes[name] for name in list(by_area.values())[:MOST_TAPS]} or {IMAGES: (1, 3)}


def _add_taps(builder: Builder, maps: Shapes) -> list[int]:
    """Gives each one's width. They are joined first, since each further node costs a frame some microseconds."""
    pooled, kept, first = [], [], 0
    for name, (_, channels, *_) in maps.items():
        tensor = builder.add("Cast", name, to=TensorProto.FLOAT)
        planes = builder.add("Transpose", tensor, perm=[0, 3, 1, 2]) if name == IMAGES else tensor
        pooled.append(builder.add("GlobalAveragePool", planes))
        kept.append(first + even_rows(channels, TAP_CHANNELS).astype(np.int64))
        first += channels
    means = builder.add("Flatten", builder.add("Concat", *pooled, axis=1))
    builder.add("Gather", means, np.concatenate(kept), output=TAPS, axis=1)
    return list(map(len, kept))
