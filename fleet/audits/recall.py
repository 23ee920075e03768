"""The recall of a rare class, from the audited frames and their chances of being drawn."""

from collections.abc import Sequence
from typing import NamedTuple

from sightcheck.runtime.common.wilson import wilson

LEAST_AUDITS = 10
"""The audits needed among frames predicted as the class, and again among the others."""


class Audited(NamedTuple):
    frames: float
    """How many frames the audit stands for."""
    prediction: str | None
    label: str | None
    """None where the label is unsettled."""


def audited_recall(name: str, audits: Sequence[Audited]) -> tuple[float, float, float] | None:
    """The estimate and its 90% interval. The frames that the model found and those that it missed are counted apart."""
    found, missed = ([each for each in audits if (each.prediction == name) == hit] for hit in (True, False))
    if min(len(found), len(missed)) < LEAST_AUDITS or all(each.label != name for each in audits):
        return None
    (hits, least_hits, most_hits), (misses, least_misses, most_misses) = (_frames_of(name, p) for p in (found, missed))
    return hits / (hits + misses), least_hits / (least_hits + most_misses), most_hits / (most_hits + least_misses)


def _frames_of(name: str, audits: Sequence[Audited]) -> tuple[float, float, float]:
    """How many frames truly show the class, and bounds in which the unsettled ones all do not, or all do."""
    frames = sum(each.frames for each in audits)
    count = frames**2 / sum(each.frames**2 for each in audits)
    sure, unsettled = (sum(each.frames for each in audits if each.label == label) for label in (name, None))
    return sure, frames * wilson(sure / frames, count)[0], frames * wilson((sure + unsettled) / frames, count)[1]
