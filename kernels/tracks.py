"""Assigns crops to scenes by their tracks. A track is one scene, however it changes and whatever comes between."""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import borrowing_kernel, kernel
from sightcheck.kernels.scenes import (
    POSITION_COLUMNS,
    RANK,
    SCENE,
    SLOT,
    TRACK_RANK,
    FeatureScaler,
    Scenes,
    assign_scenes,
    begin_track,
    make_recent,
    standardise,
)

MAX_TRACKS = 4096
FAR = 16.0
"""No key comes near a centre with this in every column, so a crop without a track joins no track's scene."""


class Tracks(NamedTuple):
    """A track's row is its number modulo `MAX_TRACKS`. It outlasts the track's slot in the context."""

    numbers: Array
    positions: Array
    """[MAX_TRACKS, POSITION_COLUMNS]: that of each track's newest crop."""


def no_tracks() -> Tracks:
    return Tracks(np.zeros(MAX_TRACKS, np.int64), np.zeros((MAX_TRACKS, POSITION_COLUMNS), np.int64))


@kernel
def _continue_track(number: int, tracks: Tracks, scenes: Scenes, assigned: Array) -> None:
    row = number % MAX_TRACKS
    position = tracks.positions[row]
    if tracks.numbers[row] != number:
        tracks.numbers[row] = number
        begin_track(position, scenes)
    if scenes.positions[position[SLOT], SCENE] != position[SCENE]:
        position[SLOT] = scenes.recency[-1]
        scenes.centres[position[SLOT]] = FAR
    position[RANK] += 1
    position[TRACK_RANK] += 1
    for column in range(POSITION_COLUMNS):
        assigned[column] = scenes.positions[position[SLOT], column] = position[column]
    make_recent(position[SLOT], scenes.recency)


@borrowing_kernel
def assign_tracks(
    numbers: Array,
    tracks: Tracks,
    taps: Array,
    image_stats: Array,
    scaler: FeatureScaler,
    scenes: Scenes,
    features: Array,
    positions: Array,
) -> None:
    """Like `assign_scenes`, which still assigns the crops whose number is 0."""
    for crop in range(len(taps)):
        if numbers[crop]:
            standardise(taps[crop], scaler, features[crop])
            _continue_track(numbers[crop], tracks, scenes, positions[crop])
        else:
            row = slice(crop, crop + 1)
            assign_scenes(taps[row], image_stats[row], scaler, scenes, features[row], positions[row])
