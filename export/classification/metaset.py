"""A classifier's meta-set: streams of single images and short videos, under edits and class mixes."""

import math
from collections.abc import Iterator

import numpy as np

from sightcheck.export.fitting.edits import EditParams, Pixels, lower_resolution, reframe, to_image, to_pixels
from sightcheck.export.fitting.metaset import EditStep, StreamPlan, draw_families, draw_recipe
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.scenes import SLOTS
from sightcheck.runtime.frames.images import Image

STREAM_FRAMES = SLOTS
VIDEO_STREAMS = 0.07
"""A video costs twice the frames of another stream, and teaches less."""
VIDEO_SHAPES = (32, 3), (16, 4), (10, 6)
"""Tracks, and frames in each."""
LIVE_STREAMS = 0.7
"""The share of streams that follow a stated class mix. The others keep its rare classes learnable."""
FRAMES_AT_UNIT_COST, MAX_FRAMES = 17_000, 56_000


def plan_streams(labels: Array, cost: float, effort: float, weights: Array | None = None) -> list[StreamPlan]:
    """A costly model gets fewer streams. `weights` say how often each image occurs in the live class mix."""
    frames = effort * min(MAX_FRAMES, FRAMES_AT_UNIT_COST / cost ** (1 / 3))
    a_stream = STREAM_FRAMES + VIDEO_STREAMS * (np.prod(VIDEO_SHAPES, axis=1).mean() - STREAM_FRAMES)
    return [plan_stream(labels, seed, weights) for seed in range(max(100, round(frames / a_stream)))]


def plan_stream(labels: Array, seed: int, weights: Array | None = None) -> StreamPlan:
    rng = np.random.default_rng(seed)
    count, repeats = rng.choice(VIDEO_SHAPES).tolist() if rng.random() < VIDEO_STREAMS else (STREAM_FRAMES, 1)
    if weights is not None and rng.random() < LIVE_STREAMS:
        too_few = bool(np.count_nonzero(weights) < 2 * STREAM_FRAMES)
        rows = rng.choice(len(labels), count, replace=too_few, p=weights / weights.sum())
    else:
        rows = _draw_rows(labels, count, rng)
    families = draw_families(rng)

    spread = rng.random()
    if spread < 0.3:  # a new site changes each class in its own way
        by_class = [draw_recipe(families, rng) for _ in range(8)]
        recipes = [by_class[choice] for choice in rng.integers(8, size=labels.max() + 1)[labels[rows]]]
    else:
        recipe = draw_recipe(families, rng)
        gains = rng.uniform(0, 1.6, len(rows)) if spread < 0.6 else np.ones(len(rows))
        recipes = [[EditStep(s.edit, min(1.0, s.strength * gain), s.knobs) for s in recipe] for gain in gains.tolist()]
    return StreamPlan(rows, repeats, families, recipes, int(rng.integers(2**32)))


def _draw_rows(labels: Array, count: int, rng: np.random.Generator) -> Array:
    """Half of the streams keep the class mix. In the rest a few classes dominate, or one, as at a fixed camera."""
    if rng.random() < 0.5:
        return rng.choice(len(labels), count, replace=count > len(labels))
    present, sizes = np.unique(labels, return_counts=True)
    classes = math.ceil(len(present) ** rng.uniform(-0.15, 1))
    chosen = rng.choice(present, classes, replace=False, p=sizes / len(labels))
    draws = rng.multinomial(count, rng.dirichlet(np.ones(len(chosen))))
    # A class that runs out of images goes round again, or nothing would teach that few classes can be right.
    rows = [
        np.resize(rng.permutation(np.flatnonzero(labels == label)), n)
        for label, n in zip(chosen, draws, strict=True)
        if n
    ]
    return rng.permutation(np.concatenate(rows))


def _another_view(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    turn, zoom, right, down, light = rng.uniform(-1, 1, 5).tolist()
    return np.asarray(np.minimum(reframe(pixels, 12 * turn, 1.3**zoom, right / 7, down / 7) * 1.3**light, 1))


def _track(pixels: Pixels, frames: int, pace: float, rng: np.random.Generator) -> Iterator[Pixels]:
    """An object that comes closer or leaves, in a box that drifts and jitters as a detector's does."""
    moves = rng.normal(0, 0.6 * pace / np.sqrt(frames), (frames, 5)).cumsum(0) + rng.normal(0, pace / 4, (frames, 5))
    distances = np.linspace(0, rng.random() / 2, frames)[:: rng.choice([1, -1])].tolist()
    for (turn, zoom, right, down, light), distance in zip(moves.tolist(), distances, strict=True):
        moved = np.minimum(reframe(pixels, 3 * turn, 1.08**zoom, right / 40, down / 40) * 1.1**light, 1)
        yield lower_resolution(moved, EditParams(distance, (1, 1, 1, 1), rng, pixels))


def render(stream: StreamPlan, images: Image) -> Image:
    """The stream's [frames, height, width, 3], from `images` of that size."""
    rng = np.random.default_rng(stream.seed)
    frames, pace = [], rng.uniform(0.5, 3.5)
    for scene, (row, recipe) in enumerate(zip(stream.rows, stream.recipes, strict=True)):
        view = to_pixels(images[row])
        if row in stream.rows[:scene]:
            view = _another_view(view, rng)
        other, scene_seed = to_pixels(images[rng.integers(len(images))]), rng.integers(2**32)
        for pixels in _track(view, stream.repeats, pace, rng) if stream.repeats > 1 else [view]:
            scene_rng = np.random.default_rng(scene_seed)
            for step in recipe:
                pixels = step.apply(pixels, scene_rng, other)
            frames.append(to_image(pixels))
    return np.stack(frames)
