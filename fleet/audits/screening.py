"""Grading workers, and the tests that flag spammers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sightcheck.fleet.audits.arrays import Array, group_sums, groups
from sightcheck.fleet.audits.consensus import Consensus
from sightcheck.fleet.audits.layout import Answers

MIN_SIMILARITY = 0.8
MAX_REPETITION = 1.6
RECENT_TASKS = 50
MIN_TASKS = 10
GRADES = (("A", 0.9), ("B", 0.75), ("C", 0.0))


class Standing(NamedTuple):
    worker: str
    tasks: int
    skill: float
    """(passed + 1) / (attempted + 2), over the tasks that could be checked."""
    grade: str | None
    """A, B or C, or None before ten checked tasks."""
    flag: str | None
    """Why the worker looks like a spammer."""


def standing_of(worker: str, tasks: int, passed: float, attempted: float, flag: str | None) -> Standing:
    skill = float((passed + 1) / (attempted + 2))
    grade = next(name for name, least in GRADES if skill >= least) if attempted >= MIN_TASKS else None
    return Standing(worker, int(tasks), skill, "C" if flag else grade, flag)


def repetition(task: Array, worker: Array, pattern: Array, workers: int) -> Array:
    """The action-sequence test: how much each worker repeats patterns that peers do not share, over the median worker.

    Takes arrays of [answers] in order of time, where `pattern` numbers what the worker did. Gives [workers].
    Too few shared tasks give 0.
    """
    peers = group_sums(task) - 1
    unlike = 1 - (group_sums(groups(task, pattern)) - 1) / np.maximum(peers, 1)
    rows = np.flatnonzero(peers)
    rows = rows[np.argsort(worker[rows], kind="stable")]
    rows = rows[np.searchsorted(worker[rows], worker[rows], "right") - np.arange(len(rows)) <= RECENT_TASKS]
    counts = np.bincount(worker[rows], minlength=workers)
    scores = np.bincount(worker[rows], group_sums(groups(worker[rows], pattern[rows])) * unlike[rows], workers)
    scores = np.where(counts >= MIN_TASKS, scores / np.maximum(counts, 1) ** 2, 0)
    usual = np.median(scores[counts >= MIN_TASKS]) if (counts >= MIN_TASKS).any() else 0
    return np.asarray(scores / max(float(usual), 0.05))


def repeats(ratio: float, what: str) -> str:
    test = f" (action-sequence test: {ratio:.1f}, limit {MAX_REPETITION})" if ratio > MAX_REPETITION else ""
    return f"uniform: {what} where peers do not{test}"


def grade_labellers(names: Sequence[str], answers: Answers, consensus: Consensus) -> list[Standing]:
    """Without gold tasks, the consensus stands in for the truth.

    For classes, similarity is equality. Everyone fails that on hard tasks, so a flag needs failures as by chance.
    """
    worker, checked = answers.worker, consensus.checked
    tasks, passed, attempted = (np.bincount(worker, weight) for weight in (None, checked * consensus.right, checked))
    sameness = np.bincount(worker, group_sums(groups(worker, answers.label))) / tasks**2
    ratios, flags = repetition(*answers, len(names)), list[str | None]([None] * len(names))
    for index in np.flatnonzero(consensus.spam > 0.5):
        share = passed[index] / max(attempted[index], 1)
        flags[index] = f"random: matches the consensus on {share:.0%} of {attempted[index]:.0f} answers, like guessing"
        if sameness[index] > 0.8:
            flags[index] = repeats(ratios[index], "repeats one answer")
    return list(map(standing_of, names, tasks, passed, attempted, flags))
