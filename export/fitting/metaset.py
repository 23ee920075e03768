"""The meta-set: short streams of calibration images under edits and class mixes, where the truth is known."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sightcheck.export.fitting.edits import FAMILIES, Edit, EditParams, Pixels
from sightcheck.export.graphs.graph import Graph

FOLDS = 5
MAX_KEPT_BYTES = 400e6
"""Of the calibration images that are kept in memory, to be edited."""
FAMILY_NAMES = list(FAMILIES)
GROUPS = len(FAMILIES) // 2
"""Neighbouring families form a group, and are left out of a fit together."""

EDIT_COST = 5000
"""About as many multiplications as editing one pixel takes time for."""


@dataclass(frozen=True)
class EditStep:
    edit: Edit
    strength: float
    knobs: tuple[float, ...]

    def apply(self, pixels: Pixels, rng: np.random.Generator, other: Pixels) -> Pixels:
        edited = self.edit(pixels, EditParams(self.strength, self.knobs, rng, other))
        return np.asarray(np.clip(edited, 0, 1, dtype=np.float32))


@dataclass(frozen=True)
class StreamPlan:
    """One stream of the meta-set. Its task's `render` makes the frames."""

    rows: NDArray[np.intp]
    """[scenes]: the calibration image behind each."""
    repeats: int
    """Frames for each scene. Above 1, the stream is a video."""
    families: tuple[int, ...]
    recipes: list[list[EditStep]]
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
        """The group of the first edit, which is the strongest on average."""
        return self.families[0] // 2 if self.families else None


def cost_of_frame(graph: Graph) -> float:
    """The cost is counted, never timed, so that the same inputs give the same bundle."""
    return (graph.multiplications + EDIT_COST * graph.preprocessing.height * graph.preprocessing.width) / 1e9


def draw_families(rng: np.random.Generator) -> tuple[int, ...]:
    odds = np.array([2 + len(edits) for edits in FAMILIES.values()])
    count = rng.choice(4, p=[0.08, 0.5, 0.32, 0.1])
    return tuple(rng.choice(len(odds), count, replace=False, p=odds / odds.sum()).tolist())


def draw_recipe(families: tuple[int, ...], rng: np.random.Generator) -> list[EditStep]:
    recipe: list[EditStep] = []
    for family in families:
        edits = FAMILIES[FAMILY_NAMES[family]]
        strength = rng.random() ** 0.7 * (0.8 if recipe else 1)
        recipe.append(EditStep(edits[rng.integers(len(edits))], strength, tuple(rng.random(4).tolist())))
    return recipe
