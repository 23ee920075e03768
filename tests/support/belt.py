"""A simulated line with the demo's real images: tops are good parts, and anything else on the belt is a defect."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
from numpy.random import Generator
from onnx import helper, numpy_helper

from sightcheck import api
from sightcheck.demo import data_files
from sightcheck.kernels.arrays import Array

CLASSES = ["defect", "good"]
DEFECT, GOOD = range(2)
TOPS = [0, 2, 3, 4, 6]
BELT = np.tile(6.0 + 10 * (np.arange(28) // 4 % 2), (28, 1)).T
NIGHT = {"light": 0.35, "noise": 3.0}


def write_model(path: Path, lenience: float, good: Sequence[int] = TOPS) -> Path:
    """The demo's model, with the best logit of each group. `lenience` trades false rejects for missed defects."""
    model = onnx.load(data_files.MODEL)
    graph, groups = model.graph, np.array([np.resize(each, 10) for each in (np.setdiff1d(range(10), good), good)])
    graph.initializer.append(numpy_helper.from_array(groups, "groups"))
    graph.initializer.append(numpy_helper.from_array(np.array([0, lenience], np.float32), "lenience"))
    graph.node.append(helper.make_node("Gather", ["logits", "groups"], ["grouped"], axis=1))
    graph.node.append(helper.make_node("ReduceMax", ["grouped"], ["best"], axes=[2], keepdims=0))
    graph.node.append(helper.make_node("Add", ["best", "lenience"], ["two"]))
    graph.output[0].CopyFrom(helper.make_tensor_value_info("two", onnx.TensorProto.FLOAT, ["batch", 2]))
    onnx.save(model, path)
    return path


def photograph(parts: Array, rng: Generator, light: float = 1, noise: float = 2) -> Array:
    """Grey pictures of the belt, with sensor noise. A part of zeros leaves it empty."""
    scenes = np.maximum(parts, BELT) * light
    return np.asarray(scenes + rng.normal(0, noise, scenes.shape)).round().clip(0, 255).astype(np.uint8)


def empty(count: int, rng: Generator, **camera: float) -> Array:
    return photograph(np.zeros((count, 28, 28)), rng, **camera)


def parts(
    count: int, rng: Generator, share: float = 0.02, fade: float | Array = 0, good: Sequence[int] = TOPS
) -> tuple[Array, Array]:
    """Parts and their labels. As `fade` nears 1, a defect turns into the picture of a good part."""
    images, kinds = data_files.read_split("stream")
    sound, bad = images[np.isin(kinds, good)], images[~np.isin(kinds, good)]
    faulty = rng.random(count) < share
    showing = (faulty * (1 - np.asarray(fade)))[:, None, None]
    return showing * rng.choice(bad, count) + (1 - showing) * rng.choice(sound, count), np.where(faulty, DEFECT, GOOD)


def among_empties(pictures: Array, rng: Generator, **camera: float) -> Array:
    """Nine empty frames after each."""
    frames = empty(10 * len(pictures), rng, **camera)
    frames[::10] = pictures
    return frames


def write_background(folder: Path) -> Path:
    folder.mkdir()
    for index, image in enumerate(empty(20, np.random.default_rng(0))):
        cv2.imwrite(str(folder / f"{index}.png"), image)
    return folder


def export(folder: Path, lenience: float = 2, good: Sequence[int] = TOPS, **options: Any) -> api.Manifest:
    """From a balanced calibration folder."""
    images, kinds = data_files.read_split("calibration")
    for index, (image, kind) in enumerate(zip(photograph(images, np.random.default_rng(0)), kinds, strict=True)):
        (own := folder / "calibration" / CLASSES[int(kind in good)]).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(own / f"{index}.png"), image)
    model = write_model(folder / "line.onnx", lenience, good)
    return api.export(model, folder / "calibration", folder / "bundle", **options)
