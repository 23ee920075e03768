"""The kinds of reversal, and the second inference that tests a classifier's frame for one."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from sightcheck.kernels.compiler import bind
from sightcheck.kernels.context import ClassTables
from sightcheck.kernels.reversals import (
    ALL_TESTS,
    DECISIVE_TESTS,
    DOUBTED,
    DUE,
    FOUND,
    NEXT_FRAME,
    NO_REVERSAL,
    SUSPECTED,
    Judged,
    follow_frames,
    likeliest,
    no_suspicion,
    weigh_test,
)
from sightcheck.kernels.signals import read_alone
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.messages.report import Cause
from sightcheck.runtime.tasks.base import Scoring


class Reversal(NamedTuple):
    apply: Callable[[Image], Image]
    undone_by: int
    cause: Cause
    undecided_cause: Cause
    """While a change of class mix would look the same."""
    eases_faults: bool = False
    """Whether turning back may also improve a picture that is spoilt in another way."""


def _kind(function: Callable[..., object], code: int) -> Callable[[Image], Image]:
    return lambda image: np.asarray(function(image, code))


KINDS = (
    Reversal(_kind(cv2.flip, 1), 0, "mirrored", "mirrored or class mix"),
    Reversal(_kind(cv2.flip, 0), 1, "upside down", "upside down or class mix"),
    Reversal(_kind(cv2.rotate, cv2.ROTATE_180), 2, "upside down", "upside down or class mix"),
    Reversal(_kind(cv2.rotate, cv2.ROTATE_90_CLOCKWISE), 4, "turned", "turned or class mix"),
    Reversal(_kind(cv2.rotate, cv2.ROTATE_90_COUNTERCLOCKWISE), 3, "turned", "turned or class mix"),
    Reversal(_kind(cv2.cvtColor, cv2.COLOR_BGR2RGB), 5, "swapped channels", "swapped channels or class mix", True),
    Reversal(lambda image: np.asarray(cv2.transpose(image)), 6, "turned", "turned or class mix"),
    Reversal(lambda image: np.asarray(cv2.flip(cv2.transpose(image), -1)), 7, "turned", "turned or class mix"),
)
"""Bundles store places in this list."""


class ReversalWatch:
    STORED = {"suspicion": "_suspicion"}

    def __init__(self, tables: ClassTables) -> None:
        self._tables, self._suspicion = tables, no_suspicion(tables.reversals)
        self._kinds = [KINDS[place] for place in tables.reversals.kinds]
        self._spare: Batch | None = None

    @property
    def cause(self) -> Cause | None:
        """The name of a reversal that is found, or else of one in doubt."""
        if (row := likeliest(self._suspicion, DECISIVE_TESTS, FOUND)) != NO_REVERSAL:
            return self._kinds[row].cause
        row = likeliest(self._suspicion, ALL_TESTS, DOUBTED)
        return None if row == NO_REVERSAL else self._kinds[row].undecided_cause

    def prepare(self, scoring: Scoring) -> Callable[[Batch], None]:
        """A function that amends the verdicts on a batch."""
        tables, cursor = self._tables, np.array([0, NO_REVERSAL])
        judged = Judged._make(getattr(scoring, name) for name in Judged._fields)
        residual = np.zeros(len(scoring.shift_axes), np.float32)
        back = Judged._make(np.zeros_like(array[:1]) for array in judged)
        logits, taps = np.zeros(len(tables.prior), np.float32), np.zeros_like(back.features[0])
        follow = bind(follow_frames, judged, tables.reversals, self._suspicion, cursor)
        read = bind(read_alone, logits, taps, scoring.scaler, tables, scoring.shift_axes, back, residual)
        weigh = bind(weigh_test, judged, back, residual, tables.reversals, self._suspicion, cursor)

        def test(batch: Batch) -> None:
            picture = KINDS[self._kinds[cursor[DUE]].undone_by].apply(batch.images[cursor[NEXT_FRAME]])
            spare = self._spare = self._spare or Batch(batch.backend, 1, prepared=True)
            (logits[:],), (taps[:],), _ = spare.infer([Frame(picture, 0, "")]).outputs
            read()
            weigh()

        def amend(batch: Batch) -> None:
            follow()
            while cursor[DUE] != NO_REVERSAL:
                if batch.backend.runs_graph:
                    test(batch)
                else:  # the user's own engine cannot be asked, so the suspicion stands as long as the lean
                    self._suspicion.evidence[cursor[DUE], ALL_TESTS] = SUSPECTED
                follow()

        return amend
