"""Whether a classifier and its labelled images fit together well enough to learn from, and what would help."""

import math
from pathlib import Path

import numpy as np

from sightcheck.export.class_order import describe_wrong_order
from sightcheck.export.classification.inference import LabelledOutputs
from sightcheck.export.fitting.checks import MIN_IMAGES, advise_of_missing, advise_of_repeats, require_skill
from sightcheck.export.fitting.near_duplicates import effective_count
from sightcheck.export.listing import ONE_EACH
from sightcheck.runtime.common.errors import SightcheckError

ENOUGH_ERRORS = 10
ENOUGH_A_CLASS = 10
MAX_COPIES_IN_OTHER_CLASSES = 0.05


def require_sound(clean: LabelledOutputs, classes: list[str], hints: list[str]) -> None:
    """`hints` name a better preprocessing, if one was found."""
    labels, predicted = clean.labels, clean.outputs.logits.argmax(1)
    if len(labels) < MIN_IMAGES or len(set(labels)) < 2:
        raise SightcheckError(
            f"There are {len(labels)} readable images, in {len(set(labels))} classes: "
            f"give at least {MIN_IMAGES} in two or more classes, and a few hundred if you can."
        )
    counts, answered = (np.bincount(values, minlength=len(classes)) for values in (labels, predicted))
    require_skill(clean.right.mean(), counts, answered, "images", "--classes", hints)
    if wrong := describe_wrong_order(labels, predicted, classes, "images"):
        raise SightcheckError(" ".join(hints) or wrong)


def require_one_label_each(clean: LabelledOutputs, paths: list[Path]) -> None:
    """A few copies in other classes are slips of labelling. Many are how folders hold several labels a picture."""
    _, firsts, pictures = np.unique(clean.outputs.image_stats, axis=0, return_index=True, return_inverse=True)
    originals = firsts[pictures.ravel()]
    copies = np.flatnonzero(clean.labels != clean.labels[originals])
    if len(copies) > MAX_COPIES_IN_OTHER_CLASSES * len(originals):
        one, other = (paths[clean.dataset_rows[row]] for row in (originals[copies[0]], copies[0]))
        raise SightcheckError(f"{len(copies)} images are also in another class, such as {one} and {other}: {ONE_EACH}.")


def unchecked_variance(clean: LabelledOutputs) -> float:
    """A variance of up to 4 points, squared. With no errors to learn from, the model may have memorised the images."""
    return float(0.04 * max(0, 1 - clean.distinct_errors / ENOUGH_ERRORS)) ** 2


def advise(clean: LabelledOutputs, classes: list[str], left_out_error: float) -> list[str]:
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
    sampling_error = math.sqrt(error * clean.right.mean() / images)
    if errors < ENOUGH_ERRORS or sampling_error > left_out_error / 3 or images < ENOUGH_A_CLASS * len(classes):
        wanted = max(4 * images, ENOUGH_A_CLASS * len(classes))
        advice.append(
            f"More calibration images would help: try {wanted:,} distinct ones. "
            f"By chance alone, these leave the baseline off by about {100 * sampling_error:.1f} points."
        )
    else:
        advice.append("More calibration images would help little: most of the error comes from unforeseen faults.")
    return advice
