import cv2
import numpy as np
import pytest

from sightcheck.export.detection.specimens import for_boxes
from sightcheck.kernels import boxes as b
from sightcheck.kernels.boxes import Suppression, empty_detections


def head_of(*candidates):
    """Each is left, top, right, bottom and its scores."""
    rows = np.array(candidates, np.float32)
    return np.hstack([(rows[:, :2] + rows[:, 2:4]) / 2, rows[:, 2:4] - rows[:, :2], rows[:, 4:]]).T[None].copy()


def find(form, heads, overlap=0.5, is_scored=None, most=b.MAX_BOXES):
    is_scored = np.ones(heads.shape[1] - 4, bool) if is_scored is None else np.array(is_scored)
    form.find_boxes(heads, Suppression(is_scored, 0.03, overlap), found := empty_detections(heads, most))
    return [None if count < 0 else rows[:count] for rows, count in zip(found.boxes, found.counts, strict=True)]


@pytest.mark.parametrize("overlap", [0.3, 0.7])
def test_the_boxes_are_opencvs(form, overlap):
    heads = for_boxes(2, 3, 70, overlap)[0]
    for head, found in zip(heads, find(form, heads, overlap), strict=True):
        sized, scores = np.vstack([head[:2] - head[2:4] / 2, head[2:4]]).T, head[4:]
        kept = cv2.dnn.NMSBoxesBatched(sized, scores.max(0), scores.argmax(0).astype(np.int32), 0.03, overlap)
        assert 10 < len(kept) < 48
        assert found[:, b.SCORE].tolist() == scores.max(0)[kept].tolist()
        assert found[:, b.CLASS].tolist() == scores.argmax(0)[kept].tolist()
        assert found[:, :2] == pytest.approx(sized[kept, :2], abs=1e-4)


def test_a_box_hears_its_neighbours_and_an_unscored_class_is_only_heard(form):
    heads = head_of(
        (0, 0, 10, 8, 0.5, 0),  # an IoU of 0.8
        (0, 0, 10, 10, 0.9, 0.2),
        (0, 0, 10, 3, 0.1, 0),  # 0.3
        (0, 0, 10, 9, 0.1, 0.4),
        (0, 0, 10, 10, 0.02, 0),
    )
    best, stray = find(form, heads, is_scored=[True, False])[0]
    assert best == pytest.approx([0, 0, 10, 10, 0, 0.9, 0.2, 1.4, 0.9 + 0.8 * 0.5, 0.1, 0.4])
    assert stray[:6] == pytest.approx([0, 0, 10, 3, 0, 0.1])


def test_equal_boxes_keep_their_order_without_suppression_and_the_best_fill_the_room(form):
    heads = head_of(*[(0, 0, 9, 9, 0.5, 0), (0, 0, 9, 9, 0, 0.5)] * 20, (5, 5, 5, 5, 0.6, 0))
    assert find(form, heads, overlap=1.0, most=5)[0][:, b.CLASS].tolist() == [0, 0, 1, 0, 1]


@pytest.mark.parametrize(("row", "value"), [(0, np.inf), (5, np.nan)])
def test_a_head_that_is_not_finite_is_no_empty_scene(form, row, value):
    heads = np.zeros((2, 6, 40), np.float32)
    heads[0, row, 33] = value
    broken, empty = find(form, heads)
    assert (broken, len(empty)) == (None, 0)
