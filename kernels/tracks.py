"""Places crops by their tracks. A track is one scene however its looks change, and whatever comes between its crops."""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.compiler import Array, kernel
from sightcheck.kernels.pictures import FINGERPRINT
from sightcheck.kernels.scenes import (
    IDENTICAL_RUN,
    PLACE_COLUMNS,
    RANK,
    SCENE,
    SLOT,
    Scenes,
    Standard,
    make_recent,
    place_frames,
    standardise,
)

MAX_TRACKS = 4096
FAR = 16.0
"""No key comes near a centre with this in every column, so a crop without a track joins no track's scene."""


class Tracks(NamedTuple):
    """A track's row is its number modulo `MAX_TRACKS`. It outlasts the track's slot in the context."""

    numbers: Array
    places: Array
    fingerprints: Array
    """These two are those of its newest crop."""


def no_tracks() -> Tracks:
    return Tracks(np.zeros(MAX_TRACKS, np.int64), np.zeros((MAX_TRACKS, PLACE_COLUMNS), np.int64), np.zeros(MAX_TRACKS))


@kernel
def _continue_track(number: int, fingerprint: float, tracks: Tracks, scenes: Scenes, placed: Array) -> None:
    row = number % MAX_TRACKS
    place = tracks.places[row]
    if tracks.numbers[row] != number:
        scenes.begun[0] += 1
        tracks.numbers[row], place[SCENE], place[RANK], place[IDENTICAL_RUN] = number, scenes.begun[0], 0, 0
    if scenes.places[place[SLOT], SCENE] != place[SCENE]:
        place[SLOT] = scenes.recency[-1]
        scenes.centres[place[SLOT]] = FAR
    place[RANK] += 1
    place[IDENTICAL_RUN] = place[IDENTICAL_RUN] + 1 if fingerprint == tracks.fingerprints[row] else 1
    tracks.fingerprints[row], scenes.last_fingerprint[0] = fingerprint, np.nan
    for column in range(PLACE_COLUMNS):
        placed[column] = scenes.places[place[SLOT], column] = place[column]
    make_recent(place[SLOT], scenes.recency)


@kernel
def place_crops(
    numbers: Array,
    tracks: Tracks,
    taps: Array,
    looks: Array,
    standard: Standard,
    scenes: Scenes,
    features: Array,
    places: Array,
) -> None:
    """Like `place_frames`, which still places the crops whose number is 0."""
    for crop in range(len(taps)):
        if numbers[crop]:
            standardise(taps[crop], standard, features[crop])
            _continue_track(numbers[crop], looks[crop, FINGERPRINT], tracks, scenes, places[crop])
        else:
            row = slice(crop, crop + 1)
            place_frames(taps[row], looks[row], standard, scenes, features[row], places[row])
