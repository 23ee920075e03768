"""Turns taps into features, and groups frames into scenes: near-duplicates, which count as one observation."""

import math
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.compiler import Array, kernel
from sightcheck.kernels.pictures import BRIGHTNESS, CELLS, FINGERPRINT, ONE_LEVEL, THUMBNAIL
from sightcheck.kernels.vectors import add_scaled, dot, square_distance

SLOTS = 32
"""How many recent scenes are remembered. They form the context of a frame."""

SQUASH = 3.0
"""Features level off at this many standard deviations, so that one wild channel cannot outvote the rest."""

# Multiples of `Standard.scene_step`.
DRIFT_LIMIT, RETURN_LIMIT = 2.0, 0.25

# Columns that place a frame. SCENE numbers scenes from 1, and RANK a scene's frames from 1.
# IDENTICAL_RUN counts the frames in a row, this one included, that were the very same picture.
SLOT, SCENE, RANK, IDENTICAL_RUN = range(4)
PLACE_COLUMNS = 4


class Standard(NamedTuple):
    """What is usual for the taps."""

    centre: Array
    inverse_scale: Array
    early: int
    """How many features come before the embedding, which is the last tap."""
    key_scale: float
    """Gives the early features the same weight in a key as the thumbnail."""
    scene_step: float
    """Keys closer than this square distance rarely come from unrelated images."""


class Scenes(NamedTuple):
    centres: Array
    places: Array
    """The place of each slot's newest frame."""
    recency: Array
    """The slots, from the most recently seen."""
    last_key: Array
    last_fingerprint: Array
    begun: Array
    """How many scenes there have been."""


def no_scenes(standard: Standard) -> Scenes:
    width = CELLS + standard.early
    return Scenes(
        centres=np.zeros((SLOTS, width), np.float32),
        places=np.zeros((SLOTS, PLACE_COLUMNS), np.int64),
        recency=np.arange(SLOTS),
        last_key=np.zeros(width, np.float32),
        last_fingerprint=np.full(1, np.nan),
        begun=np.zeros(1, np.int64),
    )


@kernel
def standardise(taps: Array, standard: Standard, features: Array) -> None:
    """A tap that is not finite takes its usual value."""
    for index in range(len(taps)):
        score = (taps[index] - standard.centre[index]) * standard.inverse_scale[index]
        squashed = score / (np.float32(1) + abs(score) / np.float32(SQUASH))
        features[index] = squashed if abs(score) < np.float32(np.inf) else np.float32(0)


@kernel
def make_key(looks: Array, features: Array, standard: Standard, key: Array) -> None:
    """Fog makes unrelated frames alike in the taps, and a fixed backdrop in the thumbnail. A key holds both."""
    for cell in range(CELLS):
        key[cell] = looks[THUMBNAIL + cell] - looks[BRIGHTNESS]
    key[:CELLS] /= np.float32(math.sqrt(dot(key[:CELLS], key) + 2 * CELLS * ONE_LEVEL**2))
    key[CELLS:] = 0
    add_scaled(key[CELLS:], features, standard.key_scale)


@kernel
def _familiar_slot(key: Array, scenes: Scenes, step: float) -> int:
    """The slot of the scene that the frame continues or returns to, or -1."""
    current = scenes.recency[0]
    follows_on = scenes.places[current, RANK] > 0 and square_distance(key, scenes.last_key) < step
    if follows_on and square_distance(key, scenes.centres[current]) < DRIFT_LIMIT * step:
        return int(current)
    for slot in scenes.recency:
        if scenes.places[slot, RANK] > 0 and square_distance(key, scenes.centres[slot]) < RETURN_LIMIT * step:
            return int(slot)
    return -1


@kernel
def make_recent(slot: int, recency: Array) -> None:
    displaced = slot
    for position in range(SLOTS):
        displaced, recency[position] = recency[position], displaced
        if displaced == slot:
            break


@kernel
def place_frames(taps: Array, looks: Array, standard: Standard, scenes: Scenes, features: Array, places: Array) -> None:
    """Fills `features` and `places`, one row a frame."""
    key = np.empty_like(scenes.last_key)
    for frame in range(len(taps)):
        standardise(taps[frame], standard, features[frame])
        make_key(looks[frame], features[frame], standard, key)
        identical = looks[frame, FINGERPRINT] == scenes.last_fingerprint[0]
        identical_run = scenes.places[scenes.recency[0], IDENTICAL_RUN] + 1 if identical else 1

        slot = _familiar_slot(key, scenes, standard.scene_step)
        if slot < 0:
            slot = scenes.recency[-1]
            scenes.begun[0] += 1
            scenes.places[slot, SCENE], scenes.places[slot, RANK] = scenes.begun[0], 0
        place, centre = scenes.places[slot], scenes.centres[slot]
        place[SLOT], place[IDENTICAL_RUN] = slot, identical_run
        place[RANK] += 1
        share = np.float32(1 / place[RANK])
        for index in range(len(key)):
            centre[index] += share * (key[index] - centre[index])
            scenes.last_key[index] = key[index]
        scenes.last_fingerprint[0] = looks[frame, FINGERPRINT]
        for column in range(PLACE_COLUMNS):
            places[frame, column] = place[column]
        make_recent(slot, scenes.recency)
