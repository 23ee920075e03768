"""A detector's true precision, recall, F1 and mAP50, as pycocotools gives them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.box_matching import CLASS, IGNORED, SCORE, match_boxes

RECALL_STEPS = np.linspace(0, 1, 101)
MOST_PER_CLASS = 100
"""Average precision counts only this many of an image's boxes of one class."""


class BoxCounts(NamedTuple):
    """A figure with nothing to tell by is None."""

    right: float
    found: float
    objects: float

    @property
    def precision(self) -> float | None:
        return self.right / self.found if self.found else None

    @property
    def recall(self) -> float | None:
        return self.right / self.objects if self.objects else None

    @property
    def f1(self) -> float | None:
        return 2 * self.right / (self.found + self.objects) if self.found + self.objects else None


@dataclass(frozen=True)
class MarkedBoxes:
    """A set's found boxes, best first, without those on ignored objects. Each array but `objects` is [boxes]."""

    scores: Array
    classes: Array
    right: Array
    images: Array
    ranks: Array
    """How many better boxes of its class a box's image has."""
    objects: Array
    """[images, classes]: the number to be found."""

    def counts(self, threshold: float, label: int | None = None) -> BoxCounts:
        """Of the boxes at or above the threshold, in one class or all."""
        kept = (self.scores >= threshold) & (label is None or self.classes == label)
        objects = self.objects if label is None else self.objects[:, label]
        return BoxCounts(int(self.right[kept].sum()), int(kept.sum()), int(objects.sum()))

    def counts_by_image(self, threshold: float) -> Array:
        """[images, 3], in the order of `BoxCounts`."""
        kept, images = self.scores >= threshold, len(self.objects)
        right, found = (np.bincount(self.images[rows], minlength=images) for rows in (kept & self.right, kept))
        return np.column_stack([right, found, self.objects.sum(1)])

    def average_precision(self, label: int) -> float | None:
        if not (objects := self.objects[:, label].sum()):
            return None
        right = np.cumsum(self.right[(self.classes == label) & (self.ranks < MOST_PER_CLASS)])
        precision = np.append(right / np.arange(1, len(right) + 1), 0)
        best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
        return float(best_from_here[np.searchsorted(right / objects, RECALL_STEPS)].mean())

    def map50(self) -> float | None:
        """The mean average precision of the classes that have objects."""
        each = [self.average_precision(label) or 0 for label in np.flatnonzero(self.objects.sum(0)).tolist()]
        return float(np.mean(each)) if each else None


def mark_boxes(found: Sequence[Array], labelled: Sequence[Array], classes: int) -> MarkedBoxes:
    """Takes each image's boxes, as `match_boxes` does."""
    parts, objects = [np.empty((0, 5))], np.zeros((len(labelled), classes), np.int32)
    for image, (boxes, labels) in enumerate(zip(found, labelled, strict=True)):
        objects[image] = np.bincount(labels[labels[:, IGNORED] == 0, CLASS].astype(int), minlength=classes)
        boxes = boxes[np.lexsort((-boxes[:, SCORE], boxes[:, CLASS]))]
        ranks = np.arange(len(boxes)) - np.searchsorted(boxes[:, CLASS], boxes[:, CLASS])
        matches = match_boxes(boxes, labels)
        columns = [boxes[:, SCORE], boxes[:, CLASS], matches.right, np.full(len(boxes), image), ranks]
        parts.append(np.column_stack(columns)[matches.counted])
    rows = np.concatenate(parts)
    scores, *whole = rows[np.argsort(-rows[:, 0], kind="stable")].T
    labels, right, images, ranks = (column.astype(np.intp) for column in whole)
    return MarkedBoxes(scores, labels, right > 0, images, ranks, objects)


def taken_for(boxes: Array, labels: Array) -> list[tuple[float, float]]:
    """For each object that a box of any class lies on, its labelled class and that of the best such box."""
    is_kept = np.arange(boxes.shape[1]) != CLASS
    scores = match_boxes(boxes * is_kept, labels * is_kept[:6]).found_at
    class_by_score = dict(boxes[:, [SCORE, CLASS]].tolist())
    return [(label, class_by_score[at]) for label, at in zip(labels[:, CLASS], scores, strict=True) if at >= 0]
