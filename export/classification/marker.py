"""Marks a classifier's answers. It keeps a few numbers a frame, and no logits or images."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from sightcheck.export.classification.advice import on_deferring, on_hand_off
from sightcheck.export.classification.dataset import read_dataset
from sightcheck.export.classification.metaset import render
from sightcheck.export.dataset import Dataset
from sightcheck.export.evaluation.blind import in_blind_order
from sightcheck.export.evaluation.calibration_metrics import CalibrationSums
from sightcheck.export.evaluation.confusion import tabulate_confusion
from sightcheck.export.evaluation.marking import Advice, ImageMark, Marker, oracle_probabilities, risk_curve
from sightcheck.export.evaluation.page import as_picture
from sightcheck.export.evaluation.ranking import Ranking
from sightcheck.export.evaluation.results import ORACLE, RAW, SUREST, Accepted, Evaluation
from sightcheck.export.fitting.metaset import StreamPlan
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.invariants import NO_CLASS
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.frame import as_text
from sightcheck.runtime.frames.image_files import decode
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.messages.choices import CALIBRATORS, ICOS_KINDS
from sightcheck.runtime.messages.report import Report
from sightcheck.runtime.methods.selection import held, load_calibrator, missing
from sightcheck.runtime.tasks.frame_result import FrameResult

MISTAKES = 12
ANSWER = np.dtype(
    [
        ("row", int),
        ("predicted", int),
        ("confidence", float),
        ("probability", float),
        ("hand-off", bool),
        ("vote", bool),
    ]
)


class ClassMarker(Marker):
    template, unit, accuracy_name = Path(__file__).with_name("evaluation.html"), "frame", "accuracy"
    enough_images, fewest_fault_images = 100, 50

    @staticmethod
    def read(bundle: Bundle, source: Path) -> Dataset:
        return in_blind_order(read_dataset(source, bundle.manifest.classes))

    def __init__(self, bundle: Bundle, dataset: Dataset) -> None:
        super().__init__(bundle, dataset)
        self._calibrators = {name: load_calibrator(bundle, name) for name in (RAW, *held(bundle, CALIBRATORS))}
        self._sums = {name: CalibrationSums() for name in (*self._calibrators, ORACLE)}
        self._answers, self._count = np.zeros(len(dataset.paths), ANSWER), 0
        self._found = Counter[str]()

    def add(self, rows: list[int], batch: Batch, results: list[FrameResult]) -> None:
        first, labels = self._count, self._dataset.labels[rows]
        for row, label, result in zip(rows, labels, results, strict=True):
            predicted = NO_CLASS if result.class_index is None else result.class_index
            accepted = result.decision == "accept", result.vote == 1
            self._answers[self._count] = row, predicted, result.confidence, result.probability, *accepted
            self._count += 1
            self._found.update(result.broken if predicted != label else ())
            answer = result.prediction or "no answer"
            self.by_image[self._dataset.paths[row]] = ImageMark(int(predicted == label), 1, answer, int(label))

        answers = self._answers[first : self._count]
        if (finite := answers["predicted"] != NO_CLASS).any():
            answers, logits, labels = answers[finite], batch.outputs.logits[finite], labels[finite]
            for name, calibrator in self._calibrators.items():
                self._sums[name].add(calibrator.probabilities(logits), labels, answers["predicted"])
            shares = oracle_probabilities(self._bundle, logits, answers["predicted"], answers["probability"])
            self._sums[ORACLE].add(shares, labels, answers["predicted"])

    def labelled_as(self) -> dict[Path, str]:
        return dict(zip(self._dataset.paths, map(self._classes.__getitem__, self._dataset.labels), strict=True))

    def _marked(self) -> tuple[Array, Array, Array]:
        answers = self._answers[: self._count]
        labels = self._dataset.labels[answers["row"]]
        return answers, labels, answers["predicted"] == labels

    def marks(self, report: Report, first: "ClassMarker") -> dict[str, Any]:
        (answers, _, right), methods = self._marked(), self._bundle.manifest.methods
        if (answers["predicted"] == NO_CLASS).all():
            raise SightcheckError(f"The model's output is not finite on {self._dataset.source}: check the images.")

        def accepted(kept: Array, tolerance: float | None = None) -> Accepted:
            return Accepted(share=kept.mean(), error=(~right[kept]).mean() if kept.any() else None, tolerance=tolerance)

        probability, errors = answers["probability"], int((~right).sum())
        rules = {SUREST: accepted(probability >= np.quantile(probability, 0.2))}
        if methods.hand_off:
            rules["hand-off"] = accepted(answers["hand-off"], methods.hand_off.tolerance)
        if methods.companions:
            rules["vote"] = accepted(answers["vote"])
        kinds = ICOS_KINDS if errors and held(self._bundle, ["icos"]) else ()
        return {
            "accuracy": right.mean(),
            "calibration": {name: sums.result() for name, sums in self._sums.items()},
            "missing": missing(self._bundle),
            "accepted": rules,
            "errors_found": {kind: self._found[kind] / errors for kind in kinds},
        }

    def exhibits(self) -> dict[str, Any]:
        (answers, labels, right), risks = self._marked(), {}
        for score in "confidence", "probability":
            ranking = Ranking()
            ranking.add(answers[score], right)
            risks[score] = risk_curve(ranking)
        answered = answers["predicted"] != NO_CLASS
        pairs = zip(labels[answered].tolist(), answers["predicted"][answered].tolist(), strict=True)
        worst = np.sort(answers[answered & ~right], order="confidence")[::-1][:MISTAKES]
        return {
            "reliability": {name: sums.bins for name, sums in self._sums.items()},
            "risks": risks,
            "confusion": tabulate_confusion(Counter(pairs), self._classes),
            "mistakes": [self._mistake(answer) for answer in worst],
        }

    def edit(self, plan: StreamPlan, images: Image, truths: Array) -> Iterable[tuple[Image, int]]:
        return zip(render(plan, images), truths, strict=True)

    def accuracy_of(self, answers: Iterable[tuple[FrameResult, int]]) -> float:
        return float(np.mean([result.class_index == label for result, label in answers]))

    @classmethod
    def advise(cls, sets: list[Evaluation]) -> Iterator[Advice]:
        return chain(on_hand_off(sets, cls.is_telling), on_deferring(sets))

    def _mistake(self, answer: Array) -> dict[str, Any]:
        path, classes = self._dataset.paths[answer["row"]], self._classes
        return {
            "picture": as_picture(decode(path)),
            "file": as_text(path.relative_to(self._dataset.folder)),
            "truth": classes[self._dataset.labels[answer["row"]]],
            "predicted": classes[answer["predicted"]],
            "confidence": answer["confidence"],
            "probability": answer["probability"],
        }
