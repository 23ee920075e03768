"""What users get of one frame from a detector."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.images import Image, as_bgr
from sightcheck.runtime.messages.audit_sample import WITH_BOXES
from sightcheck.runtime.tasks.detail import Contrasted, Detail, Guess, Points
from sightcheck.runtime.tasks.detection.box_contrast import contrast_boxes
from sightcheck.runtime.tasks.detection.draw_boxes import draw_boxes


class FoundBox(NamedTuple):
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, in the frame's own pixels."""
    label: str
    confidence: float
    """The model's own score."""
    probability: float
    """The oracle's, that the box is right."""


@dataclass(frozen=True, eq=False)
class FrameBoxes(Detail):
    """A frame's boxes, the highest score first. Take them one by one, or as arrays with a row for each."""

    corners: Array
    class_indices: Array
    confidence: Array
    probability: Array
    missed: float
    """How many objects the frame is expected to have besides those found."""
    size: tuple[int, int]
    """The frame's width and height."""
    classes: Sequence[str] = field(repr=False)
    _scored: Array = field(repr=False)
    """The indices of the classes that are reported."""
    _rgb: bool = field(default=False, repr=False)
    _origin: tuple[int, int] = field(default=(0, 0), repr=False)
    """Of a cropped frame in its camera's picture, whose pixels a line speaks of."""

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, index: int) -> FoundBox:
        label, (left, top, right, bottom) = self.classes[self.class_indices[index]], self.corners[index].tolist()
        return FoundBox(
            (left, top, right, bottom), label, float(self.confidence[index]), float(self.probability[index])
        )

    def __iter__(self) -> Iterator[FoundBox]:
        return map(self.__getitem__, range(len(self)))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.corners, self.class_indices, self.confidence, self.probability))

    def line_fields(self) -> dict[str, Any]:
        corners, confidence, probability = (
            array.astype(float).round(digits).tolist()
            for array, digits in ((self.corners + self._origin * 2, 2), (self.confidence, 6), (self.probability, 6))
        )
        rows = zip(corners, map(self.classes.__getitem__, self.class_indices), confidence, probability, strict=True)
        return {
            "boxes": [dict(zip(FoundBox._fields, row, strict=True)) for row in rows],
            "missed": round(self.missed, 4),
        }

    def audit_question(self, class_index: int | None, points: Points | None = None) -> dict[str, Any]:
        """A labeller is asked only for the scored classes, so the boxes are numbered among those."""
        shares = (self.corners.astype(float) / np.tile(self.size, 2)).clip(0, 1).round(4).tolist()
        chances = np.column_stack([self.confidence, self.probability]).astype(float).clip(0, 1).round(4).tolist()
        rows = zip(shares, np.searchsorted(self._scored, self.class_indices).tolist(), chances, strict=True)
        return {
            "question": WITH_BOXES,
            "classes": [self.classes[index] for index in self._scored],
            "points": [],
            "predictions": [],
            "boxes": [(*corners, label, *own) for corners, label, own in rows],
            "missed": self.missed,
        }

    def error_variance(self, probability: float) -> float:
        return float(self.probability @ (1 - self.probability)) + self.missed

    def audit_means(self) -> dict[str, float]:
        return {"mean_right": float(self.probability.sum()), "mean_found": len(self), "mean_missed": self.missed}

    def renumbered(self, numbers: Array, like: "FrameBoxes") -> "FrameBoxes":
        """Boxes of classes that the other model does not report are left out."""
        kept = np.isin(labels := numbers[self.class_indices], like._scored)
        own = {name: getattr(self, name)[kept] for name in ("corners", "confidence", "probability")}
        return replace(self, **own, class_indices=labels[kept], classes=like.classes, _scored=like._scored)

    def contrast(self, detail: "FrameBoxes", old: Guess, new: Guess, scene: int) -> Contrasted:
        boxes = (np.column_stack([each.corners, each.class_indices, each.probability]) for each in (self, detail))
        return contrast_boxes(next(boxes), next(boxes), min(self.missed, detail.missed), self.size)

    def overlay(self, image: Image) -> Image:
        """A copy of the frame with its boxes drawn: green where they are trusted, and red and dashed where doubted.

        Both have the channel order that the monitor takes.
        """
        picture = as_bgr(image, self._rgb).copy()
        corners = self.corners * np.tile(np.divide(picture.shape[1::-1], self.size), 2)
        draw_boxes(picture, corners, [self.classes[index] for index in self.class_indices], self.probability)
        return np.asarray(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)) if self._rgb else picture
