"""Marks a classifier's answers. It keeps a few numbers a frame, and no logits or images."""

from collections import Counter
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from sightcheck.export.dataset import Dataset, read_dataset
from sightcheck.export.evaluation.confusion import tabulate_confusion
from sightcheck.export.evaluation.page import as_picture
from sightcheck.export.evaluation.ranking import Ranking
from sightcheck.export.evaluation.results import ORACLE, RAW, SUREST, Accepted
from sightcheck.export.metrics import CalibrationSums
from sightcheck.kernels.compiler import Array
from sightcheck.kernels.invariants import NO_CLASS
from sightcheck.runtime.batch import Batch
from sightcheck.runtime.bundle import Bundle
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.images import decode
from sightcheck.runtime.methods.calibrators import split_top
from sightcheck.runtime.methods.catalogue import CALIBRATORS, ICOS_KINDS, held, load_calibrator
from sightcheck.runtime.results import FrameResult
from sightcheck.runtime.sources import as_text

MISTAKES = 12
COVERAGES = np.linspace(0.02, 1, 50)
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


class ClassMarker:
    template: ClassVar[str] = "classifier.html"

    @staticmethod
    def read(bundle: Bundle, folder: Path) -> Dataset:
        return read_dataset(folder, bundle.manifest.classes)

    def __init__(self, bundle: Bundle, dataset: Dataset) -> None:
        self._bundle, self._dataset = bundle, dataset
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

        answers = self._answers[first : self._count]
        if (finite := answers["predicted"] != NO_CLASS).any():
            answers, logits, labels = answers[finite], batch.outputs.logits[finite], labels[finite]
            for name, calibrator in self._calibrators.items():
                self._sums[name].add(calibrator.probabilities(logits), labels, answers["predicted"])
            self._sums[ORACLE].add(self._oracle_probabilities(logits, answers), labels, answers["predicted"])

    def _oracle_probabilities(self, logits: Array, answers: Array) -> Array:
        """The oracle speaks only of the predicted class. The others share the rest as under one temperature."""
        shares = split_top(logits / self._bundle.manifest.measured.temperature)[1] * (
            1 - answers["probability"][:, None]
        )
        shares[np.arange(len(shares)), answers["predicted"]] = answers["probability"]
        return np.asarray(shares)

    def _marked(self) -> tuple[Array, Array, Array]:
        answers = self._answers[: self._count]
        labels = self._dataset.labels[answers["row"]]
        return answers, labels, answers["predicted"] == labels

    @property
    def accuracy(self) -> float:
        return float(self._marked()[2].mean())

    def marks(self) -> dict[str, Any]:
        (answers, _, right), methods = self._marked(), self._bundle.manifest.methods
        if (answers["predicted"] == NO_CLASS).all():
            raise SightcheckError(f"The model's output is not finite on {self._dataset.folder}: check the images.")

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
            "calibration": {name: sums.result()._asdict() for name, sums in self._sums.items()},
            "accepted": rules,
            "errors_found": {kind: self._found[kind] / errors for kind in kinds},
        }

    def exhibits(self) -> dict[str, Any]:
        (answers, labels, right), classes = self._marked(), self._bundle.manifest.classes
        risks = {}
        for score in "confidence", "probability":
            ranking = Ranking()
            ranking.add(answers[score], right)
            risks[score] = list(zip(COVERAGES, ranking.risks(COVERAGES), strict=True))
        answered = answers["predicted"] != NO_CLASS
        worst = np.sort(answers[answered & ~right], order="confidence")[::-1][:MISTAKES]
        return {
            "reliability": {name: sums.bins for name, sums in self._sums.items()},
            "risks": risks,
            "confusion": tabulate_confusion(labels[answered], answers["predicted"][answered], classes),
            "mistakes": [self._mistake(answer) for answer in worst],
        }

    def _mistake(self, answer: Array) -> dict[str, Any]:
        path, classes = self._dataset.paths[answer["row"]], self._bundle.manifest.classes
        return {
            "picture": as_picture(decode(path)),
            "file": as_text(path.relative_to(self._dataset.folder)),
            "truth": classes[self._dataset.labels[answer["row"]]],
            "called": classes[answer["predicted"]],
            "confidence": answer["confidence"],
            "probability": answer["probability"],
        }
