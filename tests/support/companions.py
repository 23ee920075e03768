"""Stand-ins for two more models: the demo's, with its weights shaken."""

import numpy as np
import onnx
from onnx import numpy_helper

from sightcheck.demo import data_files


def shaken_model(path, seed, noise=0.15):
    model, rng = onnx.load(data_files.MODEL), np.random.default_rng(seed)
    for tensor in model.graph.initializer:
        weights = numpy_helper.to_array(tensor)
        if weights.dtype.kind == "f" and weights.ndim > 1:
            shaken = weights * rng.normal(1, noise, weights.shape)
            tensor.CopyFrom(numpy_helper.from_array(shaken.astype(weights.dtype), tensor.name))
    onnx.save(model, path)
    return path


def write_companions(folder):
    return shaken_model(folder / "first.onnx", 1), shaken_model(folder / "second.onnx", 2)
