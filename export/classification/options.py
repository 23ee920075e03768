"""The options of `export` that only a classifier takes."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from sightcheck.export.options import FitOptions
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.options import Help
from sightcheck.runtime.messages.choices import DEFAULT, ESTIMATORS

MAX_TREES = 10_000
CONFIDENCE_LEVEL = 0.95

Mix = Sequence[str] | Mapping[str, float | str]
"""Entries such as `defect=2%`, or shares by class name."""


class ClassifierOptions(FitOptions):
    heading, ignored_elsewhere = "For classifiers", ("icos_confidence", "icos_support", "icos_trees")

    train_data: Annotated[Path | None, Help("Training images, for the training-data invariants.")] = None
    mix: Annotated[Mix, Help("A class's share of live frames, such as defect=2%.", "CLASS=SHARE")] = ()
    watch: Annotated[Sequence[str], Help("Report this class's rate and recall.", "CLASS")] = ()
    estimator: Annotated[str, Help(f"Fit one of {', '.join(ESTIMATORS)}.", "NAME")] = DEFAULT
    reclassify: Annotated[bool, Help("Let vector or matrix scaling change the predicted class.")] = False
    tolerance: Annotated[float | None, Help("The error to allow among accepted frames, such as 0.02.")] = None
    companions: Annotated[tuple[Path, Path] | None, Help("Two more models, for the vote and CRO.", "A B")] = None
    icos_confidence: Annotated[float, Help("The least share of one class in a leaf that ICOS keeps.")] = 0.99
    icos_support: Annotated[int, Help("A leaf that ICOS keeps holds more images than this.")] = 8
    icos_trees: Annotated[int, Help("The size of ICOS's forest.")] = 1000

    def check(self) -> None:
        if self.estimator not in (DEFAULT, *ESTIMATORS):
            raise SightcheckError(f"--estimator is {self.estimator!r}: choose {', '.join((DEFAULT, *ESTIMATORS))}.")
        if self.reclassify and self.calibrator not in ("vector", "matrix"):
            raise SightcheckError("Only two calibrators can --reclassify: add --calibrator vector, or matrix.")
        if self.tolerance is not None and not 0 < self.tolerance < 1:
            raise SightcheckError(f"--tolerance is {self.tolerance}: give a share between 0 and 1, such as 0.02.")
        if (self.estimator == "cro" or self.companions is not None) and len(self.companions or ()) != 2:
            raise SightcheckError("CRO and the vote need two more models: give --companions A.onnx B.onnx.")
        if not 0 < self.icos_confidence <= 1:
            raise SightcheckError(f"--icos-confidence is {self.icos_confidence}: give a share above 0, up to 1.")
        if self.icos_support < 0:
            raise SightcheckError(f"--icos-support is {self.icos_support}: give a number of images, 0 or more.")
        if not 1 <= self.icos_trees <= MAX_TREES:
            raise SightcheckError(f"--icos-trees is {self.icos_trees}: choose from 1 to {MAX_TREES}.")

    def wants(self, estimator: str) -> bool:
        return self.compare or self.estimator == estimator

    def require_enough(self, images: int) -> None:
        """A tolerance takes many images to prove, even without one error among them."""
        needed = math.log(1 - CONFIDENCE_LEVEL) / math.log1p(-self.tolerance) if self.tolerance else 0
        if images < needed:
            raise SightcheckError(
                f"{images} distinct images cannot prove a tolerance of {self.tolerance}, which takes "
                f"{needed + 0.5:,.0f} or more: add images, or raise --tolerance."
            )
