"""A classifier in a bundle made without labels."""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.invariants import NO_CLASS
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.tasks.base import Scoring
from sightcheck.runtime.tasks.classification import ClassificationTask
from sightcheck.runtime.tasks.unlabelled import UnlabelledTask


class Uncalibrated(NamedTuple):
    temperature: float


class UnlabelledClassification(UnlabelledTask, ClassificationTask):
    tables_type = Uncalibrated

    def answer(self, batch: Batch, row: int, scoring: Scoring) -> None:
        logits = batch.outputs.logits[row]
        is_finite = np.isfinite(logits).all()
        scoring.prediction[row] = logits.argmax() if is_finite else NO_CLASS
        scoring.probability[row] = scoring.confidence[row] = is_finite and 1 / np.exp(logits - logits.max()).sum()
