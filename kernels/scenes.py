"""Turns taps into features, and groups frames into scenes: near-duplicates, which count as one observation.

An object that moves or comes closer passes through several scenes. They form a track, which takes one slot.
"""

import math
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import kernel
from sightcheck.kernels.pictures import BRIGHTNESS, CELLS, ONE_LEVEL, THUMBNAIL
from sightcheck.kernels.vectors import add_scaled, dot, square_distance

SLOTS = 32
"""How many recent tracks are remembered, each by its newest scene. They form the context of a frame."""

SQUASH = 3.0
"""Features level off at this many standard deviations, so that one wild channel cannot outvote the rest."""

# Multiples of `FeatureScaler.scene_step`.
DRIFT_LIMIT, RETURN_LIMIT = 2.0, 0.25

MAX_TRACK_SCENES = 16
"""Unrelated frames in a sudden fog look like one track beside the clear ones, until a second takes a slot."""

# Columns of a frame's position. SCENE numbers scenes from 1, and TRACK is that of the track's first scene. The ranks
# number the frames of each from 1.
POSITION_COLUMNS = 5
SLOT, SCENE, RANK, TRACK, TRACK_RANK = range(POSITION_COLUMNS)


class FeatureScaler(NamedTuple):
    """Standardises taps into features. The arrays are [taps]."""

    centre: Array
    inverse_scale: Array
    early: int
    """How many features come before the embedding, which is the last tap."""
    key_scale: float
    """Gives the early features the same weight in a key as the thumbnail."""
    scene_step: float
    """Keys closer than this square distance rarely come from unrelated images."""
    track_step: float = 0.0
    """A track takes no longer step."""


class Scenes(NamedTuple):
    """The recent scenes, one row a slot."""

    centres: Array
    """[SLOTS, key width]: the mean key of each scene's frames."""
    positions: Array
    """[SLOTS, POSITION_COLUMNS]: that of each scene's newest frame."""
    recency: Array
    """The slots, from the most recently seen."""
    last_key: Array
    begun: Array
    """How many scenes there have been."""


def no_scenes(scaler: FeatureScaler) -> Scenes:
    width = CELLS + scaler.early
    return Scenes(
        centres=np.zeros((SLOTS, width), np.float32),
        positions=np.zeros((SLOTS, POSITION_COLUMNS), np.int64),
        recency=np.arange(SLOTS),
        last_key=np.zeros(width, np.float32),
        begun=np.zeros(1, np.int64),
    )


@kernel
def standardise(taps: Array, scaler: FeatureScaler, features: Array) -> None:
    """A tap that is not finite takes its usual value."""
    for index in range(len(taps)):
        score = (taps[index] - scaler.centre[index]) * scaler.inverse_scale[index]
        squashed = score / (np.float32(1) + abs(score) / np.float32(SQUASH))
        features[index] = squashed if abs(score) < np.float32(np.inf) else np.float32(0)


@kernel
def make_key(image_stats: Array, features: Array, scaler: FeatureScaler, key: Array) -> None:
    """Fog makes unrelated frames alike in the taps, and a fixed backdrop in the thumbnail. A key holds both."""
    for cell in range(CELLS):
        key[cell] = image_stats[THUMBNAIL + cell] - image_stats[BRIGHTNESS]
    length = np.float32(math.sqrt(dot(key[:CELLS], key) + 2 * CELLS * ONE_LEVEL**2))
    for cell in range(CELLS):
        key[cell] /= length
    key[CELLS:] = 0
    add_scaled(key[CELLS:], features, scaler.key_scale)


@kernel
def begin_track(position: Array, scenes: Scenes) -> None:
    scenes.begun[0] += 1
    position[SCENE] = position[TRACK] = scenes.begun[0]
    position[RANK] = position[TRACK_RANK] = 0


@kernel
def _find_slot(key: Array, scenes: Scenes, scaler: FeatureScaler) -> int:
    """That of the scene that the frame continues, returns to, or now begins.

    A new scene goes on with the track if no other slot's scene is as near. Of unrelated frames only one in `SLOTS`
    passes that test, however alike they all are.
    """
    current, step = scenes.recency[0], scaler.scene_step
    position = scenes.positions[current]
    own = square_distance(key, scenes.last_key) if position[RANK] else np.inf
    if own < step and square_distance(key, scenes.centres[current]) < DRIFT_LIMIT * step:
        return int(current)
    nearest_other = scaler.track_step
    for slot in scenes.recency:
        if scenes.positions[slot, RANK] > 0:
            distance = square_distance(key, scenes.centres[slot])
            if distance < RETURN_LIMIT * step:
                return int(slot)
            if slot == current:
                own = min(own, distance) if distance < DRIFT_LIMIT * scaler.track_step else np.inf
            else:
                nearest_other = min(nearest_other, distance)
    if own < nearest_other and scenes.begun[0] - position[TRACK] < MAX_TRACK_SCENES - 1:
        scenes.begun[0] += 1
        position[SCENE], position[RANK] = scenes.begun[0], 0
        return int(current)
    begin_track(scenes.positions[scenes.recency[-1]], scenes)
    return int(scenes.recency[-1])


@kernel
def make_recent(slot: int, recency: Array) -> None:
    displaced = slot
    for position in range(SLOTS):
        displaced, recency[position] = recency[position], displaced
        if displaced == slot:
            break


@kernel
def assign_scenes(
    taps: Array, image_stats: Array, scaler: FeatureScaler, scenes: Scenes, features: Array, positions: Array
) -> None:
    """Fills `features` [frames, taps] and `positions` [frames, POSITION_COLUMNS]."""
    key = np.empty_like(scenes.last_key)
    for frame in range(len(taps)):
        standardise(taps[frame], scaler, features[frame])
        make_key(image_stats[frame], features[frame], scaler, key)

        slot = _find_slot(key, scenes, scaler)
        position, centre = scenes.positions[slot], scenes.centres[slot]
        position[SLOT] = slot
        position[RANK] += 1
        position[TRACK_RANK] += 1
        share = np.float32(1 / position[RANK])
        for index in range(len(key)):
            centre[index] += share * (key[index] - centre[index])
            scenes.last_key[index] = key[index]
        for column in range(POSITION_COLUMNS):
            positions[frame, column] = position[column]
        make_recent(slot, scenes.recency)
