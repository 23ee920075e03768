import cv2
import numpy as np
import pytest
from fashion import export, stream_split, watch

from sightcheck import api
from sightcheck.demo import data_files
from sightcheck.export.fitting.edits import reframe, to_image, to_pixels

IMAGES, LABELS = stream_split(600)
FRAMES = 15


def filmed(images):
    """Each object in a box that jitters by more than one scene allows."""
    moves = np.random.default_rng(0).normal(0, (3, 0.03, 0.03, 0.03), (len(images) * FRAMES, 4))
    pairs = zip(map(to_pixels, images.repeat(FRAMES, axis=0)), moves, strict=True)
    return np.array([to_image(reframe(pixels, turn, 1 + zoom, *place)) for pixels, (turn, zoom, *place) in pairs])


def report_on(bundle, images, labels):
    monitor = api.Monitor(bundle, window=len(images))
    return watch(monitor, images, labels), monitor.report()


def test_a_video_reads_as_its_frames_do_shuffled(bundle):
    film, labels = filmed(IMAGES[:80]), LABELS[:80].repeat(FRAMES)
    order = np.random.default_rng(0).permutation(len(film))
    (truth, ordered), (_, shuffled) = report_on(bundle, film, labels), report_on(bundle, film[order], labels[order])
    assert ordered.accuracy.estimate == pytest.approx(shuffled.accuracy.estimate, abs=0.02)
    assert ordered.accuracy.low < truth < ordered.accuracy.high


@pytest.mark.slow
def test_a_bundle_knows_its_own_calibration_clips(tmp_path):
    film, labels = filmed(IMAGES[:60]), LABELS[:60].repeat(FRAMES)
    export(data_files.write_class_folders(tmp_path / "data", film, labels), tmp_path / "bundle", effort=0.1)
    monitor, causes = api.Monitor(tmp_path / "bundle", window=150), set()
    for clip in np.split(film, 60):
        watch(monitor, clip, labels[:FRAMES])
        causes.add(monitor.report().shift.cause)
    assert causes <= {None, "class mix"}


def test_unknown_classes_widen_the_interval_downwards(bundle):
    """Halves of two garments are of no class, yet their textures are the usual ones."""
    images, labels = IMAGES[:300].copy(), LABELS[:300].astype(int)
    images[::3, :14], labels[::3] = [cv2.flip(image, 0)[:14] for image in IMAGES[300:400]], -1
    truth, report = report_on(bundle, images, labels)
    accuracy = report.accuracy
    assert accuracy.low < truth < accuracy.estimate - (accuracy.high - accuracy.estimate)
