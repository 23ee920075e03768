"""The seam between a trial and a task's labels, and what the two tasks' markers share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np

from sightcheck.export.dataset import Dataset
from sightcheck.export.evaluation.ranking import Ranking
from sightcheck.export.fitting.edits import Edit
from sightcheck.export.fitting.metaset import StreamPlan
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.messages.report import Report
from sightcheck.runtime.methods.calibrators import split_top
from sightcheck.runtime.tasks.frame_result import FrameResult

COVERAGES = np.linspace(0.02, 1, 50)


class Scorer(Protocol):
    def add(self, rows: list[int], batch: Batch, results: list[FrameResult]) -> None: ...

    @property
    def accuracy(self) -> float | None:
        """None if nothing had a label."""


class Marker(Scorer, Protocol):
    """A task's part. It alone holds one set's labels, and marks the answers as they stream by."""

    template: ClassVar[str]
    """Extends `report.html` with the task's sections."""
    fewest_fault_images: ClassVar[int]
    skipped_edits: ClassVar[tuple[Edit, ...]]

    @staticmethod
    def read(bundle: Bundle, source: Path) -> Dataset:
        """In an order that tells nothing of the labels."""

    def __init__(self, bundle: Bundle, dataset: Dataset) -> None: ...

    def marks(self, report: Report, first: Any) -> dict[str, Any]:
        """The task's own fields of `Evaluation`. `first` is the first set's marker, which may be this one."""

    def exhibits(self) -> dict[str, Any]:
        """What the template draws."""

    def under_fault(self, plan: StreamPlan, images: Image) -> tuple[Iterable[Image], Scorer]:
        """The set's images, given at the model's size, as the plan edits them, and what scores the answers to those."""


def oracle_probabilities(bundle: Bundle, logits: Array, predicted: Array, probability: Array) -> Array:
    """The oracle speaks only of the predicted class. The others share the rest as under one temperature."""
    shares = split_top(logits / bundle.manifest.measured.temperature)[1] * (1 - probability[:, None])
    shares[np.arange(len(shares)), predicted] = probability
    return np.asarray(shares)


def risk_curve(ranking: Ranking) -> list[tuple[float, float]]:
    return list(zip(COVERAGES, ranking.risks(COVERAGES), strict=True))
