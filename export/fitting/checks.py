"""Whether the model, its preprocessing and the labelled images fit together well enough to learn from."""

import math
from pathlib import Path

import numpy as np

from sightcheck.export.classification.class_tables import FOLDS
from sightcheck.export.classification.inference import Labelled
from sightcheck.export.fitting.near_duplicates import effective_count
from sightcheck.export.listing import ONE_EACH
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.errors import SightcheckError

MIN_IMAGES = 20
ENOUGH_ERRORS = 10
ENOUGH_A_CLASS = 10
NOTABLY_FEWER = 0.9
MAX_COPIES_IN_OTHER_CLASSES = 0.05
MIN_KAPPA = 0.15


def require_sound(clean: Labelled, classes: list[str], doubts: list[str]) -> None:
    """`doubts` name a better preprocessing, if one was found."""
    labels, predicted = clean.labels, clean.outputs.logits.argmax(1)
    if len(labels) < MIN_IMAGES or len(set(labels)) < 2:
        raise SightcheckError(
            f"There are {len(labels)} readable images, in {len(set(labels))} classes: "
            f"give at least {MIN_IMAGES} in two or more classes, and a few hundred if you can."
        )
    counts, calls = (np.bincount(values, minlength=len(classes)) for values in (labels, predicted))
    _require_skill(clean.right.mean(), counts, calls, "images", "--classes", doubts)

    # A weak class is mistaken for one that is itself found. Misnamed classes take each other's places.
    usual = {}
    for label in np.flatnonzero(counts >= 5).tolist():
        answers = np.bincount(predicted[labels == label])
        if answers.max() > 0.7 * counts[label]:
            usual[label] = int(answers.argmax())
    for label, answer in usual.items():
        if answer != label and usual.get(answer, answer) != answer:
            raise SightcheckError(
                " ".join(doubts)
                or f"The model calls most images of {classes[label]!r} {classes[answer]!r}, and those it calls "
                f"{classes[usual[answer]]!r}: the class order is wrong. List the names in output order with --classes."
            )


def require_one_label_each(clean: Labelled, paths: list[Path]) -> None:
    """A few copies in other classes are slips of labelling. Many are how folders hold several labels a picture."""
    _, firsts, pictures = np.unique(clean.outputs.image_stats, axis=0, return_index=True, return_inverse=True)
    originals = firsts[pictures.ravel()]
    copies = np.flatnonzero(clean.labels != clean.labels[originals])
    if len(copies) > MAX_COPIES_IN_OTHER_CLASSES * len(originals):
        one, other = (paths[clean.dataset_rows[row]] for row in (originals[copies[0]], copies[0]))
        raise SightcheckError(f"{len(copies)} images are also in another class, such as {one} and {other}: {ONE_EACH}.")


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


def require_two_classes(pixels_by_class: Array, masks: str = "The masks") -> None:
    if np.count_nonzero(pixels_by_class) < 2:
        raise SightcheckError(
            f"{masks} hold one class only, since 255 marks pixels without a label: number the classes from 0, "
            "so that black and white become 0 and 1."
        )


def require_sound_pixels(confusion: Array, doubts: list[str]) -> None:
    """A row for each true class."""
    require_two_classes(confusion.sum(1))
    order = "the masks' numbers, or --reduce-labels"
    _require_skill(confusion.trace() / confusion.sum(), confusion.sum(1), confusion.sum(0), "pixels", order, doubts)


def kappa(accuracy: float, chance: float) -> float:
    """Cohen's: the share of the way from chance to 100%."""
    return (accuracy - chance) / (1 - chance + 1e-9)


def _require_skill(accuracy: float, counts: Array, calls: Array, unit: str, order: str, doubts: list[str]) -> None:
    chance = (counts / counts.sum()) @ (calls / calls.sum())
    if kappa(accuracy, chance) < MIN_KAPPA:
        cause = " ".join(doubts) or (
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


def unchecked_variance(clean: Labelled) -> float:
    """Up to 4 points of doubt. Without errors to learn from, the images may be ones that the model has memorised."""
    return float(0.04 * max(0, 1 - clean.distinct_errors / ENOUGH_ERRORS)) ** 2


def advise(clean: Labelled, classes: list[str], left_out_error: float) -> list[str]:
    images, errors = round(effective_count(clean.scenes)), clean.distinct_errors
    counts, advice = np.bincount(clean.labels, minlength=len(classes)), advise_of_repeats(clean.scenes)
    if errors < ENOUGH_ERRORS:
        advice.append(
            f"There are almost no errors to learn from ({errors} in {clean.scenes.max() + 1} scenes): the images are "
            "too few, or the model was trained on them. Intervals are wider for it; export again with more images "
            "that it has not seen."
        )
    advice += advise_of_missing(counts, classes)
    error = max(1 - clean.right.mean(), 1 / images)
    luck = math.sqrt(error * clean.right.mean() / images)
    if errors < ENOUGH_ERRORS or luck > left_out_error / 3 or images < ENOUGH_A_CLASS * len(classes):
        wanted = max(4 * images, ENOUGH_A_CLASS * len(classes))
        advice.append(
            f"More calibration images would help: try {wanted:,} distinct ones. "
            f"By chance alone, these leave the baseline off by about {100 * luck:.1f} points."
        )
    else:
        advice.append("More calibration images would help little: most of the error comes from unforeseen faults.")
    return advice
