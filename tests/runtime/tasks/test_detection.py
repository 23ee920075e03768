import numpy as np
import pytest

from sightcheck import api
from sightcheck.demo import scenes
from sightcheck.export.detection.box_metrics import mark_boxes

STILLS = list(scenes.stills(100, seed=1))


def watch(monitor, shown, edit=lambda image: image):
    """The results, and their true counts."""
    results = [monitor.observe(edit(scene.image)) for scene in shown]
    found = [np.c_[each.boxes.corners, each.boxes.class_indices, each.boxes.confidence] for each in results]
    labels = [np.c_[scene.boxes, scene.classes, np.zeros(len(scene.boxes))] for scene in shown]
    return results, mark_boxes(found, labels, len(scenes.CLASSES)).counts(0)


def test_clean_frames_have_their_true_figures_within_the_intervals(detector_bundle):
    _, truth = watch(monitor := api.Monitor(detector_bundle), STILLS)
    report = monitor.report()
    figures = report.accuracy, report.detection.precision, report.detection.recall
    for figure, true in zip(figures, (truth.f1, truth.precision, truth.recall), strict=True):
        assert figure.low < true < figure.high
    assert truth.f1 == pytest.approx(report.accuracy.baseline, abs=0.06)
    assert (report.detection.boxes, report.shift.status, report.accuracy.alarm) == (truth.found, "stable", False)
