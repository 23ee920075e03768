"""The Euclidean similarity test and the action-sequence test for workers who draw boxes."""

from collections.abc import Sequence

import numpy as np

from sightcheck.fleet.audits.arrays import Array
from sightcheck.fleet.audits.boxes import Objects, area
from sightcheck.fleet.audits.screening import (
    MAX_REPETITION,
    MIN_SIMILARITY,
    MIN_TASKS,
    Standing,
    repeats,
    repetition,
    standing_of,
)

MAX_PEERS = 10


def similarities(image: Objects) -> Array:
    """[workers]: the median over peers of 1 / (1 + distance), in which the count of boxes weighs most."""
    workers = len(image.workers)
    peers = (np.arange(workers)[:, None] + np.arange(1, min(workers, MAX_PEERS + 1))) % workers
    own, other = image.corners[:, None], image.corners[peers]
    shift = (own[..., :2] + own[..., 2:] - other[..., :2] - other[..., 2:]) / 2
    centre = np.sqrt((shift**2).sum(-1) / ((own[..., 2:] - own[..., :2]) ** 2).sum(-1))
    sizes = area(image.corners)
    size = np.abs(sizes[:, None] - sizes[peers]) / np.maximum(sizes[:, None], sizes[peers])
    counts, matches = (~np.isnan(sizes)).sum(1), (~np.isnan(size)).sum(-1)
    larger = np.maximum(counts[:, None], counts[peers])
    count = np.abs(counts[:, None] - counts[peers]) / np.maximum(larger, 1)
    centre, size = (
        np.where(matches, np.nansum(term, -1) / np.maximum(matches, 1), larger > 0) for term in (centre, size)
    )
    return np.asarray(np.median(1 / (1 + np.sqrt(0.5 * count**2 + 0.25 * centre**2 + 0.25 * size**2)), axis=1))


def grade_drawers(names: Sequence[str], images: Sequence[Objects]) -> list[Standing]:
    """Honest workers fail on hard images too, so a flag needs a pass rate far under the crowd's."""
    worker = np.concatenate([image.workers for image in images])
    task = np.repeat(np.arange(len(images)), [len(image.workers) for image in images])
    drew = np.concatenate([(~np.isnan(image.corners[..., 0])).any(1) for image in images])
    scores = np.concatenate([similarities(i) if len(i.workers) > 2 else np.full(len(i.workers), -1) for i in images])
    # Agreeing that an image is empty is no sign of care.
    telling = (scores >= 0) & (drew | (scores < MIN_SIMILARITY))
    passes = scores >= MIN_SIMILARITY
    passed, attempted, shown, tested = (
        np.bincount(worker, w) for w in (passes, scores >= 0, passes & telling, telling)
    )
    usual = np.quantile((shown / np.maximum(tested, 1))[tested >= MIN_TASKS], 0.75) if tested.max() >= MIN_TASKS else 0
    poor = (tested >= MIN_TASKS) & (shown + 1 < usual * tested / 3)
    ratios, idle = repetition(task, worker, drew.astype(int), len(names)), np.bincount(worker, drew) == 0

    flags: list[str | None] = [None] * len(names)
    for index in np.flatnonzero(poor):
        flags[index] = (
            f"random: {shown[index]:.0f} of {tested[index]:.0f} drawings reach a similarity of {MIN_SIMILARITY} "
            f"to peers, where {usual:.0%} is usual"
        )
    for index in np.flatnonzero(idle & (ratios > MAX_REPETITION)):
        flags[index] = repeats(ratios[index], "draws nothing")
    return list(map(standing_of, names, np.bincount(worker), passed, attempted, flags))
