"""Whether the model, its preprocessing and the labelled images fit together well enough to learn from."""

import numpy as np

from sightcheck.export.fitting.metaset import FOLDS
from sightcheck.export.fitting.near_duplicates import effective_count
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.errors import SightcheckError

MIN_IMAGES = 20
NOTABLY_FEWER = 0.9
MIN_KAPPA = 0.15


def require_scenes(scenes: Array) -> None:
    if (count := len(np.unique(scenes))) < FOLDS:
        raise SightcheckError(
            f"The images are near-duplicates, such as frames of one video, and show too few scenes ({count}) to hold "
            "any out: add images from other places and times."
        )


def advise_of_repeats(scenes: Array) -> list[str]:
    if (distinct := effective_count(scenes)) > NOTABLY_FEWER * len(scenes):
        return []
    return [
        f"Some images are near-duplicates, such as frames of one video: the {len(scenes):,} show {scenes.max() + 1:,} "
        f"scenes, and count as {distinct:,.0f} distinct images. New scenes help more than further frames."
    ]


def kappa(accuracy: float, chance: float) -> float:
    """Cohen's kappa: the share of the way from chance to 100%."""
    return (accuracy - chance) / (1 - chance + 1e-9)


def require_skill(accuracy: float, counts: Array, predicted: Array, unit: str, order: str, hints: list[str]) -> None:
    """The arrays are [classes]: the labels and answers of each. `hints` name a better preprocessing, if any."""
    chance = (counts / counts.sum()) @ (predicted / predicted.sum())
    if kappa(accuracy, chance) < MIN_KAPPA:
        cause = " ".join(hints) or (
            f"None of the usual kinds of preprocessing does better: check the class order ({order}), --mean and --std."
        )
        raise SightcheckError(
            f"The model is right on {accuracy:.1%} of the {unit}, and chance gives {chance:.1%}. {cause}"
        )


def advise_of_missing(counts: Array, classes: list[str]) -> list[str]:
    if not (missing := int((counts == 0).sum())):
        return []
    return [
        f"{missing} of {len(classes)} classes have no image, such as {classes[counts.argmin()]!r}. "
        "Where they occur, the estimate is less sure."
    ]
