"""Marks a segmenter's answers. It keeps sums, a few numbers a frame, and the maps of the worst few frames."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from sightcheck.export.dataset import Dataset
from sightcheck.export.evaluation.confusion import tabulate_confusion
from sightcheck.export.evaluation.marking import Scorer, risk_curve
from sightcheck.export.evaluation.page import as_picture
from sightcheck.export.evaluation.results import ORACLE, IoU, MeanIoU
from sightcheck.export.fitting.checks import require_two_classes
from sightcheck.export.fitting.edits import Edit, step_back
from sightcheck.export.fitting.metaset import StreamPlan
from sightcheck.export.segmentation.dataset import IGNORED, read_mask, read_masked_set, resize_mask
from sightcheck.export.segmentation.masks import MovedMasks, answer_to
from sightcheck.export.segmentation.metaset import render
from sightcheck.export.segmentation.pixel_metrics import PixelConfusion
from sightcheck.export.segmentation.pixel_scores import PixelScorer
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.frame import as_text
from sightcheck.runtime.frames.image_files import decode
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.messages.report import Interval, Report
from sightcheck.runtime.tasks.frame_result import FrameResult
from sightcheck.runtime.tasks.segmentation.draw_masks import FULL_WARNING, PALETTE, RED, paint
from sightcheck.runtime.tasks.segmentation.pixel_maps import PixelMaps
from sightcheck.runtime.tasks.segmentation.scorer import SegmenterTables
from sightcheck.runtime.tasks.segmentation.task import Segmentation

MISTAKES, PICTURE_SIDE = 4, 480


class _Mistake(NamedTuple):
    weight: float
    """The confidence that went to wrong pixels, as a share of the labelled ones."""
    row: int
    accuracy: float
    result: FrameResult
    wrong: Array


class PixelMarker:
    template: ClassVar[str] = "segmenter.html"
    fewest_fault_images: ClassVar[int] = 12
    skipped_edits: ClassVar[tuple[Edit, ...]] = (step_back,)  # a mask cannot follow it

    @staticmethod
    def read(bundle: Bundle, source: Path) -> Dataset:
        """In name order, as `estimate` reads them. Each label is the path of a mask."""
        found = read_masked_set(source)
        return Dataset(source, found.images, np.array(found.masks))

    def __init__(self, bundle: Bundle, dataset: Dataset) -> None:
        self._manifest, self._dataset, self._classes = bundle.manifest, dataset, bundle.manifest.classes
        self._confusion = PixelConfusion(len(self._classes))
        self._scorer = PixelScorer(bundle, cast(SegmenterTables, bundle.tables.task))
        self._labelled = self._ignored = 0
        self._worst: list[_Mistake] = []

    def _mask(self, row: int, image_shape: tuple[int, ...]) -> Array:
        """Values beyond the classes are foreign ones."""
        reduce_labels = self._manifest.preprocessing.reduce_labels
        return read_mask(self._dataset.labels[row], IGNORED, self._dataset.paths[row], image_shape, reduce_labels)

    def add(self, rows: list[int], batch: Batch, results: list[FrameResult]) -> None:
        for frame, (row, result) in enumerate(zip(rows, results, strict=True)):
            mask, maps = self._mask(row, batch.shapes[frame]), cast(PixelMaps, result.maps)
            self._confusion.add(answer_to(result, mask), mask)
            self._ignored += (ignored := int(np.count_nonzero(mask == IGNORED)))
            self._labelled += mask.size - ignored
            if result.class_index is None:
                continue
            self._scorer.add(batch, frame, maps, mask)
            truth = resize_mask(mask, maps.mask.shape)
            known = truth < len(self._classes)
            if (wrong := known & (maps.mask != truth)).any():
                weight, error = maps.confidence[wrong].sum() / known.sum(), wrong.sum() / known.sum()
                self._worst.append(_Mistake(weight, row, 1 - error, result, wrong))
                self._worst = sorted(self._worst, key=lambda mistake: -mistake.weight)[:MISTAKES]

    @property
    def accuracy(self) -> float | None:
        return self._confusion.accuracy

    def marks(self, report: Report, first: "PixelMarker") -> dict[str, Any]:
        source, estimated = self._dataset.source, report.iou or {}
        if (miou := self._confusion.miou) is None:
            raise SightcheckError(
                f"No pixel in {source} has a class: number the classes from 0 to {len(self._classes) - 1}."
            )
        if self._ignored and self._labelled == self._confusion.pixels[0]:  # white may have been meant as a class
            require_two_classes(self._confusion.pixels, f"The masks of {source}")
        calibration = {name: result._asdict() for name, sums in self._scorer.sums.items() if (result := sums.result())}
        if not calibration:
            raise SightcheckError(f"The model's output is not finite on {source}: check the images.")
        true = {self._classes[index]: iou for index, iou in self._confusion.iou.items()}
        names = [name for name in self._classes if name in true or name in estimated]
        return {
            "accuracy": self.accuracy,
            "calibration": calibration,
            "miou": MeanIoU(truth=miou, **dict(cast(Interval, report.miou))),
            "iou": {name: IoU(truth=true.get(name), estimate=estimated.get(name)) for name in names},
            "foreign": 1 - self._confusion.pixels.sum() / self._labelled,
            "ood": self._scorer.separations(first._scorer),
            "ood_against": None if first is self else as_text(first._dataset.source),
        }

    def exhibits(self) -> dict[str, Any]:
        sums, counts, pixels = self._scorer.sums, self._confusion.counts, self._confusion.pixels
        scores = {"confidence": cast(Segmentation, self._manifest.segmentation).calibrator, "probability": ORACLE}
        pairs = {(truth, called): int(counts[truth, called]) for truth, called in np.argwhere(counts).tolist()}
        return {
            "reliability": {name: each.plain.bins for name, each in sums.items()},
            "risks": {score: risk_curve(sums[name].ranking) for score, name in scores.items()},
            "confusion": tabulate_confusion(pairs, self._classes),
            "pixels": dict(zip(self._classes, pixels.tolist(), strict=True)),
            "tints": {name: PALETTE[index, 0, ::-1].tobytes().hex() for index, name in enumerate(self._classes)},
            "mistakes": list(self._shown_mistakes()),
        }

    def _shown_mistakes(self) -> Iterator[dict[str, Any]]:
        for _, row, accuracy, result, wrong in self._worst:
            if (image := decode(path := self._dataset.paths[row])) is not None:
                errors = paint(image, np.array([[RED]], np.uint8), wrong * np.float32(FULL_WARNING))
                pictures = image, cast(PixelMaps, result.maps).overlay(image), errors
                yield {
                    "pictures": [as_picture(picture, PICTURE_SIDE) for picture in pictures],
                    "file": as_text(path.relative_to(self._dataset.folder)),
                    "accuracy": accuracy,
                    "confidence": result.confidence,
                    "probability": result.probability,
                }

    @cached_property
    def _small_masks(self) -> Array:
        shape, masks = (self._manifest.preprocessing.height, self._manifest.preprocessing.width), []
        for row, image in enumerate(map(decode, self._dataset.paths)):
            masks.append(resize_mask(self._mask(row, np.shape(cast(Image, image))), shape))
        return np.stack(masks)

    def under_fault(self, plan: StreamPlan, images: Image) -> tuple[Iterable[Image], Scorer]:
        scorer = MovedMasks(len(self._classes))
        return scorer.images(render(plan, images, self._small_masks)), scorer
