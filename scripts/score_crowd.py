"""Scores `audit merge` on real crowd answers, alone and with simulated spammers.

The folder holds NAME-labels.csv and NAME-gold.csv for each data set, of classes or of boxes. Gold only scores.
"""

import argparse
import csv
import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import cohen_kappa_score

from sightcheck.fleet.audits.arrays import Array
from sightcheck.fleet.audits.box_correction import BoxAudits, correct_boxes, ratio
from sightcheck.fleet.audits.box_verdicts import ENOUGH_ANSWERS, LEAST_ANSWERS, count_boxes, merge_drawings, objects_of
from sightcheck.fleet.audits.boxes import Drawing, find_objects, iou
from sightcheck.fleet.audits.merge import BOX, merge_file

Rows = list[dict[str, str]]
SPAMMER_SHARE, MIN_LABELS, MIN_KAPPA = 0.4, 20, 0.3
FEW = 5


def read(path: Path) -> Rows:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def merge(rows: Rows) -> tuple[Rows, set[str]]:
    """The consensus, and the flagged workers."""
    with tempfile.TemporaryDirectory() as scratch:
        with Path(scratch, "in.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        standings = merge_file(Path(scratch, "in.csv"), Path(scratch, "out.csv"))
        return read(Path(scratch, "out.csv")), {standing.worker for standing in standings if standing.flag}


def simulated_spammers(rows: Rows, rng: random.Random) -> Rows:
    """Half answer at random, and half always give one label. Each labels as many tasks as some real worker."""
    tasks, classes = (sorted({row[name] for row in rows}) for name in ("task", "label"))
    counts, added = list(Counter(row["worker"] for row in rows).values()), []
    for index in range(round(len(counts) * SPAMMER_SHARE / (1 - SPAMMER_SHARE))):
        choices = classes if index % 2 else [rng.choice(classes)]
        for task in rng.sample(tasks, rng.choice(counts)):
            added.append({"task": task, "worker": f"simulated-{index}", "label": rng.choice(choices)})
    return added


def few_answers(rows: Rows) -> Rows:
    tasks = defaultdict(list)
    for row in random.Random(0).sample(rows, len(rows)):
        tasks[row["task"]].append(row)
    return [row for own in tasks.values() for row in own[:FEW]]


def score_classes(rows: Rows, gold_rows: Rows, seeds: int) -> str:
    gold, pairs = {row["task"]: row["label"] for row in gold_rows}, defaultdict(list)
    for row in rows:
        pairs[row["worker"]].append((row["label"], gold[row["task"]]))
    busy = {name: own for name, own in pairs.items() if len(own) >= MIN_LABELS}
    good = {name for name, own in busy.items() if cohen_kappa_score(*zip(*own, strict=True)) >= MIN_KAPPA}

    def accuracy(consensus: Rows) -> float:
        return sum(gold[row["task"]] == row["label"] for row in consensus) / len(gold)

    def calibration(consensus: Rows) -> str:
        confidence = np.mean([float(row["confidence"]) for row in consensus])
        return f"right on {accuracy(consensus):.2%} at a mean confidence of {confidence:.1%}"

    clean, trials = merge(rows)[0], []
    for seed in range(seeds):
        added = simulated_spammers(rows, random.Random(seed))
        spammers = {name for name, count in Counter(row["worker"] for row in added).items() if count >= MIN_LABELS}
        consensus, flagged = merge(rows + added)
        trials.append([accuracy(consensus), len(flagged & spammers) / len(spammers), len(flagged & good) / len(good)])
    spammed, caught, wronged = np.mean(trials, 0)
    return (
        f"{calibration(clean)}; with {FEW} answers a task {calibration(merge(few_answers(rows))[0])}; "
        f"with simulated spammers {spammed:.2%}, flagging {caught:.1%} of them and {wronged:.1%} of good workers"
    )


def by_task(rows: Rows) -> dict[str, Array]:
    boxes: dict[str, list[list[float]]] = {row["task"]: [] for row in rows}
    for row in rows:
        left, top, width, height = (float(row[name] or 0) for name in BOX)
        if width > 0 and height > 0:
            boxes[row["task"]].append([left, top, left + width, top + height])
    return {task: np.reshape(own, (-1, 4)) for task, own in boxes.items()}


def tally(boxes: dict[str, Array], gold: dict[str, Array]) -> Array:
    """Twice the matches at an overlap of 0.5, and all boxes on both sides. F1 is their ratio."""
    sums = np.zeros(2)
    for task in boxes.keys() & gold.keys():
        hits = iou(boxes[task][:, None], gold[task]) >= 0.5
        sums += 2 * hits[linear_sum_assignment(hits, maximize=True)].sum(), sum(hits.shape)
    return sums


def score_boxes(rows: Rows, gold_rows: Rows) -> str:
    gold, own_rows = by_task(gold_rows), defaultdict(list)
    for row in rows:
        own_rows[row["worker"]].append(row)
    workers, plain = [by_task(own) for own in own_rows.values()], {}
    for task in gold:
        image = find_objects([Drawing(0, w[task], np.zeros(len(w[task]))) for w in workers if task in w])
        plain[task] = np.nanmean(image.corners, 0)[np.isfinite(image.corners[..., 0]).mean(0) > 0.5]
    tallies, (consensus, flagged) = np.array([tally(worker, gold) for worker in workers]), merge(rows)
    return (
        f"F1 fused {np.divide(*tally(by_task(consensus), gold)):.3f}, unweighted {np.divide(*tally(plain, gold)):.3f}, "
        f"mean worker {np.mean([hits / boxes for hits, boxes in tallies if boxes]):.3f}, "
        f"all workers pooled {np.divide(*tallies.sum(0)):.3f}; {len(flagged)} of {len(workers)} workers flagged"
    )


def simulated_detector(objects: Array, rng: np.random.Generator) -> list[list[float]]:
    """It misses small objects more often, as people do. It draws loosely, and invents a box now and then."""
    sides = np.tile(objects[:, 2:] - objects[:, :2], 2)
    found = (objects + rng.normal(0, 0.07, objects.shape) * sides)[rng.random(len(objects)) < sides[:, 1] / 50]
    invented = rng.uniform(0, 400, (rng.poisson(0.2), 1)) + np.array([0, 0, 20, 50])
    return [[*box, 0, 1] for box in np.vstack([found, invented]).tolist()]


def audit_by_crowd(rows: Rows, gold_rows: Rows, seeds: int) -> str:
    """Each frame gets two of its real drawings, and a third if they differ, as in the collector."""
    gold, own_rows, drawings = by_task(gold_rows), defaultdict(list), defaultdict(list)
    for row in rows:
        own_rows[row["worker"]].append(row)
    for worker, own in enumerate(own_rows.values()):
        for task, boxes in by_task(own).items():
            drawings[task].append((worker, [[*box, 0, 0] for box in boxes.tolist()]))
    tasks, results = [task for task in gold if len(drawings[task]) >= ENOUGH_ANSWERS], defaultdict(list)
    for rng in map(np.random.default_rng, range(seeds)):
        found = {task: simulated_detector(gold[task], rng) for task in tasks}
        true = np.sum([count_boxes(found[task], [[*box, 0, 0] for box in gold[task]]) for task in tasks], 0)
        expected = {task: (0.8 * len(found[task]), len(found[task]), 0.2) for task in tasks}
        for count in [100, 400] * 10:
            drawn = [tasks[row] for row in rng.choice(len(tasks), count, replace=False)]
            offered = [[drawings[task][row] for row in rng.permutation(len(drawings[task]))] for task in drawn]
            first = merge_drawings([objects_of(own[:LEAST_ANSWERS]) for own in offered])
            needed = [ENOUGH_ANSWERS if each.unsettled else LEAST_ANSWERS for each in first]
            merged = merge_drawings([objects_of(own[:answers]) for own, answers in zip(offered, needed, strict=True)])
            seen = np.array([each.evidence(found[task]) for task, each in zip(drawn, merged, strict=True)])
            audits = BoxAudits(np.full(count, count / len(tasks)), np.array([expected[task] for task in drawn]), seen)
            for name, each in correct_boxes(audits, np.mean(list(expected.values()), 0)).items():
                (low, high), truth = each.interval(), ratio(name, true)
                results[count, name].append((low <= truth <= high, each.estimate - truth, high - low))
    line = "\n  {} audits, {}: coverage {:.0%}, bias {:+.1%}, width {:.1%}"
    return "".join(line.format(*key, *np.mean(each, 0)) for key, each in results.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    for path in sorted(arguments.folder.glob("*-labels.csv")):
        name = path.name.removesuffix("-labels.csv")
        rows, gold = read(path), read(path.with_name(f"{name}-gold.csv"))
        if "x" in rows[0]:
            print(f"{name}: {score_boxes(rows, gold)}{audit_by_crowd(rows, gold, arguments.seeds)}")
        else:
            print(f"{name}: {score_classes(rows, gold, arguments.seeds)}")


if __name__ == "__main__":
    main()
