"""Which optional methods export fits."""

import math
from dataclasses import dataclass
from pathlib import Path

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.messages.method_names import CALIBRATORS, DEFAULT, ESTIMATORS, PIXEL_CALIBRATORS

BEST = "best"
MAX_TREES = 10_000
CONFIDENCE_LEVEL = 0.95


@dataclass(frozen=True)
class MethodOptions:
    compare: bool = False
    estimator: str = DEFAULT
    calibrator: str | None = None
    """By default a classifier takes one temperature, and a segmenter the best."""
    reclassify: bool = False
    tolerance: float | None = None
    companions: tuple[Path | str, Path | str] | None = None
    icos_confidence: float = 0.99
    icos_support: int = 8
    icos_trees: int = 1000

    def __post_init__(self) -> None:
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

    def require_suited(self, to_segmenter: bool, train_data: Path | None) -> None:
        if self.calibrator not in (None, *(names := (*(PIXEL_CALIBRATORS if to_segmenter else CALIBRATORS), BEST))):
            raise SightcheckError(f"--calibrator is {self.calibrator!r}: choose {', '.join(names)}.")
        for_classifiers = {
            "--estimator": self.estimator != DEFAULT,
            "--tolerance": self.tolerance,
            "--companions": self.companions,
            "--train-data": train_data,
        }
        if to_segmenter and (given := [option for option, value in for_classifiers.items() if value]):
            raise SightcheckError(f"{given[0]} is for classifiers, and the model is a segmenter: leave it out.")

    def wants(self, estimator: str) -> bool:
        return self.compare or self.estimator == estimator

    def require_enough(self, images: int) -> None:
        """Even without one error among them, it takes so many images to prove a tolerance."""
        needed = math.log(1 - CONFIDENCE_LEVEL) / math.log1p(-self.tolerance) if self.tolerance else 0
        if images < needed:
            raise SightcheckError(
                f"{images} distinct images cannot prove a tolerance of {self.tolerance}, which takes "
                f"{needed + 0.5:,.0f} or more: add images, or raise --tolerance."
            )
