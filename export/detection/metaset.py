"""A detector's meta-set: short streams of calibration images under one set of edits, with labels that follow them."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from sightcheck.export.fitting import edits
from sightcheck.export.fitting.edits import FAMILIES, to_image, to_pixels
from sightcheck.export.fitting.metaset import FOLDS, EditStep, StreamPlan, draw_families, draw_recipe
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.box_matching import IGNORED
from sightcheck.runtime.frames.images import Image

STREAM_FRAMES, FEWEST_STREAMS = 20, 30
FRAMES_AT_UNIT_COST, MAX_FRAMES = 7000, 6000
MOST_EMPTY = 0.3
"""The share of a stream's images that may have no object."""
ZOOMED_SHARE, CLEAN_SHARE = 0.2, 0.2
MOVES = {*FAMILIES["viewpoint"], edits.step_back} - {edits.shimmer}
"""These move objects, and mirror them at the edges. `move_camera` stands in for them."""
MOSTLY, HARDLY = 0.6, 0.15
"""An object that keeps less of its box in view is ignored, and with less still it is gone."""


class Example(NamedTuple):
    picture: Image
    """At the size that the model sees it, without a letterbox's bars."""
    labels: Array
    """[objects, 6], in the picture's pixels."""


def plan_streams(folds: Array, objects: Array, cost: float, effort: float) -> list[StreamPlan]:
    """The arrays have an entry for each kept image. A stream draws on one fold, and favours sparse or full ones."""
    frames, streams = effort * min(MAX_FRAMES, FRAMES_AT_UNIT_COST / cost**0.6), []
    for seed in range(max(FEWEST_STREAMS, round(frames / STREAM_FRAMES))):
        rng, pool = np.random.default_rng(seed), np.flatnonzero(folds == seed % FOLDS)
        odds, is_empty = (objects[pool] + 0.3) ** rng.uniform(-1, 1.5), objects[pool] == 0
        if not is_empty.all():
            odds[is_empty] *= min(
                1, MOST_EMPTY / (1 - MOST_EMPTY) * odds[~is_empty].sum() / (odds[is_empty].sum() + 1e-9)
            )
        rows = rng.choice(pool, STREAM_FRAMES, replace=len(pool) < 2 * STREAM_FRAMES, p=odds / odds.sum())
        recipe = draw_recipe(families := draw_families(rng), rng)
        if rng.random() < ZOOMED_SHARE:
            recipe.append(EditStep(edits.zoom_camera, rng.random(), tuple(rng.random(4).tolist())))
        recipe.sort(key=lambda step: step.edit not in MOVES)  # a lens and a sensor come after the view
        streams.append(StreamPlan(rows, 1, families, [recipe] * STREAM_FRAMES, int(rng.integers(2**32))))
    return streams


def plan_clean_streams(folds: Array, objects: Array, edited: int) -> list[StreamPlan]:
    """Streams without edits cost no inference, so they are longer, and may be nearly empty."""
    streams = []
    for seed in range(max(FOLDS, round(CLEAN_SHARE * edited))):
        rng, pool = np.random.default_rng(seed), np.flatnonzero(folds == seed % FOLDS)
        odds = (objects[pool] + 0.3) ** rng.uniform(-1.5, 1)
        streams.append(StreamPlan(rng.choice(pool, 2 * STREAM_FRAMES, p=odds / odds.sum()), 1, (), [], seed))
    return streams


def render(stream: StreamPlan, examples: list[Example]) -> Iterator[Example]:
    """What dirt or glare hides keeps its label."""
    rng = np.random.default_rng(stream.seed)
    for row, recipe in zip(stream.rows, stream.recipes, strict=True):
        example = examples[row]
        for step in (step for step in recipe if step.edit in MOVES):
            example = move_camera(example, step, rng)
        picture, labels = example
        if steps := [step for step in recipe if step.edit not in MOVES]:
            other = cv2.resize(examples[rng.integers(len(examples))].picture, picture.shape[1::-1])
            pixels, reflected = to_pixels(picture), to_pixels(np.asarray(other))
            for step in steps:
                pixels = step.apply(pixels, rng, reflected)
            picture = to_image(pixels)
        yield Example(picture, labels)


def move_camera(example: Example, step: EditStep, rng: np.random.Generator) -> Example:
    """Beyond the picture's edges lies either its mean colour, or the picture again, which makes a crowd."""
    (picture, labels), size = example, np.array(example.picture.shape[1::-1])
    linear = _motion(step)
    shift = size / 2 - linear @ size / 2 + size * abs(1 - np.diag(linear)).clip(max=0.6) * rng.uniform(-0.5, 0.5, 2)
    is_tiled = step.knobs[3] < 0.4
    border = cv2.BORDER_WRAP if is_tiled else cv2.BORDER_CONSTANT
    matrix = np.column_stack([linear, shift + (linear.sum(1) - 1) / 2])  # OpenCV counts from a pixel's middle
    moved = cv2.warpAffine(picture, matrix, size.tolist(), borderMode=border, borderValue=cv2.mean(picture)[:3])
    tiles = np.array(list(product(range(-3, 4), repeat=2)) if is_tiled else [(0, 0)]) * size
    copies = np.tile(labels, (len(tiles), 1))
    centres = ((copies[:, :2] + copies[:, 2:4]) / 2 + tiles.repeat(len(labels), 0)) @ linear.T + shift
    halves = np.sqrt(((copies[:, 2:4] - copies[:, :2]) / 2) ** 2 @ linear.T**2)  # as for an ellipse within the box
    copies[:, :2], copies[:, 2:4] = (centres - halves).clip(0, size), (centres + halves).clip(0, size)
    in_view = (copies[:, 2:4] - copies[:, :2]).prod(1) / (4 * halves.prod(1) + 1e-9)
    copies[in_view < MOSTLY, IGNORED] = 1
    return Example(np.asarray(moved), copies[in_view >= HARDLY])


def _motion(step: EditStep) -> Array:
    """[2, 2]: further away or closer, rolled, or foreshortened as from above."""
    strength, kind = step.strength, step.knobs[0]
    if step.edit in (edits.roll_camera, edits.remount_camera):
        angle = (0.7 if step.edit is edits.roll_camera else np.pi / 2) * strength * (1 if kind < 0.5 else -1)
        return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    if step.edit is edits.tilt_camera:
        return np.diag([1, 0.4**strength] if kind < 0.7 else [0.5**strength, 1])
    return np.diag([(1.8 if kind < 0.25 and step.edit is not edits.step_back else 0.3) ** strength] * 2)
