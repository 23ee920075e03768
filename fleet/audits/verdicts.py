"""Merging the stored answers. Each point of a frame is a task, and classes go by name, so model versions pool."""

from functools import cached_property
from operator import eq
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from sightcheck.fleet.audits.arrays import number
from sightcheck.fleet.audits.consensus import merge_labels
from sightcheck.fleet.audits.jury import Jury, Outcome
from sightcheck.fleet.audits.labellers import answers_count
from sightcheck.fleet.audits.layout import Answers
from sightcheck.fleet.audits.screening import Standing, grade_labellers

SURE = 0.95
CERTAIN = 1e9


class Verdict(NamedTuple):
    label: int | None
    agreement: float
    evidence: float | None
    """By how much the answers multiply the odds that the model is right."""


UNKNOWN = Verdict(None, 0, None)


class ClassJury(Jury):
    @staticmethod
    def gold_score(labels: Any, truth: Any) -> float:
        return fmean(map(eq, labels, truth))

    def standings(self) -> dict[int, Standing]:
        return self._weighed[1]

    def outcomes(self, counted: dict[int, list[Any]]) -> dict[int, Outcome]:
        outcomes = {}
        for key, frame in self.frames.items():
            points = [self._weighed[0].get((key, point), UNKNOWN) for point in range(len(frame.predictions))]
            if key in self.truths:
                pairs = zip(self.truths[key], frame.predictions, strict=True)
                points = [UNKNOWN if true is None else Verdict(true, 1, CERTAIN * (true == own)) for true, own in pairs]
            labels = [point.label if point.agreement >= SURE else None for point in points]
            sure = fmean(point.agreement for point in points) >= SURE
            outcomes[key] = Outcome(labels, [point.evidence for point in points], sure)
        return outcomes

    @cached_property
    def _weighed(self) -> tuple[dict[tuple[int, int], Verdict], dict[int, Standing]]:
        """Verdicts by sample and point, and standings by labeller."""
        frames, people, truths, flags = self.frames, self.people, self.truths, self.flags

        def name(sample: int, label: int | None) -> str | None:
            return None if label is None else self.names[frames[sample].class_list][label]

        rows = [
            ((task.sample, point), task.labeller, name(task.sample, label), label)
            for task in self.answered
            for point, label in enumerate(task.labels)
            if label is not None
        ]
        if all(people[row[1]].trusted for row in rows):
            return {}, {}
        (task, places), (worker, workers) = number(row[0] for row in rows), number(row[1] for row in rows)
        predicted = [name(sample, frames[sample].predictions[point]) for sample, point in places]
        numbers, classes = number([row[2] for row in rows] + predicted)
        answers, index = Answers(task, worker, numbers[: len(rows)]), {own: place for place, own in enumerate(classes)}
        true = (name(sample, truths[sample][point]) if sample in truths else None for sample, point in places)
        known = np.array([-1 if own is None else index[own] for own in true])
        decided = [people[key].trusted or people[key].overrule or key in flags for key in workers]
        ignored = [not answers_count(people[key], flags.get(key)) for key in workers]
        barred = np.where(list(map(bool, decided)), ignored, np.nan)
        consensus = merge_labels(answers, max(len(classes), 2), known, barred, asked=numbers[len(rows) :])

        labels = {rows[row][0]: rows[row][3] for row in np.flatnonzero(answers.label == consensus.label[task])}
        verdicts = {
            place: Verdict(labels[place], float(agreement), float(f"{evidence:.2g}") * (prediction is not None))
            for place, agreement, evidence, prediction in zip(places, *consensus[1:3], predicted, strict=True)
        }
        return verdicts, dict(zip(workers, grade_labellers(list(map(str, workers)), answers, consensus), strict=True))
