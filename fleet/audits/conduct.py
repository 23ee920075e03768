"""The tests that need more than a labeller's answers: gold tasks, and what they do with pre-labels."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from statistics import fmean
from typing import Any

from sightcheck.fleet.audits.arrays import number
from sightcheck.fleet.audits.jury import Rows, Truths
from sightcheck.fleet.audits.screening import MAX_REPETITION, MIN_TASKS, RECENT_TASKS, repeats, repetition

MIN_TRAPS = 4
QUICK_SECONDS = 1.0
"""Nobody checks a frame's boxes in less."""


def haste_flags(answered: Sequence[Any], frames: Rows) -> dict[int, str]:
    """Who keeps boxes that are likely wrong, without the time to look. This needs neither gold nor peers."""
    hasty = defaultdict(list)
    for task in answered:
        if task.prelabels and not task.gold and any(box[-1] < 0.5 for box in frames[task.sample].boxes or ()):
            seconds = max((action["seconds"] for action in task.actions), default=0)
            hasty[task.labeller].append(task.labels == task.prelabels and seconds < QUICK_SECONDS)
    latest = {labeller: each[-RECENT_TASKS:] for labeller, each in hasty.items() if len(each) >= MIN_TASKS}
    return {
        labeller: f"uniform: kept the doubtful boxes of {sum(each)} in {len(each)} frames, each in under a second"
        for labeller, each in latest.items()
        if fmean(each) > 0.5
    }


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
