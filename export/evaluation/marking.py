"""The seam between a trial and a task's labels, and what the markers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from sightcheck.export.dataset import Dataset
from sightcheck.export.evaluation.page import as_picture
from sightcheck.export.evaluation.ranking import Ranking
from sightcheck.export.evaluation.results import Evaluation
from sightcheck.export.fitting.edits import Edit
from sightcheck.export.fitting.metaset import StreamPlan
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.frames.image_files import decode
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.messages.report import Report
from sightcheck.runtime.methods.calibrators import split_top
from sightcheck.runtime.tasks.frame_result import FrameResult

COVERAGES = np.linspace(0.02, 1, 50)
FLATTERING_OVERLAP = 0.02
Level = Literal["good", "care", "stop"]


class Advice(NamedTuple):
    level: Level
    action: str
    reason: str


class ImageMark(NamedTuple):
    """One image's part in the accuracy, which is a ratio of two sums."""

    numerator: int
    denominator: int
    answer: str
    """What the model made of it, in a few words."""
    group: int = 0
    """Images of different groups are never of one scene."""

    @property
    def errors(self) -> int:
        return self.denominator - self.numerator


class Marker(ABC):
    """A task's part in `evaluate`. It alone holds one set's labels, and marks the answers as they stream by."""

    template: ClassVar[Path]
    """Extends `report.html` with the task's sections."""
    unit: ClassVar[str]
    """What is right or wrong."""
    accuracy_name: ClassVar[str]
    enough_images: ClassVar[int]
    """A smaller set proves little."""
    fewest_fault_images: ClassVar[int]
    skipped_edits: ClassVar[tuple[Edit, ...]] = ()
    result_type: ClassVar[type[Evaluation]] = Evaluation

    def __init__(self, bundle: Bundle, dataset: Dataset) -> None:
        self._bundle, self._dataset, self._classes = bundle, dataset, bundle.manifest.classes
        self.by_image: dict[Path, ImageMark] = {}
        """`add` fills it."""

    @staticmethod
    @abstractmethod
    def read(bundle: Bundle, source: Path) -> Dataset:
        """The labelled set, in an order that tells nothing of the labels."""

    @abstractmethod
    def add(self, rows: list[int], batch: Batch, results: list[FrameResult]) -> None:
        """Marks the answers for these rows of the set."""

    @abstractmethod
    def labelled_as(self) -> object:
        """What the labels mean to this bundle. Two bundles can be compared only if it is equal."""

    @abstractmethod
    def marks(self, report: Report, first: Any) -> dict[str, Any]:
        """The task's own fields of the evaluation. `first` is the first set's marker, which may be this one."""

    @abstractmethod
    def exhibits(self) -> dict[str, Any]:
        """What the template draws."""

    def exhibit(self, path: Path) -> Any:
        """What the template draws of one marked image."""
        return as_picture(decode(path))

    @abstractmethod
    def edit(self, plan: StreamPlan, images: Image, truths: Any) -> Iterable[tuple[Image, Any]]:
        """Some of the set's `examples`, as the plan edits them."""

    @abstractmethod
    def accuracy_of(self, answers: Iterable[tuple[FrameResult, Any]]) -> float | None:
        """The accuracy of results, each given with its edited truth. None if nothing had a label."""

    @classmethod
    @abstractmethod
    def advise(cls, sets: list[Evaluation]) -> Iterator[Advice]:
        """The advice that only this task gives."""

    @staticmethod
    def summary_lines(each: Evaluation) -> Iterable[str]:
        """The task's own lines on one set, for a terminal."""
        return ()

    @classmethod
    def is_telling(cls, each: Evaluation) -> bool:
        """Any set can give a warning, but it takes enough new images to give an assurance."""
        return each.frames >= cls.enough_images and (each.overlap or 0) < FLATTERING_OVERLAP * each.frames


def oracle_probabilities(bundle: Bundle, logits: Array, predicted: Array, probability: Array) -> Array:
    """[samples, classes]. The oracle speaks only of the prediction; the others share the rest as by temperature."""
    shares = split_top(logits / bundle.manifest.measured.temperature)[1] * (1 - probability[:, None])
    shares[np.arange(len(shares)), predicted] = probability
    return np.asarray(shares)


def risk_curve(ranking: Ranking) -> list[tuple[float, float]]:
    return list(zip(COVERAGES, ranking.risks(COVERAGES), strict=True))
