"""`--reclassify`: makes vector or matrix scaling part of the graph, so that the oracle judges its predictions."""

from dataclasses import replace

import numpy as np
import onnx

from sightcheck.export.classification.inference import infer_dataset
from sightcheck.export.classification.methods.calibrators import MATRIX_AXES, fit_scaling
from sightcheck.export.dataset import Dataset
from sightcheck.export.fitting.checks import require_scenes
from sightcheck.export.graphs.builder import Builder
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.options import Progress
from sightcheck.runtime.backends.base import LOGITS


def reclassify(graph: Graph, dataset: Dataset, calibrator: str, progress: Progress) -> tuple[Graph, Dataset]:
    """The scaling takes every other scene. Only the rest can measure the new model, so only they are returned."""
    found = infer_dataset(graph, dataset, "Inferring images to reclassify by", progress, False)
    require_scenes(found.scenes)
    taken = found.scenes % 2 == 0
    scaling = fit_scaling(
        found.outputs.logits[taken], found.labels[taken], MATRIX_AXES if calibrator == "matrix" else 0
    )
    matrix = scaling.scaled(np.eye(graph.classes)) - scaling.bias

    builder = Builder((model := onnx.load_from_string(graph.content)).graph)
    weights, bias = matrix.astype(np.float32), scaling.bias.astype(np.float32)
    builder.add("Gemm", builder.rename(LOGITS), weights, bias, output=LOGITS)
    return replace(graph, content=model.SerializeToString()), dataset.taken(found.dataset_rows[~taken])
