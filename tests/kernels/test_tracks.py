import numpy as np
import pytest

from sightcheck.kernels.pictures import FINGERPRINT, IMAGE_STAT_COLUMNS
from sightcheck.kernels.scenes import (
    POSITION_COLUMNS,
    RANK,
    SCENE,
    SLOT,
    SLOTS,
    FeatureScaler,
    no_scenes,
)
from sightcheck.kernels.tracks import MAX_TRACKS, assign_tracks, no_tracks
from sightcheck.runtime.monitor.crops import LOST_AFTER_FRAMES, TrackNumbers

TAPS = 24
STANDARD = FeatureScaler(np.zeros(TAPS, np.float32), np.ones(TAPS, np.float32), 16, 0.25, 0.3)


def assign(ids, pictures, frames=None):
    """Pictures are numbers: equal ones are identical, and others unrelated."""
    numbering, scenes = TrackNumbers(), no_scenes(STANDARD)
    numbers = np.array([numbering.number(*pair) for pair in zip(ids, frames or [0] * len(ids), strict=True)])
    values = np.random.default_rng(0).normal(size=(max(pictures) + 1, TAPS + IMAGE_STAT_COLUMNS))[pictures]
    taps, image_stats = values[:, :TAPS].astype(np.float32), values[:, TAPS:].copy()
    image_stats[:, FINGERPRINT] = pictures
    positions = np.zeros((len(ids), POSITION_COLUMNS), np.int64)
    assign_tracks(numbers, no_tracks(), taps, image_stats, STANDARD, scenes, np.empty_like(taps), positions)
    return positions, scenes


@pytest.mark.parametrize("tracks", [3, SLOTS + 1, 500])
def test_a_track_is_one_scene_in_one_slot_however_tracks_interleave(tracks):
    ids = np.random.default_rng(tracks).integers(tracks, size=3000).tolist()
    positions, scenes = assign(ids, list(range(len(ids))))
    assert len(set(zip(ids, positions[:, SCENE], strict=True))) == len(set(ids)) == len(set(positions[:, SCENE]))
    assert positions[:, RANK].tolist() == [ids[: index + 1].count(track) for index, track in enumerate(ids)]
    latest = list(dict.fromkeys(positions[::-1, SCENE]))[:SLOTS]
    assert scenes.positions[scenes.recency[: len(latest)], SCENE].tolist() == latest
    assert (scenes.positions[positions[-1, SLOT]] == positions[-1]).all()


def test_crops_without_a_track_go_by_their_looks_and_join_no_track():
    positions, _ = assign([None, "a", None, "b", None, "a"], [0, 0, 0, 0, 1, 1])
    assert positions[:, SCENE].tolist() == [1, 2, 1, 3, 4, 2]


def test_an_id_that_returns_after_long_is_a_new_track():
    frames = [0, LOST_AFTER_FRAMES, 2 * LOST_AFTER_FRAMES + 1]
    assert assign([7, 7, 7], [0, 1, 2], frames)[0][:, SCENE].tolist() == [1, 1, 2]


def test_a_lasting_track_outlives_any_number_of_brief_ones():
    ids = [track for brief in range(2 * MAX_TRACKS) for track in ("lasting", brief)]
    positions, _ = assign(ids, [0] * len(ids))
    assert set(positions[::2, SCENE]) == {1}
    assert len(set(positions[1::2, SCENE])) == 2 * MAX_TRACKS
