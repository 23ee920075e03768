"""Checks, on the calibration images, that export reads a classifier's outputs as its users do."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sightcheck.export.classification.graph import ClassifierGraph, ScoreKind
from sightcheck.export.classification.inference import LabelledOutputs
from sightcheck.export.dataset import even_rows
from sightcheck.export.graphs.outputs import ONE_LABEL
from sightcheck.export.options import HeadOptions
from sightcheck.runtime.backends.base import IMAGES, LOGITS
from sightcheck.runtime.backends.onnx_session import open_session
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.threads import usable_cores
from sightcheck.runtime.frames.image_files import image_of
from sightcheck.runtime.frames.images import Image

log = logging.getLogger(__name__)

CHECKED_IMAGES, MOST_DIFFERENT = 100, 0.01
NOTABLE_GAIN, NOTABLE_GAP = 0.1, 0.02
LEAST_EXACT, LEAST_BLANK = 2 / 3, 0.02
SATURATED = 0.02
"""Sigmoids come this near to both 0 and 1, however the graph spells them. Cosines do not."""


def require_own_answers(graph: ClassifierGraph, pictures: Sequence[Image | Path], options: HeadOptions) -> None:
    """Where the model also gives a label, each of its labels must go with one class that is read from the scores."""
    if not graph.answering or options.threshold is not None:
        return
    session, image = open_session(graph.answering, usable_cores()), np.empty(graph.preprocessing.shape, np.uint8)
    names = [output.name for output in session.get_outputs() if output.name != LOGITS]
    rows = []
    for picture in (pictures[row] for row in even_rows(len(pictures), CHECKED_IMAGES)):
        if (decoded := image_of(picture)) is not None:
            graph.preprocessing.framing.fit_into(image, decoded)
            rows.append(session.run([LOGITS, *names], {IMAGES: image[None]}))
    ours = np.array([logits.argmax() for logits, *_ in rows], np.intp)
    for column, name in enumerate(names, 1):
        labels, theirs = np.unique([str(row[column].item()) for row in rows], return_inverse=True)
        np.add.at(pairs := np.zeros((graph.classes, len(labels)), int), (ours, theirs), 1)
        different = len(rows) - min(pairs.max(axis, initial=0).sum() for axis in (0, 1))
        if different > MOST_DIFFERENT * len(rows):
            problem = (
                f"The model's own `{name}` differs from what its scores give, on {different} of {len(rows)} images"
            )
            if graph.scores is ScoreKind.LOG_ODDS:
                raise SightcheckError(f"{problem}: give --threshold the score above which it answers the second class.")
            if graph.classes == 2 and not options.output:
                raise SightcheckError(
                    f"{problem}: choose an output with --output, or give --threshold the second class's probability "
                    "above which that is the answer."
                )
            if not options.output:
                raise SightcheckError(f"{problem}: to watch the top score all the same, name the scores with --output.")
            log.warning("%s. The top score is watched.", problem)


def advise_of_threshold(graph: ClassifierGraph, clean: LabelledOutputs) -> list[str]:
    """One score that the graph does not explain is taken for a logit, and may be none."""
    if graph.scores is ScoreKind.ANOMALY and np.ptp(clean.outputs.logits.argmax(1)) == 0:
        return ["Every image's score lies on one side of the threshold: check --threshold, and the preprocessing."]
    if graph.scores is not ScoreKind.LOG_ODDS:
        return []
    scores = np.diff(clean.outputs.logits, axis=1)[:, 0]
    if scores.min() >= 0 and scores.max() > scores.min():
        raise SightcheckError(
            f"The model's one score runs from {scores.min():.3g} to {scores.max():.3g}, so it is no logit. For a "
            "probability or an anomaly score, give --threshold the score above which the answer is the second class."
        )
    limits = np.unique(scores)
    first, second = (np.searchsorted(np.sort(scores[clean.labels == label]), limits, "right") for label in (0, 1))
    accuracies = (first + second[-1] - second) / len(scores)
    if accuracies.max() < max(clean.right.mean(), np.bincount(clean.labels).max() / len(scores)) + NOTABLE_GAIN:
        return []
    return [
        f"The model's one score is read as a logit, which parts the classes at 0. At {limits[accuracies.argmax()]:.3g} "
        f"it would be right on {accuracies.max():.1%}: if your program uses a threshold, give it as --threshold."
    ]


def advise_of_several_labels(graph: ClassifierGraph, clean: LabelledOutputs) -> list[str]:
    """Trained against the rest, a class is mostly alone above 0, and some images have none. A softmax ignores 0."""
    if graph.scores is not ScoreKind.LOGITS:
        return []
    if 0 <= clean.outputs.logits.min() < SATURATED and 1 - SATURATED < clean.outputs.logits.max() <= 1:
        raise SightcheckError(f"The model's scores each run from 0 to 1, as a sigmoid's do. {ONE_LABEL}")
    above, top = clean.outputs.logits > 0, clean.right.mean()
    exact = np.mean(above[np.arange(len(above)), clean.labels] & (above.sum(1) == 1))
    has_blanks = np.mean(~above.any(1)) >= LEAST_BLANK
    if not (has_blanks and LEAST_EXACT * top < exact < top - NOTABLE_GAP):
        return []
    return [
        "The scores look like those of a multi-label model without its sigmoids. Every figure is of the top class "
        f"only. A program that takes each class above 0 gets all of them right on {exact:.1%} of these images, and "
        f"not {top:.1%}; that is not watched."
    ]
