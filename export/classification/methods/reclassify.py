"""`--reclassify`: makes vector or matrix scaling part of the graph, so that the oracle judges its predictions."""

from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sightcheck.export.classification.inference import Progress, infer_dataset
from sightcheck.export.classification.methods.calibrators import MATRIX_AXES, fit_scaling
from sightcheck.export.dataset import Dataset
from sightcheck.export.fitting.checks import require_scenes
from sightcheck.export.graphs.graph import Graph
from sightcheck.runtime.backends.base import LOGITS


def reclassify(graph: Graph, dataset: Dataset, calibrator: str, progress: Progress) -> tuple[Graph, Dataset]:
    """The scaling takes every other scene. Only the rest can measure the new model, so only they are returned."""
    seen = infer_dataset(graph.backend(), dataset, "Inferring images to reclassify by", progress, False)
    require_scenes(scenes := seen.grouped(graph.early_features).scenes)
    taken = scenes % 2 == 0
    scaling = fit_scaling(seen.outputs.logits[taken], seen.labels[taken], MATRIX_AXES if calibrator == "matrix" else 0)
    matrix = scaling.scaled(np.eye(graph.classes)) - scaling.bias

    model, (before, weights, bias) = onnx.load_from_string(graph.content), [f"{LOGITS}/{n}" for n in "xWb"]
    next(node for node in model.graph.node if LOGITS in node.output).output[0] = before
    for name, array in (weights, matrix), (bias, scaling.bias):
        model.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    model.graph.node.append(helper.make_node("Gemm", [before, weights, bias], [LOGITS]))
    return replace(graph, content=model.SerializeToString()), dataset.taken(seen.dataset_rows[~taken])
