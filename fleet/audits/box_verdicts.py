"""Merging the stored drawings of boxes, and holding the model's boxes against them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sightcheck.fleet.audits.arrays import Array, number
from sightcheck.fleet.audits.box_screening import grade_drawers
from sightcheck.fleet.audits.boxes import Drawing, Objects, find_objects, fuse_boxes, iou
from sightcheck.fleet.audits.jury import Jury, Outcome
from sightcheck.fleet.audits.questions import CANNOT_TELL
from sightcheck.fleet.audits.screening import Standing
from sightcheck.runtime.common.box_matching import CLASS, IGNORED, MATCH_IOU, match_boxes

LEAST_ANSWERS, ENOUGH_ANSWERS = 2, 3
"""One drawing shows nothing of its own errors. A third decides between two that differ."""


class MergedDrawings(NamedTuple):
    boxes: list[list[float]]
    outvoted: list[list[float]]
    """Objects that too few drew."""
    unsettled: float
    """How many of one labeller's boxes another does not match, on average."""

    def evidence(self, found: Sequence[Sequence[float]]) -> list[float]:
        """A row of `BoxAudits.seen`. People overlook more than they invent, so a lone drawing vouches for a box."""
        right, counted, _ = count_boxes(found, self.boxes + [box for box in self.outvoted if not box[IGNORED]])
        return [right, counted, count_boxes(found, self.boxes)[2], self.unsettled]


def as_boxes(labels: Sequence[Sequence[float]]) -> Array:
    """[boxes, 6]"""
    return np.array([box[:6] for box in labels], float).reshape(-1, 6)


def count_boxes(found: Sequence[Sequence[float]], labels: Sequence[Sequence[float]]) -> list[int]:
    """How many are right, how many are found, and how many objects are missed."""
    labelled = as_boxes(labels)
    matches = match_boxes(as_boxes(found), labelled)
    right = int(matches.right.sum())
    return [right, int(matches.counted.sum()), int(np.sum(labelled[:, IGNORED] == 0)) - right]


def objects_of(drawings: Sequence[tuple[int, Any]]) -> Objects:
    """Takes pairs of a worker and their boxes. An ignored region is merged as a class of its own."""
    rows = [(worker, as_boxes(labels)) for worker, labels in drawings]
    return find_objects([Drawing(worker, own[:, :4], 2 * own[:, CLASS] + own[:, IGNORED]) for worker, own in rows])


def merge_drawings(images: Sequence[Objects]) -> list[MergedDrawings]:
    fused = fuse_boxes(images, np.ones(max(image.workers.max() for image in images) + 1, bool))
    merged = [MergedDrawings([], [], round(_disagreement(image), 2)) for image in images]
    for image, corners, label, confidence in zip(*fused, strict=True):
        boxes = merged[image].boxes if confidence > 0.5 else merged[image].outvoted
        boxes.append([*corners.round(4).tolist(), *divmod(int(label), 2)])
    return merged


def _disagreement(image: Objects) -> float:
    drawn, matched = ~np.isnan(image.corners[..., 0]), iou(image.corners[:, None], image.corners) >= MATCH_IOU
    return float((drawn[:, None] & ~matched).sum() / (len(drawn) * (len(drawn) - 1)))


class BoxJury(Jury):
    @staticmethod
    def gold_score(labels: Any, truth: Any) -> float:
        """F1 at an IoU of 0.5."""
        right, found, missed = count_boxes(
            [] if labels == CANNOT_TELL else [b for b in labels if not b[IGNORED]], truth
        )
        return 2 * right / (right + found + missed) if found + missed else 1

    def standings(self) -> dict[int, Standing]:
        drawn = [task for task in self.answered if task.labels != CANNOT_TELL]
        if all(self.people[task.labeller].trusted for task in drawn):
            return {}
        workers, keys = number(task.labeller for task in drawn)
        by_frame = defaultdict(list)
        for task, worker in zip(drawn, workers.tolist(), strict=True):
            by_frame[task.sample].append((worker, task.labels))
        standings = grade_drawers(list(map(str, keys)), list(map(objects_of, by_frame.values())))
        return dict(zip(keys, standings, strict=True))

    def outcomes(self, counted: dict[int, list[Any]]) -> dict[int, Outcome]:
        outcomes, drawings = {}, {}
        for key, frame in self.frames.items():
            drawn = [(task.labeller, task.labels) for task in counted[key] if task.labels != CANNOT_TELL]
            if self.truths.get(key, CANNOT_TELL) != CANNOT_TELL:
                outcomes[key] = Outcome(self.truths[key], [*count_boxes(frame.boxes, self.truths[key]), 0], True)
            elif key not in self.truths and len(drawn) >= LEAST_ANSWERS:
                drawings[key] = objects_of(drawn)
            else:
                given_up = key in self.truths or len(counted[key]) - len(drawn) >= LEAST_ANSWERS
                begun = given_up or len(counted[key]) >= LEAST_ANSWERS
                outcomes[key] = Outcome(CANNOT_TELL, CANNOT_TELL if begun else None, given_up)
        merged = merge_drawings(list(drawings.values())) if drawings else []
        for (key, image), own in zip(drawings.items(), merged, strict=True):
            sure = len(image.workers) >= ENOUGH_ANSWERS or not own.unsettled
            outcomes[key] = Outcome(own.boxes if sure else CANNOT_TELL, own.evidence(self.frames[key].boxes), sure)
        return outcomes
