import numpy as np
import pytest

from sightcheck.kernels import scenes
from sightcheck.kernels.pictures import BRIGHTNESS, CELLS, FINGERPRINT, IMAGE_STAT_COLUMNS, THUMBNAIL
from sightcheck.kernels.scenes import (
    MAX_TRACK_SCENES,
    POSITION_COLUMNS,
    RANK,
    SCENE,
    SLOT,
    SLOTS,
    SQUASH,
    TRACK,
    TRACK_RANK,
    FeatureScaler,
)

EARLY, TAPS = 24, 30
# Keys of unrelated frames lie a square distance of about 3 apart.
STANDARD = FeatureScaler(np.zeros(TAPS, np.float32), np.ones(TAPS, np.float32), EARLY, EARLY**-0.5, 0.3)
TRACKING = STANDARD._replace(track_step=0.9)


def unrelated(count):
    """A frame here is its taps, then its thumbnail, in standard deviations."""
    return np.random.default_rng(0).normal(size=(count, TAPS + CELLS))


def with_noise(frames):
    return frames + np.random.default_rng(1).normal(0, 0.02, frames.shape)


def assign(frames, batch=1000, scaler=STANDARD):
    taps, thumbnails = frames[:, :TAPS].astype(np.float32), 0.5 + 0.1 * frames[:, TAPS:]
    image_stats = np.zeros((len(frames), IMAGE_STAT_COLUMNS))
    image_stats[:, THUMBNAIL:], image_stats[:, BRIGHTNESS] = thumbnails, thumbnails.mean(1)
    image_stats[:, FINGERPRINT] = thumbnails[:, 0]
    memory = scenes.no_scenes(scaler)
    features, positions = np.full_like(taps, np.nan), np.zeros((len(frames), POSITION_COLUMNS), np.int64)
    for first in range(0, len(frames), batch):
        part = slice(first, first + batch)
        scenes.assign_scenes(taps[part], image_stats[part], scaler, memory, features[part], positions[part])
    return features, positions


def column(frames, which):
    return assign(frames)[1][:, which].tolist()


def test_near_repeats_share_a_scene_and_a_cut_starts_the_next():
    frames = with_noise(unrelated(3)[[0, 0, 0, 1, 2, 2]])
    assert column(frames, SCENE) == [1, 1, 1, 2, 3, 3]
    assert column(frames, RANK) == [1, 2, 3, 1, 1, 2]


@pytest.mark.parametrize("common", [slice(TAPS), slice(TAPS, None)], ids=["taps", "thumbnail"])
def test_frames_alike_in_only_one_way_are_different_scenes(common):
    frames = unrelated(5)
    frames[:, common] = frames[0, common]
    assert column(frames, SCENE) == [1, 2, 3, 4, 5]


def test_a_return_resumes_its_scene_and_slot():
    _, positions = assign(with_noise(unrelated(4)[[0, 0, 1, 2, 0, 1, 3]]))
    assert positions[:, SCENE].tolist() == [1, 1, 2, 3, 1, 2, 4]
    assert positions[:, RANK].tolist() == [1, 2, 1, 1, 3, 2, 1]
    assert positions[[4, 5], SLOT].tolist() == positions[[0, 2], SLOT].tolist()


def test_slow_drift_is_cut_into_a_few_long_scenes():
    angles = np.linspace(0, np.pi, 400)
    numbers = column(np.column_stack([np.cos(angles), np.sin(angles)]) @ unrelated(2), SCENE)
    assert numbers == sorted(numbers)
    assert 2 <= numbers[-1] <= 6


def test_a_picture_that_returns_rejoins_its_scene():
    frames = unrelated(2)[[0, 0, 0, 0, 0, 1, 1, 0]]
    frames[3:5] += 1e-6
    assert column(frames, SCENE) == [1, 1, 1, 1, 1, 2, 2, 1]


def test_a_blank_first_frame_starts_a_scene():
    _, positions = assign(np.zeros((2, TAPS + CELLS)))
    assert positions[:, [SCENE, RANK]].tolist() == [[1, 1], [1, 2]]


def test_with_more_scenes_than_slots_the_one_unseen_longest_is_forgotten():
    _, positions = assign(unrelated(SLOTS + 1)[[*range(SLOTS), 0, SLOTS, 0, 1]])
    assert sorted(positions[:SLOTS, SLOT]) == list(range(SLOTS))
    assert positions[SLOTS:, SCENE].tolist() == [1, SLOTS + 1, 1, SLOTS + 2]
    assert positions[SLOTS:, RANK].tolist() == [2, 1, 3, 1]
    assert positions[SLOTS:, SLOT].tolist() == positions[[0, 1, 0, 2], SLOT].tolist()


def jittery(frames):
    """Steps too long for a scene, and short enough for a track."""
    return frames + np.random.default_rng(1).normal(0, 0.42, frames.shape)


def test_an_object_that_changes_keeps_its_track_and_slot_through_its_scenes():
    frames = jittery(unrelated(6).repeat(10, axis=0))
    _, positions = assign(frames, scaler=TRACKING)
    assert positions[-1, SCENE] > 40
    for own in np.split(positions, 6):
        assert (own[:, TRACK] == own[0, SCENE]).all() and (own[:, SLOT] == own[0, SLOT]).all()
        assert own[:, TRACK_RANK].tolist() == list(range(1, 11))
    assert len(set(positions[:, SLOT])) == 6
    np.testing.assert_equal(assign(frames, 7, TRACKING)[1], positions)
    untracked = assign(frames)[1]
    assert (untracked[:, [TRACK, TRACK_RANK]] == untracked[:, [SCENE, RANK]]).all()


def test_unrelated_frames_that_a_fog_makes_alike_soon_stop_passing_for_a_track():
    frames = np.vstack([unrelated(40)[1:], jittery(unrelated(1).repeat(400, axis=0))])
    _, positions = assign(frames, scaler=TRACKING)
    assert len(set(positions[positions[:, TRACK] == 40, SCENE])) == MAX_TRACK_SCENES
    assert len(set(positions[-300:, TRACK])) > 0.85 * len(set(positions[-300:, SCENE])) > 200


def test_features_are_squashed_standard_scores():
    random, frames = np.random.default_rng(2), unrelated(20)
    frames[0, :2] = 1e30, -1e30
    centre, inverse_scale = random.uniform(0.5, 2, (2, TAPS)).astype(np.float32)
    features, _ = assign(frames, scaler=STANDARD._replace(centre=centre, inverse_scale=inverse_scale))
    scores = (frames[:, :TAPS] - centre) * inverse_scale
    np.testing.assert_allclose(features, SQUASH * scores / (SQUASH + abs(scores)), atol=1e-5)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_taps_that_are_not_finite_count_as_usual_and_spoil_no_scene(value):
    frames = with_noise(unrelated(2)[[0, 0, 0, 1, 0]])
    frames[1, abs(frames[1, :EARLY]).argmin()] = frames[3, :TAPS] = value
    features, positions = assign(frames)
    np.testing.assert_array_equal(features == 0, ~np.isfinite(frames[:, :TAPS]))
    assert positions[:, SCENE].tolist() == [1, 1, 1, 2, 1]


@pytest.mark.parametrize("batch", [1, 7])
def test_batching_changes_nothing(batch):
    frames = with_noise(unrelated(50)[np.random.default_rng(3).integers(50, size=100)]).repeat(2, axis=0)
    np.testing.assert_equal(assign(frames, batch), assign(frames))
