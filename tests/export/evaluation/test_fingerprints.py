import cv2
import numpy as np
import pytest

from sightcheck.demo import data_files
from sightcheck.export.evaluation.fingerprints import count_copies, take_fingerprints
from sightcheck.kernels.pictures import IMAGE_STAT_COLUMNS, measure_pictures, whole_areas

CALIBRATION, STREAM = (data_files.read_split(name)[0] for name in ("calibration", "stream"))


def fingerprints(grey_images):
    image_stats = np.zeros((len(grey_images), IMAGE_STAT_COLUMNS))
    measure_pictures(np.repeat(grey_images, 3, axis=2), whole_areas(*grey_images.shape), image_stats)
    return take_fingerprints(image_stats)


def test_copies_are_found_among_distinct_images_of_the_same_clothes():
    assert count_copies(fingerprints(STREAM), fingerprints(CALIBRATION)) == 0
    assert count_copies(fingerprints(np.concatenate([STREAM, CALIBRATION[7:8]])), fingerprints(CALIBRATION)) == 1


@pytest.mark.parametrize(("quality", "share"), [(95, 0.95), (75, 0.8)])
def test_most_copies_survive_a_jpeg(quality, share):
    files = [cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1] for image in CALIBRATION[:200]]
    resaved = np.stack([cv2.imdecode(file, cv2.IMREAD_GRAYSCALE) for file in files])
    assert count_copies(fingerprints(resaved), fingerprints(CALIBRATION)) >= share * 200


def test_a_fixed_cameras_other_frames_are_no_copies():
    rng = np.random.default_rng(0)
    frames = cv2.resize(STREAM[0], (96, 96)) + rng.normal(0, 2, (600, 96, 96))
    for frame, (top, left) in zip(frames, rng.integers(30, 60, (600, 2)), strict=True):
        frame[top : top + 12, left : left + 12] = rng.integers(256)
    frames = frames.clip(0, 255).astype(np.uint8)
    assert count_copies(fingerprints(frames[300:]), fingerprints(frames[:300])) == 0
    assert count_copies(fingerprints(frames[290:]), fingerprints(frames[:300])) == 10
