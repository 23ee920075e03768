"""The output side of a segmenter's graph: logits at their own resolution, pooled taps, and features for each cell."""

import math
from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto
from scipy.linalg import eigh

from sightcheck.export.dataset import even_rows
from sightcheck.export.graphs.builder import Builder
from sightcheck.export.graphs.graph import Graph, UserModel
from sightcheck.export.graphs.layers import Layers
from sightcheck.export.graphs.outputs import ROUNDINGS, add_logits, behind, is_probabilities
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.cells import FEATURES
from sightcheck.kernels.maps import Upsampling
from sightcheck.kernels.scenes import SQUASH
from sightcheck.kernels.temperatures import one_temperature
from sightcheck.runtime.backends.base import IMAGES, LOGITS, TAPS
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.tasks.segmentation.map_maker import CELLS, MapMaker
from sightcheck.runtime.tasks.segmentation.task import SegmentationTask

MAX_CLASSES = 255
GRID_CELLS, TAP_CHANNELS = 660, 96
MOVES, RESIZES = {"Identity", "Cast", "Transpose"}, {"Resize", "Upsample"}
ENDINGS = {"Softmax", "LogSoftmax", "Sigmoid", *MOVES}


def wrap_segmenter(model: UserModel) -> Graph | None:
    """A segmenter's float outputs all have a score for each class and pixel. The deepest is no auxiliary head."""
    floats = {name: array for name, array in model.outputs.items() if array.dtype.kind == "f"}
    forms = {array.shape for array in floats.values()}
    if len(forms) != 1 or len(form := forms.pop()) != 4 or sorted(form)[2] == 1:
        return None
    scores = max(
        floats, key=lambda name: (len(Layers(model.graph, IMAGES, name).weighted), model.heads.suits_threshold(name))
    )
    logits, upsampling = _add_pixel_logits(model, scores, size := model.preprocessing.shape[:2])

    layers, side = Layers(model.graph, IMAGES, LOGITS), max(2.0, math.sqrt(math.prod(size) / GRID_CELLS))
    maps = layers.feature_maps(shapes := model.shapes_in(layers))
    widths = _add_cells(model.builder, maps, grid := (max(1, round(size[0] / side)), max(1, round(size[1] / side))))
    outputs = {LOGITS: logits, TAPS: (sum(widths),), CELLS: (sum(widths), *grid)}
    graph = model.finish(SegmentationTask.name, outputs, list(maps), widths, layers.multiplications(shapes))
    return replace(graph, post_processor=MapMaker(one_temperature(1, sum(widths)), upsampling))


def _class_axis(array: Array, size: tuple[int, int]) -> int:
    """1 or 3, of an array of four axes. The two that are left beside the batch have the picture's proportions."""
    mismatch = [
        abs(math.log(rows * size[1] / (columns * size[0]))) for rows, columns in (array.shape[2:], array.shape[1:3])
    ]
    return 1 if mismatch[0] <= mismatch[1] else 3


def positions(count: int, source: int) -> list[Array]:
    """Where `count` pixels lie among `source` ones: with centres aligned, with corners aligned, or from the origin."""
    steps = np.arange(count)
    ways = (steps + 0.5) * source / count - 0.5, steps * (source - 1) / max(count - 1, 1), steps * source / count
    return [way.clip(0, source - 1).astype(np.float32) for way in ways]


def _interpolation(positions: Array, source: int) -> Array:
    return np.asarray(np.maximum(0, 1 - abs(positions[:, None] - np.arange(source))))


def _own_resolution(model: UserModel, scores: str, size: tuple[int, int]) -> tuple[str, int]:
    """The logits before a final softmax and bilinear upsampling, and which of the `positions` that one uses."""
    maker = behind(model.graph, scores, ENDINGS)
    scores = maker.output[0]
    if maker.op_type in RESIZES and behind(model.graph, name := maker.input[0], MOVES).op_type != "Sigmoid":
        coarse, fine = (np.moveaxis(each, _class_axis(each, size), 1) for each in model.probe([name, scores]).values())
        if fine.shape[2:] == size and not is_probabilities(coarse):
            plane = coarse[0].std((1, 2), dtype=float).argmax()  # a flat one would suit every way
            coarse, fine = coarse[0, plane], fine[0, plane]
            for way, axes in enumerate(zip(*map(positions, size, coarse.shape), strict=True)):
                down, across = map(_interpolation, axes, coarse.shape)
                if np.allclose(down @ coarse @ across.T, fine, 5e-3, 1e-3 * float(fine.std(dtype=float))):
                    return name, way
    return scores, 0


def _add_pixel_logits(model: UserModel, output: str, size: tuple[int, int]) -> tuple[tuple[int, ...], Upsampling]:
    """Gives one frame's shape of the logits, and how the model's mask comes from them."""
    scores, way = _own_resolution(model, output, size)
    example, logits = model.probe([scores])[scores], model.builder.add("Cast", scores, to=TensorProto.FLOAT)
    if _class_axis(example, size) == 3:
        logits, example = model.builder.add("Transpose", logits, perm=[0, 3, 1, 2]), np.moveaxis(example, 3, 1)
    _, classes, height, width = example.shape
    if classes > MAX_CLASSES:
        raise SightcheckError(f"{model.path} has {classes} classes: use a segmenter with at most {MAX_CLASSES}.")
    before, last = (behind(model.graph, name, MOVES | RESIZES | ROUNDINGS) for name in (scores, output))
    ending, threshold = before if classes == 1 else last, model.threshold(output)
    if threshold and last.op_type == "Sigmoid" and ending.op_type != "Sigmoid":
        threshold = threshold.before_sigmoid(model.path)
    classes = add_logits(model.builder, logits, example, ending, model.path, threshold)
    return (classes, height, width), Upsampling(positions(size[0], height)[way], positions(size[1], width)[way])


def _area_weights(count: int, source: int) -> Array:
    """[count, source]: each cell's mean over the pixels that it covers."""
    covered = np.clip(np.linspace(0, source, count + 1)[:, None] - np.arange(source), 0, 1)
    return np.asarray(np.diff(covered, axis=0) * count / source, np.float32)


def _add_cells(builder: Builder, maps: dict[str, tuple[int, ...]], grid: tuple[int, int]) -> list[int]:
    """Pools these feature maps on the grid, and over the whole picture for the taps. Gives each one's width."""
    pooled, widths = [], []
    for name, (_, channels, *sides) in maps.items():
        tensor = builder.add("Cast", name, to=TensorProto.FLOAT)
        steps = [side // count if side % count == 0 else 1 for side, count in zip(sides, grid, strict=True)]
        if max(steps) > 1:
            tensor = builder.add("AveragePool", tensor, kernel_shape=steps, strides=steps)
        if channels > TAP_CHANNELS:
            tensor = builder.add("Gather", tensor, even_rows(channels, TAP_CHANNELS).astype(np.int64), axis=1)
        if sides[1] // steps[1] != grid[1]:
            tensor = builder.add("MatMul", tensor, _area_weights(grid[1], sides[1]).T)
        if sides[0] // steps[0] != grid[0]:
            tensor = builder.add("MatMul", _area_weights(grid[0], sides[0]), tensor)
        pooled.append(tensor)
        widths.append(min(channels, TAP_CHANNELS))
    cells = builder.add("Concat", *pooled, output=CELLS, axis=1)
    builder.add("Flatten", builder.add("GlobalAveragePool", cells), output=TAPS)
    return widths


def project_cells(content: bytes, sample: Array) -> bytes:
    """The graph with each cell reduced to its main axes, and the energy off them. `sample` is [cells, taps]."""
    centre, spread = sample.mean(0), sample.std(0)
    scale = 1 / (SQUASH * (spread + 0.15 * spread.mean() + 1e-12))
    scores = (sample - centre) * scale
    variances, directions = eigh(np.atleast_2d(np.cov(SQUASH * scores / (1 + abs(scores)), rowvar=False)))
    count = min(FEATURES, len(variances))
    axes, lengths = np.zeros((FEATURES, len(variances))), np.ones(FEATURES)
    # Half-way to equal variance: the minor axes hold noise as well as rare classes.
    axes[:count], lengths[:count] = directions[:, ::-1][:, :count].T, (variances[::-1][:count].clip(0) + 1e-3) ** 0.25

    model = onnx.load_from_string(content)
    builder = Builder(model.graph)
    raw = builder.rename(CELLS)

    def mix(tensor: str, weights: Array) -> str:
        return builder.add("Conv", tensor, np.atleast_2d(weights)[..., None, None].astype(np.float32))

    centre, scale = (array[:, None, None].astype(np.float32) for array in (centre, scale))
    squashed = builder.add("Softsign", builder.add("Mul", builder.add("Sub", raw, centre), scale))
    features = mix(squashed, SQUASH * axes / lengths[:, None])
    energy = mix(builder.add("Mul", squashed, squashed), np.full(len(centre), SQUASH**2 / len(centre)))
    kept = mix(builder.add("Mul", features, features), lengths**2 / len(centre))
    builder.add("Concat", features, builder.add("Sub", energy, kept), output=CELLS, axis=1)
    model.graph.output[-1].type.tensor_type.shape.dim[1].dim_value = FEATURES + 1
    return bytes(model.SerializeToString())
