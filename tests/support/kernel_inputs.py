"""Arguments for the kernels, with the types that the runtime gives them."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from sightcheck.kernels.invariants import NO_CLASS, InvariantLimits, Samples, Tree
from sightcheck.kernels.moments import Slide
from sightcheck.kernels.pictures import BRIGHTNESS, IMAGE_STAT_COLUMNS, SHARPNESS
from sightcheck.kernels.scenes import POSITION_COLUMNS, RANK, SCENE, SLOT, SLOTS, TRACK, TRACK_RANK

NO_LIMITS = InvariantLimits(0.0, 1.0, 0.0, math.inf)
SILENT_TREE = Tree(np.array([-2]), np.array([-2.0]), np.array([[-1, -1]]), np.array([NO_CLASS]))


def sound_samples(frames: int, taps: int = 1, classes: int = 4) -> Samples:
    """Frames of class 0 that break nothing."""
    image_stats = np.zeros((frames, IMAGE_STAT_COLUMNS))
    image_stats[:, BRIGHTNESS], image_stats[:, SHARPNESS] = 0.5, 0.2
    return Samples(
        prediction=np.zeros(frames, np.int64),
        probability=np.full(frames, 0.9),
        taps=np.zeros((frames, taps), np.float32),
        image_stats=image_stats,
        frozen=np.zeros(frames, bool),
        allowed=np.ones((frames, classes), bool),
    )


def positions_of(scenes: Iterable[int]) -> np.ndarray:
    """The positions of frames in the given scenes, which are numbered from 1. Three scenes form a track."""
    ranks, track_ranks, positions = Counter(), Counter(), []
    for scene in scenes:
        ranks[scene] += 1
        track_ranks[track := scene - (scene - 1) % 3] += 1
        position = np.ones(POSITION_COLUMNS, np.int64)
        position[[SLOT, SCENE, RANK]] = scene % SLOTS, scene, ranks[scene]
        position[[TRACK, TRACK_RANK]] = track, track_ranks[track]
        positions.append(position)
    return np.array(positions)


def random_scenes(random: np.random.Generator, frames: int) -> list[int]:
    """Each frame continues its scene, starts the next one, or returns to a recent one."""
    scenes, newest = [1], 1
    for move in random.choice(["continue", "cut", "return"], frames - 1, p=[0.5, 0.35, 0.15]):
        if move == "cut":
            newest += 1
            scenes.append(newest)
        else:
            scenes.append(scenes[-1] if move == "continue" else max(1, newest - int(random.integers(8))))
    return scenes


def random_slides(random: np.random.Generator, length: int, steps: int) -> Iterator[tuple[Slide, int]]:
    """The moves of a window of at most `length` frames, each with its new stop.

    Batches are empty, short or longer than the ring, and now and then some or all of the frames expire.
    """
    start = stop = 0
    for _ in range(steps):
        new_stop = stop + int(random.choice([0, 1, 2, length // 2, length, length + 1, 2 * length + 3]))
        kept = int(random.choice([length, random.integers(length + 1), 0], p=[0.65, 0.2, 0.15]))
        new_start = max(start, new_stop - kept)
        yield Slide(start, stop, new_start), new_stop
        start, stop = new_start, new_stop
