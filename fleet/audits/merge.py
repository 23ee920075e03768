"""`audit merge`: quality control of a file of crowd answers."""

import logging
import re
from collections import Counter, defaultdict
from itertools import compress
from pathlib import Path
from unicodedata import normalize

import numpy as np

from sightcheck.fleet.audits.arrays import groups, number
from sightcheck.fleet.audits.consensus import merge_labels
from sightcheck.fleet.audits.crowd_csv import check_output, coordinates, read_answers, write_csv
from sightcheck.fleet.audits.layout import Answers
from sightcheck.fleet.audits.screening import Standing, grade_labellers
from sightcheck.runtime.common.csv_files import Columns
from sightcheck.runtime.common.errors import SightcheckError

log = logging.getLogger(__name__)

BOX = ("x", "y", "width", "height")
MAX_BOXES = 5000
"""The most boxes on one image, from all its workers."""


def merge_file(source: Path, out: Path) -> list[Standing]:
    """Returns the workers, the best first."""
    table, delimiter = read_answers(source, ("task", "worker"), ("label", *BOX))
    check_output(out, source)
    for name in "task", "worker":
        if "" in table.cells[name]:
            raise table.problem(table.cells[name].index(""), f"names no {name}: fill it in, or delete the line")
    table.cells["worker"] = _spelled_alike(table.cells["worker"], "worker")
    if table.lines and set(BOX) <= set(table.cells):
        standings = _merge_boxes(table, delimiter, out)
    elif any(table.cells.get("label", ())):
        standings = _merge_classes(table, out)
    else:
        raise SightcheckError(f"{source} has no answers: it needs rows with a label, or with {', '.join(BOX)}.")
    return sorted(standings, key=lambda standing: (bool(standing.flag), -standing.skill))


def _spelled_alike(labels: list[str], kind: str = "label") -> list[str]:
    """Cat, cat and "cat." are one name, as are 1 and 1.0. Single letters keep their case, as in reading text."""
    usual, spelling = dict[str, str](), {}
    for name, _ in Counter(labels).most_common():
        key = re.sub(r"(?<=\d)\.0$|(?<=\w)\.$", "", normalize("NFKC", name).casefold()) if len(name) > 1 else name
        spelling[name] = usual.setdefault(key, name)
        if spelling[name] != name:
            log.warning("The %s %r is read as %r.", kind, name, spelling[name])
    return [spelling[name] for name in labels]


def _merge_classes(table: Columns, out: Path) -> list[Standing]:
    given = [bool(label) for label in table.cells["label"]]
    columns = table.cells["task"], table.cells["worker"], _spelled_alike(table.cells["label"])
    (task, tasks), (worker, workers), (label, classes) = (number(compress(column, given)) for column in columns)
    pair = groups(task, worker)
    first, latest = np.unique(pair, return_index=True)[1], label[::-1][np.unique(pair[::-1], return_index=True)[1]]
    if changed := np.sum(latest[pair] != label):
        log.warning("Answers that their worker changed in a later row, and that are left out: %d.", changed)
    first.sort()
    label, classes = number(classes[index] for index in latest[pair[first]])

    answers = Answers(task[first], worker[first], label)
    consensus = merge_labels(answers, len(classes))
    results = zip(tasks, consensus.label, consensus.confidence, strict=True)
    write_csv(out, ("task", "label", "confidence"), ((t, classes[best], f"{c:.4f}") for t, best, c in results))
    return grade_labellers(workers, answers, consensus)


def _merge_boxes(table: Columns, delimiter: str, out: Path) -> list[Standing]:
    from sightcheck.fleet.audits.box_screening import grade_drawers
    from sightcheck.fleet.audits.boxes import Drawing, find_objects, fuse_boxes

    boxes = np.array(coordinates(table, BOX, delimiter), float).T
    if (partial := np.isnan(boxes).any(1) & ~np.isnan(boxes).all(1)).any():
        raise table.problem(int(partial.argmax()), "has part of a box: give all four numbers, or none")
    ends = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]  # a box dragged up or left has negative sides
    corners, drawn = np.hstack([np.minimum(*ends), np.maximum(*ends)]), np.abs(boxes[:, 2:]).min(1) > 1e-6
    (task, tasks), (worker, workers) = number(table.cells["task"]), number(table.cells["worker"])
    label, classes = number(_spelled_alike(table.cells.get("label", [""] * len(task))))
    if (sizes := np.bincount(task)).max() > MAX_BOXES:
        raise SightcheckError(f"The task {tasks[sizes.argmax()]!r} has over {MAX_BOXES:,} rows: split its image.")

    # A row without a box still says that its worker saw the image, and a repeated row counts once.
    rows: list[dict[int, dict[bytes, int]]] = [defaultdict(dict) for _ in tasks]
    for row, (image, drawer) in enumerate(zip(task.tolist(), worker.tolist(), strict=True)):
        rows[image][drawer].update({corners[row].tobytes() + label[row].tobytes(): row} if drawn[row] else {})
    images = []
    for by_worker in rows:
        kept = {drawer: list(own.values()) for drawer, own in by_worker.items()}
        images.append(find_objects([Drawing(drawer, corners[own], label[own]) for drawer, own in kept.items()]))
    standings = grade_drawers(workers, images)
    fused = fuse_boxes(images, np.array([not standing.flag for standing in standings]))

    labelled = ["label"] if "label" in table.cells else []
    found: list[list[list[str]]] = [[] for _ in tasks]
    for image, (left, top, right, bottom), name, confidence in zip(*fused, strict=True):
        if confidence > 0.5:
            numbers = (f"{value:.6g}" for value in (left, top, right - left, bottom - top))
            found[image].append([classes[name]] * len(labelled) + [*numbers, f"{confidence:.4f}"])
    header = ["task", *labelled, *BOX, "confidence"]
    empty = [[""] * (len(header) - 1)]
    write_csv(out, header, ([name, *row] for name, own in zip(tasks, found, strict=True) for row in own or empty))
    return standings
