"""Simulates audits of classifiers' fault cases, with the device's sampler and the collector's estimate.

A task is a folder with `bundle/`, `cases/NAME/` of images, `labels/NAME.npz` with their classes as `labels`, and
`truth.json`, which gives each case's `kind`. The simulated labeller is always right.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sightcheck import api
from sightcheck.fleet.audits.arrays import Array
from sightcheck.fleet.audits.correction import Audits, correct
from sightcheck.runtime.outputs.reservoir import Reservoir, audit_weight

AUDITS = 100


def fault_cases(task: Path, cache: Path) -> Iterator[tuple[Array, Array]]:
    """Each case's probabilities, and which of its frames are right."""
    kinds = json.loads((task / "truth.json").read_text())["cases"]
    cases, log = (
        [task / "cases" / name for name in kinds if kinds[name]["kind"] == "fault"],
        cache / f"{task.name}.jsonl",
    )
    if not log.exists():
        api.estimate(task / "bundle", *cases, frames=log)
    frames = [json.loads(line) for line in log.read_text().splitlines()]
    for case in cases:
        own = [frame for frame in frames if frame["source"] == str(case)]
        right = np.load(task / "labels" / f"{case.name}.npz")["labels"] == [frame["class_index"] for frame in own]
        yield np.array([frame["probability"] for frame in own]), right


def simulate(probability: Array, right: Array, trials: int, rng: random.Random) -> list[float]:
    """Coverage, width, the mean squared error, and the variance of a uniform sample's mean."""
    truth, weights, results = right.mean(), list(map(audit_weight, probability * (1 - probability))), []
    for _ in range(trials):
        reservoir = Reservoir[int](AUDITS, rng)
        for frame, weight in enumerate(weights):
            reservoir.offer(weight, frame.__int__)
        drawn, chance = map(np.array, zip(*reservoir.drawn(), strict=True))
        corrected = correct(Audits(chance, probability[drawn], right[drawn, None] * 1e9), probability.mean())
        assert corrected
        low, high = corrected.interval()
        results.append([low <= truth <= high, high - low, (corrected.estimate - truth) ** 2])
    return [*np.mean(results, 0), truth * (1 - truth) / AUDITS * (len(right) - AUDITS) / (len(right) - 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="+")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--repeat", type=int, default=1, help="repeat each case's frames, to make a longer stream")
    parser.add_argument("--cache", type=Path, help="a folder that keeps each task's frames file")
    arguments, rng, by_task = parser.parse_args(), random.Random(0), {}
    with tempfile.TemporaryDirectory() as scratch:
        for task in arguments.tasks:
            cases = (np.tile(case, arguments.repeat) for case in fault_cases(task, arguments.cache or Path(scratch)))
            by_task[task.name] = [simulate(case[0], case[1] > 0, arguments.trials, rng) for case in cases]
    print("task    cases  coverage  worst  width  mean variance ratio  ratio of mean variances")
    by_task["all"] = [row for rows in by_task.values() for row in rows]
    for name, rows in by_task.items():
        covered, width, ours, plain = np.array(rows).T
        print(
            f"{name:8}{len(rows):5}{covered.mean():10.1%}{covered.min():7.1%}{100 * width.mean():7.1f}"
            f"{np.mean(ours[plain > 0] / plain[plain > 0]):21.2f}{ours.sum() / plain.sum():25.2f}"
        )


if __name__ == "__main__":
    main()
