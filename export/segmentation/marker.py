"""Marks a segmenter's answers. It keeps sums, a few numbers a frame, and the maps of the worst few frames."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from sightcheck.export.dataset import Dataset
from sightcheck.export.evaluation.advice import advise_on_figure, name_sets
from sightcheck.export.evaluation.confusion import tabulate_confusion
from sightcheck.export.evaluation.marking import Advice, ImageMark, Marker, risk_curve
from sightcheck.export.evaluation.page import as_picture
from sightcheck.export.evaluation.results import ORACLE, Evaluation, HeldFigure, IoU
from sightcheck.export.fitting.edits import step_back
from sightcheck.export.fitting.metaset import StreamPlan
from sightcheck.export.segmentation.dataset import MaskedSet, read_masked_set, resize_mask
from sightcheck.export.segmentation.label_maps import IGNORED
from sightcheck.export.segmentation.metaset import render
from sightcheck.export.segmentation.pixel_metrics import PixelConfusion, require_two_classes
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

MISTAKES, PICTURE_SIDE = 4, 480


class _Mistake(NamedTuple):
    weight: float
    """The confidence that went to wrong pixels, as a share of the labelled ones."""
    row: int
    accuracy: float
    result: FrameResult
    wrong: Array


def _answer_to(result: FrameResult, mask: Array) -> Array:
    """The predicted classes at the mask's size. An output that is not finite names no class."""
    if result.class_index is None:
        return np.full_like(mask, IGNORED)
    return resize_mask(cast(PixelMaps, result.maps).mask, mask.shape)


class PixelMarker(Marker):
    template, unit, accuracy_name = Path(__file__).with_name("evaluation.html"), "pixel", "pixel accuracy"
    enough_images, fewest_fault_images = 20, 12  # a mask says more than one label
    skipped_edits = (step_back,)  # a mask cannot follow it
    _dataset: MaskedSet

    @staticmethod
    def read(bundle: Bundle, source: Path) -> Dataset:
        return read_masked_set(source, bundle.manifest.classes, allows_foreign=True)

    def __init__(self, bundle: Bundle, dataset: Dataset) -> None:
        super().__init__(bundle, dataset)
        self._confusion, self._scorer = PixelConfusion(len(self._classes)), PixelScorer(bundle, bundle.tables.task)
        self._labelled = self._ignored = 0
        self._worst: list[_Mistake] = []

    def add(self, rows: list[int], batch: Batch, results: list[FrameResult]) -> None:
        for frame, (row, result) in enumerate(zip(rows, results, strict=True)):
            mask = self._dataset.mask(row, batch.shapes[frame], self._bundle.manifest.preprocessing)
            self._confusion.add(answer := _answer_to(result, mask), mask)
            counted = mask < len(self._classes)
            right, pixels = int(np.count_nonzero(counted & (answer == mask))), int(np.count_nonzero(counted))
            self.by_image[self._dataset.paths[row]] = ImageMark(right, pixels, f"{right / (pixels or 1):.1%} right")
            self._ignored += (ignored := int(np.count_nonzero(mask == IGNORED)))
            self._labelled += mask.size - ignored
            if result.class_index is None:
                continue
            self._scorer.add(batch, frame, maps := cast(PixelMaps, result.maps), mask)
            truth = resize_mask(mask, maps.mask.shape)
            known = truth < len(self._classes)
            if (wrong := known & (maps.mask != truth)).any():
                weight, error = maps.confidence[wrong].sum() / known.sum(), wrong.sum() / known.sum()
                self._worst.append(_Mistake(weight, row, 1 - error, result, wrong))
                self._worst = sorted(self._worst, key=lambda mistake: -mistake.weight)[:MISTAKES]

    def labelled_as(self) -> list[str]:
        return list(self._classes)  # a mask holds their numbers

    def marks(self, report: Report, first: "PixelMarker") -> dict[str, Any]:
        source, estimated = self._dataset.source, report.iou or {}
        if (miou := self._confusion.miou) is None:
            raise SightcheckError(
                f"No pixel in {source} has a class: number the classes from 0 to {len(self._classes) - 1}."
            )
        if self._ignored and self._labelled == self._confusion.pixels[0]:  # white may have been meant as a class
            require_two_classes(self._confusion.pixels, f"The masks of {source}")
        calibration = {name: result for name, sums in self._scorer.sums.items() if (result := sums.result())}
        if not calibration:
            raise SightcheckError(f"The model's output is not finite on {source}: check the images.")
        true = {self._classes[index]: iou for index, iou in self._confusion.iou.items()}
        names = [name for name in self._classes if name in true or name in estimated]
        return {
            "accuracy": self._confusion.accuracy,
            "calibration": calibration,
            "miou": HeldFigure(truth=miou, **dict(cast(Interval, report.miou))),
            "iou": {name: IoU(truth=true.get(name), estimate=estimated.get(name)) for name in names},
            "foreign": 1 - self._confusion.pixels.sum() / self._labelled,
            "ood": self._scorer.separations(first._scorer),
            "ood_against": None if first is self else as_text(first._dataset.source),
        }

    def exhibits(self) -> dict[str, Any]:
        sums, counts, pixels = self._scorer.sums, self._confusion.counts, self._confusion.pixels
        scores = {"confidence": self._bundle.task.record.calibrator, "probability": ORACLE}
        pairs = {(truth, predicted): int(counts[truth, predicted]) for truth, predicted in np.argwhere(counts).tolist()}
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

    def edit(self, plan: StreamPlan, images: Image, truths: Array) -> Iterable[tuple[Image, Array]]:
        return render(plan, images, truths)

    def accuracy_of(self, answers: Iterable[tuple[FrameResult, Array]]) -> float | None:
        confusion = PixelConfusion(len(self._classes))
        for result, mask in answers:
            confusion.add(_answer_to(result, mask), mask)
        return confusion.accuracy

    @classmethod
    def advise(cls, sets: list[Evaluation]) -> Iterator[Advice]:
        if strange := [each for each in sets if each.foreign]:
            yield Advice(
                "care",
                f"Check that the masks of {name_sets(strange)} number the classes as the model does.",
                f"Up to {max(each.foreign or 0 for each in strange):.1%} of a set's pixels have a number beyond the "
                "model's classes. They are taken for foreign objects, and left out of accuracy, IoU and calibration.",
            )
        yield from advise_on_figure("mIoU", [(each, each.miou) for each in sets if each.miou])

    @staticmethod
    def summary_lines(each: Evaluation) -> Iterator[str]:
        if miou := each.miou:
            estimated = f"{miou.estimate:.1%} ({miou.low:.1%} to {miou.high:.1%})"
            yield f"  mIoU:           true {miou.truth:.1%}, estimated {estimated}"
        for kind, remark in ("image", f" (AUROC against {each.ood_against})"), ("region", " (AUROC)"):
            found = {name: getattr(separation, kind) for name, separation in (each.ood or {}).items()}
            if figures := [f"{name} {auroc:.2f}" for name, auroc in found.items() if auroc is not None]:
                yield f"  {kind.capitalize() + ' OOD:':16}{', '.join(figures)}{remark}"
