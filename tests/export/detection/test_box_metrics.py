import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from sightcheck.export.detection.box_metrics import BoxCounts, mark_boxes
from sightcheck.runtime.common.box_matching import match_boxes

CLASSES = 4


def random_images(rng, count):
    """On a coarse grid, so that scores and overlaps tie. The last class has no objects."""
    for image in range(count):
        objects, boxes = rng.integers(8), 400 if image == 0 else rng.integers(12)
        corner = rng.integers(0, 6, (objects, 2))
        corners = np.hstack([corner, corner + rng.integers(2, 7, (objects, 2))])
        labelled = np.column_stack([corners, rng.integers(CLASSES - 1, size=objects), rng.random(objects) < 0.2])
        found = np.vstack([labelled, [0, 0, 4, 4, CLASSES - 1, 0]])[rng.integers(objects + 1, size=boxes)].astype(float)
        found[:, 2:4] += rng.integers(-1, 3, (boxes, 2))
        found[:, 5] = rng.integers(1, 21, boxes) / 20
        yield found, labelled.astype(float)


def as_coco(images, last):
    notes = [
        {"image_id": i, "category_id": int(c), "bbox": [x, y, r - x, b - y], "area": 1, "iscrowd": 0, last: value}
        for i, rows in enumerate(images)
        for x, y, r, b, c, value in rows.tolist()
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": i} for i in range(len(images))],
        "categories": [{"id": label} for label in range(CLASSES)],
        "annotations": [{"id": number, **note} for number, note in enumerate(notes, 1)],
    }
    coco.createIndex()
    return coco


def pycocotools(found, labelled, most):
    scorer = COCOeval(as_coco(labelled, "iscrowd"), as_coco(found, "score"), "bbox")
    scorer.params.iouThrs, scorer.params.maxDets = np.array([0.5]), [most]
    scorer.params.areaRng, scorer.params.areaRngLbl = [[0, 1e10]], ["all"]
    scorer.evaluate()
    scorer.accumulate()
    return scorer


@pytest.mark.parametrize("seed", range(10))
def test_the_figures_are_pycocotools(seed):
    found, labelled = zip(*random_images(np.random.default_rng(seed), 30), strict=True)
    marked = mark_boxes(found, labelled, CLASSES)
    precision = pycocotools(found, labelled, 100).eval["precision"][0, :, :, 0, 0]
    assert marked.average_precision(CLASSES - 1) is None
    assert [marked.average_precision(label) for label in range(3)] == pytest.approx(precision.mean(0)[:3], abs=1e-12)
    assert marked.map50() == pytest.approx(precision[precision > -1].mean(), abs=1e-12)

    results = list(filter(None, pycocotools([rows[rows[:, 5] >= 0.5] for rows in found], labelled, 999).evalImgs))
    right = sum(((each["dtMatches"] > 0) & ~each["dtIgnore"].astype(bool)).sum() for each in results)
    counted = sum((~each["dtIgnore"].astype(bool)).sum() for each in results)
    assert marked.counts(0.5) == (right, counted, sum((each["gtIgnore"] == 0).sum() for each in results))
    assert 0 < right < counted
    assert tuple(marked.counts_by_image(0.5).sum(0)) == marked.counts(0.5)
    assert tuple(np.sum([marked.counts(0.5, label) for label in range(CLASSES)], 0)) == marked.counts(0.5)


def test_an_object_is_found_once_and_a_crowd_excuses_any_box_within_it():
    labelled = np.array([[0, 0, 10, 10, 0, 0], [20, 0, 60, 40, 0, 1], [70, 0, 80, 10, 0, 0]])
    found = np.array([[0, 0, 10, 9, 0, 0.6], [0, 0, 10, 6, 0, 0.9], [22, 2, 26, 6, 0, 0.8], [70, 0, 80, 10, 1, 0.7]])
    matches = match_boxes(found, labelled)
    assert matches.right.tolist() == [False, True, False, False]
    assert matches.counted.tolist() == [True, True, False, True]
    assert matches.found_at.tolist() == [0.9, -1, -1]


def test_a_figure_with_nothing_to_tell_by_is_none():
    nothing = mark_boxes([np.empty((0, 6))], [np.empty((0, 6))], 2)
    assert (nothing.counts(0.5).f1, nothing.map50()) == (None, None)
    blind = BoxCounts(right=0, found=0, objects=3)
    assert (blind.precision, blind.recall, blind.f1) == (None, 0, 0)
    assert BoxCounts(right=2, found=4, objects=8).f1 == pytest.approx(1 / 3)
