"""Answers laid out for merging. Only the cells of confusion matrices that occur are stored."""

from typing import NamedTuple

import numpy as np

from sightcheck.fleet.audits.arrays import Array, group_sums, groups
from sightcheck.runtime.common.errors import SightcheckError

FEW_CLASSES = 6
"""With more, a task weighs only the classes that somebody chose, and all the others as one."""
MAX_PAIRS = 12_000_000


class Answers(NamedTuple):
    """Arrays of [answers], with everything numbered from 0. A worker answers a task once."""

    task: Array
    worker: Array
    label: Array


class Layout:
    """Each task's candidate classes, and each pair of an answer with a candidate of its task."""

    def __init__(self, answers: Answers, classes: int) -> None:
        tasks, width = answers.task.max() + 1, classes + 1
        always = np.arange(classes) if classes <= FEW_CLASSES else np.array([classes])
        chosen = answers.task * width + answers.label
        keys = np.union1d(chosen, (np.arange(tasks)[:, None] * width + always).ravel())
        self.task, self.truth = np.divmod(keys, width)
        self.named = self.truth < classes
        self.first = np.searchsorted(self.task, np.arange(tasks))
        self.chosen = np.searchsorted(keys, chosen)
        """[answers]: the candidate that it names."""
        counts = np.bincount(self.task)[answers.task]
        if counts.sum() > MAX_PAIRS:
            raise SightcheckError("There are too many answers to merge at once: split them by task.")
        self.answer, starts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
        self.candidate = np.arange(counts.sum()) + (self.first[answers.task] - starts)[self.answer]
        self.agreeing = starts + self.chosen - self.first[answers.task]
        """[answers]: its pair with the candidate that it names."""
        truth, label = self.truth[self.candidate], answers.label[self.answer]
        self.crowd_cell, self.worker_row = groups(truth, label), groups(answers.worker[self.answer], truth)
        self.worker_cell = groups(self.worker_row, label)

    def find(self, classes: Array) -> Array:
        """[tasks]: the candidate for the class, or else its last one, which stands for all the others."""
        places: Array = np.append(self.first[1:], len(self.task)) - 1
        matches = np.flatnonzero(self.truth == classes[self.task])
        places[self.task[matches]] = matches
        return places

    def shares(self, logs: Array) -> Array:
        weights = np.exp(logs - np.maximum.reduceat(logs, self.first)[self.task])
        return np.asarray(weights / group_sums(self.task, weights))

    def without_each(self, logs: Array, evidence: Array) -> Array:
        """[pairs]: the chance of its candidate by the task's other answers."""
        weights = self.shares(logs)[self.candidate] / np.exp(evidence)
        return np.asarray(weights / group_sums(self.answer, weights))

    def fit(self, by_others: Array, likelihood: Array, weights: Array) -> float:
        """How well each answer is predicted from the others."""
        return float(weights @ np.log(np.bincount(self.answer, by_others * likelihood)))
