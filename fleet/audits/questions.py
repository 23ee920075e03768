"""What each kind of question takes as an answer, and shows as its pre-labels."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple

from sightcheck.runtime.messages.audit_sample import AT_POINTS, WHOLE_IMAGE, WITH_BOXES

CANNOT_TELL = [None]
"""The answer of one who cannot draw a frame's boxes. An empty list says that it shows no object."""
MOST_DRAWN = 200
"""So many boxes, with their actions, fit in a request's body."""


class Asking(NamedTuple):
    """Each function takes a sample's row first."""

    problem: Callable[[Any, list[Any], int], str | None]
    """What is wrong with an answer, given the number of classes."""
    predicted: Callable[[Any], list[Any]]
    """The model's output, as an answer."""
    spoilt: Callable[[Any, Any, int], Any]
    """A wrong pre-label in place of the right one at an index, given the number of classes."""


def _class_problem(sample: Any, labels: list[Any], classes: int) -> str | None:
    known = all(label is None or (isinstance(label, int) and label < classes) for label in labels)
    if known and len(labels) == len(sample.predictions):
        return None
    return f"Send {len(sample.predictions)} labels, each null or a number under {classes}."


def _other_class(sample: Any, place: int, classes: int) -> Any:
    truth, predicted = sample.labels[place], sample.predictions[place]
    other = (truth + random.randint(1, max(classes - 1, 1))) % classes
    return other if predicted in (truth, None) else predicted


def _box_problem(_sample: Any, labels: list[Any], classes: int) -> str | None:
    sound = (isinstance(box, tuple) and box[0] < box[2] and box[1] < box[3] and box[4] < classes for box in labels)
    if labels == CANNOT_TELL or (len(labels) <= MOST_DRAWN and all(sound)):
        return None
    return f"Send [null], or up to {MOST_DRAWN} boxes: left, top, right, bottom, a class under {classes}, and 0 or 1."


def _predicted_boxes(sample: Any) -> list[Any]:
    return [[*box[:5], 0] for box in sample.boxes if box[0] < box[2] and box[1] < box[3]][:MOST_DRAWN]


def _other_box(sample: Any, place: int, _classes: int) -> Any:
    """A box on one corner of its object, which nobody who looks would keep."""
    left, top, right, bottom, *rest = sample.labels[place]
    across = sorted([random.choice([left, right]), round((left + right) / 2, 6)])
    down = sorted([random.choice([top, bottom]), round((top + bottom) / 2, 6)])
    return [across[0], down[0], across[1], down[1], *rest]


_CLASSES = Asking(_class_problem, lambda sample: list(sample.predictions), _other_class)
ASKING = {WHOLE_IMAGE: _CLASSES, AT_POINTS: _CLASSES, WITH_BOXES: Asking(_box_problem, _predicted_boxes, _other_box)}
