"""The tests that need more than a labeller's answers: gold tasks, and what they do with pre-labels."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from operator import eq
from statistics import fmean
from typing import Any

from sightcheck.fleet.audits.arrays import number
from sightcheck.fleet.audits.screening import MAX_REPETITION, RECENT_TASKS, repeats, repetition

MIN_TRAPS = 4
Truths = dict[int, list[int | None]]
"""By sample, what a trusted labeller said."""


def gold_scores(answered: Sequence[Any], truths: Truths) -> dict[int, list[float]]:
    """By labeller, the share of each gold task that they got right."""
    scores = defaultdict(list)
    for task in answered:
        if task.gold and task.sample in truths:
            scores[task.labeller].append(fmean(map(eq, task.labels, truths[task.sample])))
    return scores


def prelabel_flags(answered: Sequence[Any], truths: Truths) -> dict[int, str]:
    """Who accepts every pre-label is as often right as the model, and so passes for careful in the other tests."""
    prompted = [task for task in answered if task.prelabels]
    accepted, trapped = defaultdict(list), defaultdict(list)
    for task in prompted:
        accepted[task.labeller].append(task.labels == task.prelabels)
        if task.gold and task.prelabels != truths.get(task.sample, task.prelabels):
            trapped[task.labeller].append(task.labels == task.prelabels)

    flags = {}
    if shared := [task for task in prompted if not task.gold]:
        worker, workers = number(task.labeller for task in shared)
        patterns = number(tuple(name for name, _ in groupby(a["action"] for a in task.actions)) for task in shared)[0]
        ratios = repetition(number(task.sample for task in shared)[0], worker, patterns, len(workers))
        for labeller, ratio in zip(workers, ratios, strict=True):
            if ratio > MAX_REPETITION and fmean(accepted[labeller][-RECENT_TASKS:]) >= 0.95:
                flags[labeller] = repeats(ratio, "accepts the pre-label")
    for labeller, kept in trapped.items():
        if len(kept) >= MIN_TRAPS and fmean(kept) > 0.5:
            flags[labeller] = f"uniform: kept the wrong pre-label of {sum(kept)} in {len(kept)} gold tasks"
    return flags
