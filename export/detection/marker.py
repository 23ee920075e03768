"""Marks a detector's boxes. It keeps each image's boxes, and reads the few pictures that it shows again."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from sightcheck.export.class_order import describe_wrong_order
from sightcheck.export.dataset import Dataset
from sightcheck.export.detection.advice import advise_on_boxes
from sightcheck.export.detection.box_metrics import BoxCounts, MarkedBoxes, mark_boxes, taken_for
from sightcheck.export.detection.labels import BoxSet, read_box_set
from sightcheck.export.detection.metaset import Example, render
from sightcheck.export.detection.results import AtThreshold, BoxEvaluation, ClassTruth, DetectionTruth
from sightcheck.export.evaluation.calibration_metrics import CalibrationSums
from sightcheck.export.evaluation.marking import Advice, ImageMark, Marker
from sightcheck.export.evaluation.page import as_picture
from sightcheck.export.evaluation.results import ORACLE, RAW, Evaluation, HeldFigure
from sightcheck.export.fitting import edits
from sightcheck.export.fitting.metaset import StreamPlan
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.bundle.manifest import Preprocessing
from sightcheck.runtime.common.box_matching import CLASS, IGNORED, SCORE, match_boxes
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.frame import as_text
from sightcheck.runtime.frames.image_files import decode
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.messages.report import DetectionFigures, Interval, Report
from sightcheck.runtime.tasks.detection.box_finder import boxes_in_frame
from sightcheck.runtime.tasks.detection.frame_boxes import FrameBoxes
from sightcheck.runtime.tasks.detection.task import Detection
from sightcheck.runtime.tasks.frame_result import FrameResult

log = logging.getLogger(__name__)

MISTAKES, PICTURE_SIDE = 6, 480
THRESHOLDS = [step / 20 for step in range(1, 20)]
FIGURES = ("f1", "precision", "recall")


@dataclass(frozen=True)
class FramedLabels:
    area: tuple[slice, slice]
    """The part of the model's input that the picture fills."""
    boxes: Array
    """In the pixels of that part."""


class FramedSet(BoxSet):
    def truth(self, row: int, picture_shape: tuple[int, ...], preprocessing: Preprocessing) -> FramedLabels:
        rows, columns = area = preprocessing.framing.area(picture_shape, preprocessing.shape)
        scale = (columns.stop - columns.start) / picture_shape[1], (rows.stop - rows.start) / picture_shape[0]
        return FramedLabels(area, self.labels[row] * [*scale, *scale, 1, 1])


class BoxMarker(Marker):
    template, unit, accuracy_name = Path(__file__).with_name("evaluation.html"), "box", "F1"
    enough_images, fewest_fault_images = 50, 100
    skipped_edits = (edits.pan_camera, edits.zoom_camera)  # for boxes, both come to the same as stepping back
    result_type = BoxEvaluation
    _dataset: BoxSet

    @staticmethod
    def read(bundle: Bundle, source: Path) -> Dataset:
        """Only the classes that both the set and the bundle list are scored."""
        classes, watched = bundle.manifest.classes, cast(Detection, bundle.manifest.detection).scored
        listed = read_box_set(source).numbered_as(classes)
        if not (scored := [label for label in listed.scored if classes[label] in watched]):
            raise SightcheckError(
                f"{source} lists none of the classes that the bundle watches, such as {watched[0]!r}."
            )
        labels = listed.labels.copy()
        for row, boxes in enumerate(labels):
            labels[row] = boxes[np.isin(boxes[:, CLASS], scored)]
        return FramedSet(**vars(replace(listed, labels=labels, scored=scored)))

    def __init__(self, bundle: Bundle, dataset: Dataset) -> None:
        super().__init__(bundle, dataset)
        self._threshold = cast(Detection, bundle.manifest.detection).threshold
        self._found: dict[int, Array] = {}
        """By row: the boxes of the scored classes, faint ones included."""
        self._unlisted: set[int] = set()
        self._calibration = {RAW: CalibrationSums(), ORACLE: CalibrationSums()}

    def add(self, rows: list[int], batch: Batch, results: list[FrameResult]) -> None:
        for frame, (row, result) in enumerate(zip(rows, results, strict=True)):
            found = boxes_in_frame(batch.processed, frame, batch.framing, batch.shapes[frame], batch.images.shape[1:])
            self._found[row] = self._scored(found[:, : SCORE + 1])
            self._unlisted |= set(cast(FrameBoxes, result.boxes).class_indices.tolist()) - set(self._dataset.scored)
            reported = self._reported(result)
            right, counted, _ = match_boxes(reported, labels := self._dataset.labels[row])
            hits, boxes, objects = int(right.sum()), int(counted.sum()), int(np.sum(labels[:, IGNORED] == 0))
            answer = f"{hits} right, {boxes - hits} false, {objects - hits} missed"
            self.by_image[self._dataset.paths[row]] = ImageMark(2 * hits, boxes + objects, answer)
            for sums, chance in zip(self._calibration.values(), reported[counted, SCORE:].T, strict=True):
                sums.add(np.column_stack([1 - chance, chance]), right[counted].astype(int), np.ones(len(chance), int))

    def labelled_as(self) -> set[str]:
        return {self._classes[label] for label in self._dataset.scored}

    def _scored(self, boxes: Array) -> Array:
        return np.asarray(boxes[np.isin(boxes[:, CLASS], self._dataset.scored)])

    def _reported(self, result: FrameResult) -> Array:
        """[boxes, 7]: the last column is the oracle's probability."""
        own = cast(FrameBoxes, result.boxes)
        return self._scored(np.column_stack([own.corners, own.class_indices, own.confidence, own.probability]))

    def _marked(self, least: float = 0) -> MarkedBoxes:
        found = [boxes[boxes[:, SCORE] >= least] for boxes in self._found.values()]
        return mark_boxes(found, [self._dataset.labels[row] for row in self._found], len(self._classes))

    def marks(self, report: Report, first: "BoxMarker") -> dict[str, Any]:
        marked, estimated = self._marked(), cast(DetectionFigures, report.detection)
        if not (whole := marked.counts(self._threshold)).objects:  # one false box would make an F1 of 0
            raise SightcheckError(f"{self._dataset.source} has no object, and so no F1: add images that show some.")
        pairs = [pair for row, found in self._found.items() for pair in taken_for(found, self._dataset.labels[row])]
        labels, answers = np.array(pairs, int).reshape(-1, 2).T
        if wrong := describe_wrong_order(labels, answers, self._classes, "objects"):
            log.warning("%s: %s", self._dataset.source, wrong)
        classes = {}
        for label in self._dataset.scored:
            if (counts := marked.counts(self._threshold, label)).f1 is not None:
                own = _held(counts, dict(estimated.classes.get(self._classes[label], ())))
                classes[self._classes[label]] = ClassTruth(**own, ap50=marked.average_precision(label))
        faintest = self._bundle.tables.task.suppression.faintest
        curve = {each: marked.counts(each) for each in sorted({*THRESHOLDS, self._threshold}) if each >= faintest}
        detection = DetectionTruth(
            **_held(whole, dict(estimated, f1=report.accuracy)),
            threshold=self._threshold,
            map50=marked.map50(),
            map50_reported=self._marked(self._threshold).map50(),
            classes=classes,
            thresholds=[AtThreshold(threshold=each, **_figures(counts)) for each, counts in curve.items()],
            unlisted=[self._classes[label] for label in sorted(self._unlisted)],
        )
        calibration = {name: sums.result() for name, sums in self._calibration.items() if whole.found}
        return {"accuracy": whole.f1, "calibration": calibration, "detection": detection}

    def exhibits(self) -> dict[str, Any]:
        missed, false = {}, {}
        for row in self._found:
            boxes = self._sorted_out(row)
            missed[row], false[row] = len(boxes["missed"]), boxes["false"][:, SCORE].max(initial=0)
        return {
            "reliability": {name: sums.bins for name, sums in self._calibration.items()},
            "missed": self._pictures(missed),
            "false": self._pictures(false),
        }

    def _sorted_out(self, row: int) -> dict[str, Array]:
        """An image's labels and reported boxes, by what became of them."""
        found, labels = self._found[row], self._dataset.labels[row]
        right, counted, found_at = match_boxes(found := found[found[:, SCORE] >= self._threshold], labels)
        ignored = labels[:, IGNORED] > 0
        kinds = {"ignored": labels[ignored], "right": found[right], "missed": labels[~ignored & (found_at < 0)]}
        return kinds | {"false": found[counted & ~right]}

    def _pictures(self, weights: dict[int, Any]) -> list[dict[str, Any]]:
        rows = sorted(filter(weights.__getitem__, weights), key=lambda row: -weights[row])[:MISTAKES]
        return [self.exhibit(self._dataset.paths[row]) for row in rows]

    def exhibit(self, path: Path) -> dict[str, Any]:
        by_kind = self._sorted_out(self._dataset.paths.index(path))
        return {
            "picture": as_picture(decode(path), PICTURE_SIDE),
            "file": as_text(path.relative_to(self._dataset.folder)),
            "size": self._dataset.sizes[path],
            "boxes": {kind: boxes.tolist() for kind, boxes in by_kind.items()},
            "classes": self._classes,
        }

    def edit(self, plan: StreamPlan, images: Image, truths: Sequence[FramedLabels]) -> Iterator[tuple[Image, Array]]:
        """A letterbox's bars are no part of the camera's picture, and stay as they are."""
        examples = [Example(image[truth.area], truth.boxes) for image, truth in zip(images, truths, strict=True)]
        for row, (picture, labels) in zip(plan.rows, render(plan, examples), strict=True):
            image, (rows, columns) = images[row].copy(), truths[row].area
            image[rows, columns] = picture
            yield image, labels + np.array([columns.start, rows.start] * 2 + [0, 0])

    def accuracy_of(self, answers: Iterable[tuple[FrameResult, Array]]) -> float | None:
        results, labels = zip(*answers, strict=True)
        return mark_boxes(list(map(self._reported, results)), labels, len(self._classes)).counts(0).f1

    @classmethod
    def advise(cls, sets: list[Evaluation]) -> Iterator[Advice]:
        return advise_on_boxes(cast(list[BoxEvaluation], sets))

    @staticmethod
    def summary_lines(each: Evaluation) -> Iterator[str]:
        found = cast(BoxEvaluation, each).detection
        for name, figure, among in (
            ("Precision:", found.precision, f"{found.boxes:,} boxes"),
            ("Recall:", found.recall, f"{found.objects:,} objects"),
        ):
            if figure.truth is not None:
                said = (
                    "unknown"
                    if figure.low is None
                    else f"{figure.estimate:.1%} ({figure.low:.1%} to {figure.high:.1%})"
                )
                yield f"  {name:16}true {figure.truth:.1%} of {among}, estimated {said}"
        if found.map50 is not None:
            yield f"  mAP50:          true {found.map50:.1%}"


def _figures(counts: BoxCounts) -> dict[str, Any]:
    return {name: getattr(counts, name) for name in FIGURES}


def _held(counts: BoxCounts, estimates: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `BoxTruth`."""
    fields: dict[str, Any] = {"boxes": counts.found, "objects": counts.objects}
    for name, truth in _figures(counts).items():
        ends = {end: getattr(estimates.get(name), end, None) for end in Interval.model_fields}
        fields[name] = HeldFigure(truth=truth, **ends)
    return fields
