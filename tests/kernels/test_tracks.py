import numpy as np
import pytest

from sightcheck.kernels.pictures import FINGERPRINT, LOOK_COLUMNS
from sightcheck.kernels.scenes import IDENTICAL_RUN, PLACE_COLUMNS, RANK, SCENE, SLOT, SLOTS, Standard, no_scenes
from sightcheck.kernels.tracks import MAX_TRACKS, no_tracks, place_crops
from sightcheck.runtime.loop.tracks import LOST_AFTER_FRAMES, TrackNumbers

TAPS = 24
STANDARD = Standard(np.zeros(TAPS, np.float32), np.ones(TAPS, np.float32), 16, 0.25, 0.3)


def place(ids, pictures, frames=None):
    """Pictures are numbers: equal ones are identical, and others unrelated."""
    numbering, scenes = TrackNumbers(), no_scenes(STANDARD)
    numbers = np.array([numbering.number(*pair) for pair in zip(ids, frames or [0] * len(ids), strict=True)])
    values = np.random.default_rng(0).normal(size=(max(pictures) + 1, TAPS + LOOK_COLUMNS))[pictures]
    taps, looks = values[:, :TAPS].astype(np.float32), values[:, TAPS:].copy()
    looks[:, FINGERPRINT] = pictures
    places = np.zeros((len(ids), PLACE_COLUMNS), np.int64)
    place_crops(numbers, no_tracks(), taps, looks, STANDARD, scenes, np.empty_like(taps), places)
    return places, scenes


@pytest.mark.parametrize("tracks", [3, SLOTS + 1, 500])
def test_a_track_is_one_scene_in_one_slot_however_tracks_interleave(tracks):
    ids = np.random.default_rng(tracks).integers(tracks, size=3000).tolist()
    places, scenes = place(ids, list(range(len(ids))))
    assert len(set(zip(ids, places[:, SCENE], strict=True))) == len(set(ids)) == len(set(places[:, SCENE]))
    assert places[:, RANK].tolist() == [ids[: index + 1].count(track) for index, track in enumerate(ids)]
    latest = list(dict.fromkeys(places[::-1, SCENE]))[:SLOTS]
    assert scenes.places[scenes.recency[: len(latest)], SCENE].tolist() == latest
    assert (scenes.places[places[-1, SLOT]] == places[-1]).all()


def test_crops_without_a_track_go_by_their_looks_and_join_no_track():
    places, _ = place([None, "a", None, "b", None, "a"], [0, 0, 0, 0, 1, 1])
    assert places[:, SCENE].tolist() == [1, 2, 1, 3, 4, 2]


def test_each_track_counts_its_own_identical_crops():
    assert place(["a", "b"] * 3, [0, 1, 0, 2, 0, 2])[0][:, IDENTICAL_RUN].tolist() == [1, 1, 2, 1, 3, 2]


def test_an_id_that_returns_after_long_is_a_new_track():
    frames = [0, LOST_AFTER_FRAMES, 2 * LOST_AFTER_FRAMES + 1]
    assert place([7, 7, 7], [0, 1, 2], frames)[0][:, SCENE].tolist() == [1, 1, 2]


def test_a_lasting_track_outlives_any_number_of_brief_ones():
    ids = [track for brief in range(2 * MAX_TRACKS) for track in ("lasting", brief)]
    places, _ = place(ids, [0] * len(ids))
    assert set(places[::2, SCENE]) == {1}
    assert len(set(places[1::2, SCENE])) == 2 * MAX_TRACKS
