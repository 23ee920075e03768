import re

import belt
import cv2
import numpy as np
import pytest
import streets
from fashion import export
from graphs import wrap_file

from sightcheck.api import SightcheckError
from sightcheck.demo import data_files
from sightcheck.export.classification.class_tables import deal_folds
from sightcheck.export.fitting.edits import reframe, to_image, to_pixels
from sightcheck.export.fitting.features import fit_features
from sightcheck.export.fitting.metaset import FOLDS
from sightcheck.export.fitting.near_duplicates import effective_count, running_counts
from sightcheck.export.segmentation.metaset import folds_of
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.oracle.assessment import choose_floor

IMAGES, LABELS = data_files.read_split("calibration")


def filmed(images, frames, shake):
    """Each picture as some frames of a noisy camera that wanders."""
    rng, film = np.random.default_rng(0), []
    for image in images:
        pixels = to_pixels(np.dstack([image] * 3) if image.ndim == 2 else image)
        for turn, right, down in rng.normal(0, shake, (frames, 3)).cumsum(0):
            noisy = reframe(pixels, turn, 1, right / 100, down / 100) + rng.normal(0, 0.005, pixels.shape)
            film.append(to_image(noisy.clip(0, 1).astype(np.float32)))
    return np.array(film)


@pytest.fixture(scope="module")
def scenes_of():
    graph = wrap_file(data_files.MODEL)

    def scenes_of(images, labels):
        frames = [Frame(image if image.ndim == 3 else np.dstack([image] * 3), 0, "") for image in images]
        outputs = Batch(graph.backend(), len(images)).infer(frames).outputs
        return fit_features(
            outputs.taps, outputs.image_stats, labels.astype(int), graph.early_features, sum(graph.tap_widths[:2])
        ).scenes

    return scenes_of


def test_distinct_images_stay_apart_even_before_one_backdrop(scenes_of):
    assert effective_count(scenes_of(IMAGES, LABELS)) > 0.99 * len(IMAGES)
    small = np.tile(np.linspace(60, 200, 28), (len(IMAGES), 28, 1))
    small[:, 10:18, 10:18] = [cv2.resize(image, (8, 8), interpolation=cv2.INTER_AREA) for image in IMAGES]
    daylight = 0.85 + 0.25 * np.sin(np.linspace(0, 2 * np.pi, len(IMAGES)))[:, None, None]
    for light, share in (1, 0.99), (daylight, 0.5):
        pictures = belt.photograph(small, np.random.default_rng(0), light)
        assert effective_count(scenes_of(pictures, np.isin(LABELS, belt.TOPS))) > share * len(IMAGES)


@pytest.mark.parametrize(("shake", "shuffled"), [(0, False), (0, True), (1, False), (1, True)])
def test_the_frames_of_a_clip_share_a_fold(scenes_of, shake, shuffled):
    order = np.random.default_rng(0).permutation(1000) if shuffled else np.arange(1000)
    labels = LABELS[:100].repeat(10)[order]
    scenes = scenes_of(filmed(IMAGES[:100], 10, shake)[order], labels)
    folds = deal_folds(labels, scenes)[order.argsort()].reshape(100, 10)
    assert np.sum(np.ptp(folds, axis=1) == 0) >= (85 if shake and shuffled else 95)
    assert 75 <= effective_count(scenes) <= 100  # two like clips in a row pass for one
    assert np.bincount(folds.ravel(), minlength=FOLDS).min() >= 150


@pytest.mark.parametrize("seed", range(5))
def test_counts_and_a_segmenters_folds_follow_the_scenes(seed):
    rng = np.random.default_rng(seed)
    scenes, kept = rng.geometric(0.1, 200), np.arange(0, 200, 10)
    assert running_counts(scenes) == pytest.approx([effective_count(scenes[:end]) for end in range(1, 201)])
    folds = folds_of(scenes, kept)
    assert len(set(zip(scenes, folds, strict=True))) == len(set(scenes))
    assert set(folds[kept]) == set(range(FOLDS))


@pytest.mark.slow
def test_frames_count_as_their_scenes_in_widths_bounds_and_advice(tmp_path):
    data = data_files.write_class_folders(tmp_path / "data", filmed(IMAGES[:60], 8, 0.5), LABELS[:60].repeat(8))
    measured = export(data, tmp_path / "bundle").measured
    assert measured.images == 480 and 45 <= measured.distinct_images <= 60
    assert choose_floor(measured.model_copy(update={"errors": 0})) == pytest.approx(1 - 3 / measured.distinct_images)
    assert load_bundle(tmp_path / "bundle").tables.reference.images == measured.distinct_images
    assert "near-duplicates" in measured.advice[0]
    with pytest.raises(SightcheckError, match="distinct images cannot prove a tolerance"):
        export(data, tmp_path / "bundle", tolerance=0.02)


@pytest.mark.slow
def test_a_segmenter_is_told_of_its_repeats(tmp_path):
    images, masks = streets.scenes(0, 10)
    streets.write_set(tmp_path / "data", filmed(images, 4, 0), masks.repeat(4, axis=0))
    assert re.search("the 40 show (9|10) scenes", streets.export(tmp_path).measured.advice[0])
    streets.write_set(tmp_path / "still/data", filmed(images[:1], 30, 0), masks[:1].repeat(30, axis=0))
    with pytest.raises(SightcheckError, match=r"too few scenes \(1\)"):
        streets.export(tmp_path / "still")


def test_a_few_kinds_of_part_in_many_poses_are_no_clips(scenes_of):
    rng = np.random.default_rng(0)
    kinds, parts = rng.integers(8, size=600), [to_pixels(np.dstack([image] * 3)) for image in IMAGES[:8]]
    poses = rng.uniform(-1, 1, (600, 3)) * (20, 0.1, 0.1)
    moved = [reframe(parts[kind], turn, 1, *place) for kind, (turn, *place) in zip(kinds, poses, strict=True)]
    assert effective_count(scenes_of(np.array(list(map(to_image, moved))), kinds % 2)) > 200
