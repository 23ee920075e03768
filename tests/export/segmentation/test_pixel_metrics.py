import numpy as np
import pytest
from calibration import figures, measure_calibration
from sklearn.metrics import accuracy_score, jaccard_score

from sightcheck.export.evaluation.calibration_metrics import reliability_bins
from sightcheck.export.segmentation.pixel_metrics import PixelCalibrationSums, PixelConfusion, sample_pixels


def test_miou_skips_ignored_pixels_and_classes_that_never_occur():
    rng, confusion = np.random.default_rng(0), PixelConfusion(150)
    masks = rng.choice([0, 1, 149, 255], (4, 9, 13)).astype(np.uint8)
    predicted = np.where((rng.random(masks.shape) < 0.7) & (masks < 255), masks, rng.choice([0, 7], masks.shape))
    assert (confusion.accuracy, confusion.miou) == (None, None)
    for answer, mask in zip(predicted.astype(np.uint8), masks, strict=True):
        confusion.add(answer, mask)

    truth, answers = masks[masks < 255], predicted[masks < 255]
    assert list(confusion.iou) == [0, 1, 7, 149]
    assert confusion.miou == pytest.approx(jaccard_score(truth, answers, average="macro"))
    assert confusion.accuracy == pytest.approx(accuracy_score(truth, answers))


def test_only_wanted_pixels_are_sampled_and_each_once():
    rng = np.random.default_rng(0)
    wanted = rng.random((300, 200)) < 0.5
    places = sample_pixels(wanted, rng)
    assert len(set(places)) == 20_000 and wanted.flat[places].all()
    assert sample_pixels(wanted[:2], rng).tolist() == np.flatnonzero(wanted[:2]).tolist()


@pytest.mark.parametrize("classes", [2, 19, 150])
def test_calibration_in_parts_follows_its_definitions(classes):
    rng, sums = np.random.default_rng(classes), PixelCalibrationSums(classes)
    probabilities = rng.dirichlet(np.full(classes, 0.1), 900).astype(np.float32)
    probabilities[:50] = np.eye(classes)[0]
    labels = np.where(rng.random(900) < 0.6, probabilities.argmax(1), 1).astype(np.uint8)
    assert sums.result() is None
    for rows in np.split(np.arange(900), [0, 400]):
        sums.add(probabilities[rows], labels[rows])

    by_class = [reliability_bins(probabilities[:, label], labels == label).ece for label in range(classes)]
    assert sums.result().classwise_ece == pytest.approx(np.mean(by_class))
    assert figures(sums.result()) == pytest.approx(measure_calibration(probabilities, labels))
