"""Random graphs and kernel arguments, on which hardware is checked and timed."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from sightcheck.export.graphs.builder import Builder
from sightcheck.export.graphs.outputs import declare_outputs
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.invariants import NAMES, NO_CLASS, InvariantLimits, Samples, Tree
from sightcheck.kernels.moments import Slide
from sightcheck.kernels.pictures import IMAGE_STAT_COLUMNS, whole_areas
from sightcheck.kernels.window import PROBABILITY, ROW_COLUMNS
from sightcheck.runtime.backends.base import IMAGES, TAPS

KernelCases = Mapping[Callable[..., None], Callable[[], list[tuple[Any, ...]]]]
"""For each kernel that has a CUDA form, what makes some sets of its arguments."""
Size = tuple[int, int]
SIZE, COARSE, CLASSES, CHANNELS = (36, 52), (18, 26), 5, 64
FRAMES, TREE_DEPTH = 3, 8


def normal(shape: tuple[int, ...], spread: float = 1, mean: float = 0) -> Array:
    return np.random.default_rng(shape).normal(mean, spread, shape).astype(np.float32)


def pictures(frames: int, size: Size) -> Array:
    return np.random.default_rng(0).integers(0, 256, (frames, *size, 3), np.uint8)


def graph(outputs: dict[str, str], constant: Array | None = None) -> bytes:
    """A graph with a bundle's input, wide enough for a GPU to prefer its less exact matrix units.

    Beside the taps it has these outputs, each made of its `cells`, its `scores` for them, those `pooled`, or the
    `constant`.
    """
    images = helper.make_tensor_value_info(IMAGES, TensorProto.UINT8, ["frames", *SIZE, 3])
    add = Builder(body := helper.make_graph([], "specimen", [images], [])).add
    planes = add("Transpose", add("Cast", IMAGES, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    early = add("Relu", add("Conv", planes, normal((CHANNELS, 3, 2, 2), 0.03), strides=[2, 2]))
    add("Conv", early, normal((CHANNELS, CHANNELS, 3, 3), 0.03), pads=[1, 1, 1, 1], output="cells")
    add("Conv", "cells", normal((CLASSES, CHANNELS, 1, 1), 0.03), output="scores")
    add("ReduceMean", "cells", axes=[2, 3], keepdims=0, output=TAPS)
    add("ReduceMean", "scores", axes=[2, 3], keepdims=0, output="pooled")
    shapes = {"cells": (CHANNELS, *COARSE), "scores": (CLASSES, *COARSE), "pooled": (CLASSES,)}
    if constant is not None:
        naught = add("Mul", add("ReduceMean", TAPS, axes=[1]), np.zeros(1, np.float32))
        add("Add", add("Reshape", naught, np.array([-1, *[1] * constant.ndim])), constant, output="constant")
        shapes["constant"] = constant.shape
    for name, tensor in outputs.items():
        add("Identity", tensor, output=name)
    declare_outputs(body, {TAPS: (CHANNELS,)} | {name: shapes[tensor] for name, tensor in outputs.items()})
    return bytes(helper.make_model(body, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString())


def for_pictures(frames: int, size: Size) -> tuple[Any, ...]:
    rows = pictures(frames, size).reshape(frames, size[0], -1)
    return rows, whole_areas(frames, *size), np.zeros((frames, IMAGE_STAT_COLUMNS))


def for_samples(frames: int) -> tuple[Any, ...]:
    random, nodes = np.random.default_rng(0), 2 ** (TREE_DEPTH + 1) - 1
    children = np.arange(1, 2 * nodes + 1).reshape(nodes, 2)
    children[children >= nodes] = -1
    claims = random.integers(NO_CLASS, CLASSES, nodes)
    samples = Samples(
        prediction=random.integers(NO_CLASS, CLASSES, frames),
        probability=random.random(frames),
        taps=normal((frames, CHANNELS)),
        image_stats=random.random((frames, IMAGE_STAT_COLUMNS)),
        frozen=random.random(frames) < 0.3,
        allowed=random.random((frames, CLASSES)) < 0.8,
    )
    tree = Tree(random.integers(0, CHANNELS, nodes), random.normal(size=nodes), children, claims)
    return samples, tree, InvariantLimits(0.1, 0.9, 0.1, 0.9), np.zeros((frames, len(NAMES)), bool)


def for_moments(frames: int, window: int) -> tuple[Any, ...]:
    """As many frames leave a full window as enter it."""
    rows, ring = (normal((count, ROW_COLUMNS)).astype(float) for count in (frames, window))
    return rows, Slide(0, window, frames), ring.round(), np.zeros((PROBABILITY, ROW_COLUMNS))
