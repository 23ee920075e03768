"""Random graphs and kernel arguments, on which hardware is checked and timed."""

from typing import Any

import numpy as np
import onnx.parser
from onnx import numpy_helper

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.invariants import NAMES, NO_CLASS, InvariantLimits, Samples, Tree
from sightcheck.kernels.maps import Upsampling, empty_maps
from sightcheck.kernels.moments import Slide
from sightcheck.kernels.pictures import IMAGE_STAT_COLUMNS
from sightcheck.kernels.temperatures import IMAGE_LEAF, SIDE, Temperatures, one_temperature
from sightcheck.kernels.window import PROBABILITY, ROW_COLUMNS
from sightcheck.runtime.backends.base import IMAGES, LOGITS, TAPS
from sightcheck.runtime.tasks.segmentation.map_maker import CELLS, MapMaker

Size = tuple[int, int]
SIZE, COARSE, CLASSES, CHANNELS = (36, 52), (18, 26), 5, 64
CLUSTERS, TREE_DEPTH = 16, 8


def _normal(shape: tuple[int, ...], spread: float = 1, mean: float = 0) -> Array:
    return np.random.default_rng(shape).normal(mean, spread, shape).astype(np.float32)


def pictures(frames: int, size: Size) -> Array:
    return np.random.default_rng(0).integers(0, 256, (frames, *size, 3), np.uint8)


def graph(segmenter: bool) -> bytes:
    """It has a bundle's input and outputs, and is wide enough for a GPU to prefer its less exact matrix units."""
    grid = ",".join(map(str, COARSE))
    outputs = f"float[n,{CLASSES},{grid}] scores" if segmenter else f"float[n,{CLASSES}] pooled"
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        specimen (uint8[n,{SIZE[0]},{SIZE[1]},3] images) => ({outputs}, float[n,{CHANNELS}] taps) {{
            floats = Cast <to = 1> (images)
            planes = Transpose <perm = [0, 3, 1, 2]> (floats)
            early = Conv <strides = [2, 2]> (planes, first)
            rectified = Relu (early)
            cells = Conv <pads = [1, 1, 1, 1]> (rectified, second)
            scores = Conv (cells, third)
            taps = ReduceMean <axes = [2, 3], keepdims = 0> (cells)
            pooled = ReduceMean <axes = [2, 3], keepdims = 0> (scores)
        }}""")
    body, names = model.graph, {"images": IMAGES, "scores" if segmenter else "pooled": LOGITS, "taps": TAPS}
    if segmenter:
        body.output.append(onnx.helper.make_tensor_value_info("cells", 1, ["n", CHANNELS, *COARSE]))
        names["cells"] = CELLS
    for tensor in *body.input, *body.output:
        tensor.name = names[tensor.name]
    for node in body.node:
        node.input[:], node.output[:] = ([names.get(name, name) for name in ends] for ends in (node.input, node.output))
    shapes = {"first": (CHANNELS, 3, 2, 2), "second": (CHANNELS, CHANNELS, 3, 3), "third": (CLASSES, CHANNELS, 1, 1)}
    body.initializer.extend(numpy_helper.from_array(_normal(shape, 0.03), name) for name, shape in shapes.items())
    return bytes(model.SerializeToString())


def mapping(local: bool, classes: int = CLASSES, coarse: Size = COARSE, size: Size = SIZE) -> MapMaker:
    """Local temperatures, or those of clusters."""
    plain = one_temperature(1, CHANNELS)
    clusters = _normal((CLUSTERS,), 0.2, 2), _normal((CLUSTERS, CHANNELS)), np.ones(CHANNELS, np.float32)
    weights = _normal((classes, SIDE, SIDE, IMAGE_LEAF), 0.02 / classes**0.5), _normal((3, SIDE, SIDE), 2e-4)
    tree = *weights, _normal((IMAGE_LEAF + 1,), 0.2, 2)
    places = (((np.arange(n) + 0.5) * m / n - 0.5).clip(0, m - 1) for n, m in zip(size, coarse, strict=True))
    table = Temperatures(*plain[:3], *tree) if local else Temperatures(*clusters, *plain[3:])
    return MapMaker(table, Upsampling(*(place.astype(np.float32) for place in places)))


def for_pictures(frames: int, size: Size) -> tuple[Any, ...]:
    return pictures(frames, size).reshape(frames, size[0], -1), np.zeros((frames, IMAGE_STAT_COLUMNS))


def for_maps(local: bool, frames: int, classes: int, coarse: Size, size: Size) -> tuple[Any, ...]:
    """The classes come in patches, as in a real scene."""
    patches = _normal((frames, classes, coarse[0] // 8 + 1, coarse[1] // 8 + 1), 3).repeat(8, 2).repeat(8, 3)
    logits = patches[..., : coarse[0], : coarse[1]] + _normal((frames, classes, *coarse), 0.3)
    table, upsampling = mapping(local, classes, coarse, size)
    return (
        logits,
        pictures(frames, size),
        _normal((frames, CHANNELS)),
        table,
        upsampling,
        empty_maps(logits, upsampling),
    )


def for_samples(frames: int) -> tuple[Any, ...]:
    random, nodes = np.random.default_rng(0), 2 ** (TREE_DEPTH + 1) - 1
    children = np.arange(1, 2 * nodes + 1).reshape(nodes, 2)
    children[children >= nodes] = -1
    claims = random.integers(NO_CLASS, CLASSES, nodes)
    samples = Samples(
        prediction=random.integers(NO_CLASS, CLASSES, frames),
        probability=random.random(frames),
        taps=_normal((frames, CHANNELS)),
        image_stats=random.random((frames, IMAGE_STAT_COLUMNS)),
        frozen=random.random(frames) < 0.3,
        allowed=random.random((frames, CLASSES)) < 0.8,
    )
    tree = Tree(random.integers(0, CHANNELS, nodes), random.normal(size=nodes), children, claims)
    return samples, tree, InvariantLimits(0.1, 0.9, 0.1, 0.9), np.zeros((frames, len(NAMES)), bool)


def for_moments(frames: int, window: int) -> tuple[Any, ...]:
    """As many frames leave a full window as enter it."""
    rows, ring = (_normal((count, ROW_COLUMNS)).astype(float) for count in (frames, window))
    return rows, Slide(0, window, frames), ring.round(), np.zeros((PROBABILITY, ROW_COLUMNS))
