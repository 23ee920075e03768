"""The meta-set: short streams of calibration images under edits and class mixes, where the truth is known."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sightcheck.export.fitting.edits import FAMILIES, Edit, Pixels, Setting, reframe, to_image, to_pixels
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.scenes import SLOTS
from sightcheck.runtime.frames.images import Image

STREAM_FRAMES = SLOTS
FAMILY_NAMES = list(FAMILIES)
GROUPS = len(FAMILIES) // 2
"""Neighbouring families form a group, and are left out of a fit together."""

LIVE_STREAMS = 0.7
"""The share of streams that follow a stated class mix. The others keep its rare classes learnable."""
FRAMES_AT_UNIT_COST, MAX_FRAMES = 19_000, 64_000
EDIT_COST = 5000
"""About as many multiplications as editing one pixel takes time for."""


@dataclass(frozen=True)
class Step:
    edit: Edit
    strength: float
    knobs: tuple[float, ...]


@dataclass(frozen=True)
class StreamPlan:
    """`render` makes its frames."""

    rows: NDArray[np.intp]
    """The calibration image behind each scene."""
    repeats: int
    """Frames for each scene. Above 1, the stream is a video."""
    families: tuple[int, ...]
    recipes: list[list[Step]]
    """The edits of each scene."""
    seed: int

    @property
    def frames(self) -> int:
        return len(self.rows) * self.repeats

    @property
    def groups(self) -> int:
        """One bit for each group that its edits come from."""
        return sum({1 << family // 2 for family in self.families})

    @property
    def main_group(self) -> int | None:
        """That of the first edit, which is the strongest on average."""
        return self.families[0] // 2 if self.families else None


def cost_of_frame(multiplications: int, pixels: int) -> float:
    """Counted, never timed, so that the same inputs give the same bundle."""
    return (multiplications + EDIT_COST * pixels) / 1e9


def plan_streams(
    labels: NDArray[np.intp], multiplications: int, pixels: int, effort: float, weights: Array | None = None
) -> list[StreamPlan]:
    """Fewer for a costly model. `weights` say how often each image would occur in the live class mix."""
    frames = effort * min(MAX_FRAMES, FRAMES_AT_UNIT_COST / cost_of_frame(multiplications, pixels) ** (1 / 3))
    return [plan_stream(labels, seed, weights) for seed in range(max(100, round(frames / STREAM_FRAMES)))]


def plan_stream(labels: NDArray[np.intp], seed: int, weights: Array | None = None) -> StreamPlan:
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
        recipes = [[Step(s.edit, min(1.0, s.strength * gain), s.knobs) for s in recipe] for gain in gains.tolist()]
    return StreamPlan(rows, repeats, families, recipes, int(rng.integers(2**32)))


def _draw_rows(labels: NDArray[np.intp], count: int, rng: np.random.Generator) -> NDArray[np.intp]:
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


def draw_families(rng: np.random.Generator) -> tuple[int, ...]:
    odds = np.array([2 + len(edits) for edits in FAMILIES.values()])
    count = rng.choice(4, p=[0.08, 0.5, 0.32, 0.1])
    return tuple(rng.choice(len(odds), count, replace=False, p=odds / odds.sum()).tolist())


def draw_recipe(families: tuple[int, ...], rng: np.random.Generator) -> list[Step]:
    recipe: list[Step] = []
    for family in families:
        edits = FAMILIES[FAMILY_NAMES[family]]
        strength = rng.random() ** 0.7 * (0.8 if recipe else 1)
        recipe.append(Step(edits[rng.integers(len(edits))], strength, tuple(rng.random(4).tolist())))
    return recipe


def _another_view(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    turn, zoom, right, down, light = rng.uniform(-1, 1, 5).tolist()
    return np.asarray(np.minimum(reframe(pixels, 12 * turn, 1.3**zoom, right / 7, down / 7) * 1.3**light, 1))


def render(stream: StreamPlan, images: Image) -> Image:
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
                edited = step.edit(pixels, Setting(step.strength, step.knobs, scene_rng, other))
                pixels = np.clip(edited, 0, 1, dtype=np.float32)
            frames.append(to_image(pixels))
    return np.stack(frames)
