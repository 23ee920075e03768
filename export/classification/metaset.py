"""A classifier's meta-set: streams of single images and short videos, under edits and class mixes."""

import math

import numpy as np

from sightcheck.export.fitting.edits import EditParams, Pixels, reframe, to_image, to_pixels
from sightcheck.export.fitting.metaset import EditStep, StreamPlan, draw_families, draw_recipe
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.scenes import SLOTS
from sightcheck.runtime.frames.images import Image

STREAM_FRAMES = SLOTS
LIVE_STREAMS = 0.7
"""The share of streams that follow a stated class mix. The others keep its rare classes learnable."""
FRAMES_AT_UNIT_COST, MAX_FRAMES = 19_000, 64_000


def plan_streams(labels: Array, cost: float, effort: float, weights: Array | None = None) -> list[StreamPlan]:
    """A costly model gets fewer streams. `weights` say how often each image occurs in the live class mix."""
    frames = effort * min(MAX_FRAMES, FRAMES_AT_UNIT_COST / cost ** (1 / 3))
    return [plan_stream(labels, seed, weights) for seed in range(max(100, round(frames / STREAM_FRAMES)))]


def plan_stream(labels: Array, seed: int, weights: Array | None = None) -> StreamPlan:
    rng = np.random.default_rng(seed)
    repeats = int(rng.choice([1, 4, 8, 16], p=[0.85, 0.06, 0.06, 0.03]))
    if weights is not None and rng.random() < LIVE_STREAMS:
        too_few = bool(np.count_nonzero(weights) < 2 * STREAM_FRAMES)
        rows = rng.choice(len(labels), STREAM_FRAMES // repeats, replace=too_few, p=weights / weights.sum())
    else:
        rows = _draw_rows(labels, STREAM_FRAMES // repeats, rng)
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
    """Half of the streams keep the class mix. In the rest some classes dominate, down to a single one."""
    if rng.random() < 0.5:
        return rng.choice(len(labels), count, replace=count > len(labels))
    present = np.unique(labels)
    classes = math.ceil(len(present) ** rng.triangular(-0.15, 1, 1))
    chosen = rng.choice(present, classes, replace=False)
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


def render(stream: StreamPlan, images: Image) -> Image:
    """The stream's [frames, height, width, 3], from `images` of that size."""
    rng = np.random.default_rng(stream.seed)
    frames, pace = [], rng.uniform(0.5, 3.5)
    for scene, (row, recipe) in enumerate(zip(stream.rows, stream.recipes, strict=True)):
        view = to_pixels(images[row])
        if row in stream.rows[:scene]:
            view = _another_view(view, rng)
        other, scene_seed = to_pixels(images[rng.integers(len(images))]), rng.integers(2**32)
        drift = np.cumsum(rng.normal(0, pace / np.sqrt(stream.repeats), (stream.repeats, 5)), axis=0)
        for turn, zoom, right, down, light in drift.tolist():
            pixels = view
            if stream.repeats > 1:
                pixels = np.minimum(reframe(pixels, 3 * turn, 1.08**zoom, right / 40, down / 40) * 1.1**light, 1)
            scene_rng = np.random.default_rng(scene_seed)
            for step in recipe:
                edited = step.edit(pixels, EditParams(step.strength, step.knobs, scene_rng, other))
                pixels = np.clip(edited, 0, 1, dtype=np.float32)
            frames.append(to_image(pixels))
    return np.stack(frames)
