"""Merging the stored answers. Each point of a frame is a task, and classes go by name, so model versions pool."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sightcheck.fleet.audits.arrays import number
from sightcheck.fleet.audits.conduct import Truths
from sightcheck.fleet.audits.consensus import merge_labels
from sightcheck.fleet.audits.labellers import answers_count
from sightcheck.fleet.audits.layout import Answers
from sightcheck.fleet.audits.screening import Standing, grade_labellers

Rows = dict[int, Any]
"""A table's rows by id."""


class Verdict(NamedTuple):
    label: int | None
    confidence: float
    evidence: float | None
    """By how much the answers multiply the odds that the model is right."""


def weigh_answers(
    answered: Sequence[Any],
    frames: Rows,
    names: dict[str, list[str]],
    people: Rows,
    truths: Truths,
    flags: dict[int, str],
) -> tuple[dict[tuple[int, int], Verdict], dict[int, Standing]]:
    """Verdicts by sample and point, and standings by labeller."""

    def name(sample: int, label: int | None) -> str | None:
        return None if label is None else names[frames[sample].class_list][label]

    rows = [
        ((task.sample, point), task.labeller, name(task.sample, label), label)
        for task in answered
        for point, label in enumerate(task.labels)
        if label is not None
    ]
    if not rows:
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
        place: Verdict(labels[place], float(confidence), float(f"{evidence:.2g}") * (prediction is not None))
        for place, confidence, evidence, prediction in zip(places, *consensus[1:3], predicted, strict=True)
    }
    return verdicts, dict(zip(workers, grade_labellers(list(map(str, workers)), answers, consensus), strict=True))
