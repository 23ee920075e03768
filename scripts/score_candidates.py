"""Scores `run --candidate` on labelled cases, for each pair of bundles: its label-free verdicts, and its audits.

A task is a folder with `cases/NAME/` of images. `labels/NAME.npz` has their classes as `labels`. For detectors,
`labels/NAME.json` has each image's boxes: corners, the class's number, and 1 if the box is ignored.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sightcheck.export.evaluation.against import paired_interval
from sightcheck.fleet.audits.audited_difference import DisputeAudits, correct_difference
from sightcheck.fleet.audits.box_verdicts import count_boxes
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.batch import infer_all
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.messages.contrast import Contrast
from sightcheck.runtime.outputs.disputes import Disputes
from sightcheck.runtime.outputs.reservoir import FrameWeigher
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.session.options import ModelOptions
from sightcheck.runtime.stats.difference import DifferenceTally
from sightcheck.runtime.tasks.frame_result import FrameResult
from sightcheck.runtime.tasks.rival import Rival

MATTERS = 0.03
WIDTH = 0.08
"""Audits go on until the interval is this wide, from end to end."""
COUNTS, REPEATS = np.unique(np.geomspace(4, 4000, 31).astype(int)), 20
Interval = tuple[float, float, float]


class Answers(NamedTuple):
    """One model's, to one case."""

    results: list[FrameResult]
    scenes: list[int]
    classes: list[str]


class Pair(NamedTuple):
    results: list[FrameResult]
    rivals: list[Rival]
    marks: Array
    """[frames, 4]: the true sums."""

    @property
    def truth(self) -> float:
        return Contrast._make([*self.marks.sum(0), 0]).difference


def answers_to(case: Path, model: LoadedModel) -> Answers:
    stream, found = model.new_stream(with_approved=False), Answers([], [], model.bundle.manifest.classes)
    for batch in infer_all(model.backend, (Frame(path, 0, "") for path in sorted(case.iterdir()))):
        found.results.extend(stream.answer(batch))
        found.scenes.extend(stream.oracle.opinion(batch, row).scene for row in range(len(batch.frames)))
    return found


def labels_of(case: Path) -> Any:
    path = case.parents[1] / "labels" / f"{case.name}.npz"
    return np.load(path)["labels"] if path.exists() else json.loads(path.with_suffix(".json").read_text())


def mark(result: FrameResult, label: Any) -> tuple[int, int]:
    if (own := result.boxes) is None:
        return int(result.class_index == label), 1
    right, found, missed = count_boxes(
        np.column_stack([own.corners, own.class_indices, own.confidence]).tolist(), label
    )
    return 2 * right, right + found + missed


def paired(old: Answers, new: Answers, labels: Any) -> Pair:
    numbers = np.array([old.classes.index(name) if name in old.classes else -1 for name in new.classes])
    frames = zip(old.results, new.results, old.scenes, strict=True)
    rivals = [Rival.of("new", own, other, numbers, scene) for own, other, scene in frames]
    both = zip(old.results, rivals, labels, strict=True)
    return Pair(
        old.results, rivals, np.array([[*mark(own, y), *mark(rival.result, y)] for own, rival, y in both], float)
    )


def label_free(pair: Pair) -> Interval:
    (tally := DifferenceTally()).follow("new")
    for rival in pair.rivals:
        tally.add(rival.sums, rival.luck)
    found = tally.read()
    assert found and found.estimate is not None and found.low is not None and found.high is not None
    return found.estimate, found.low, found.high


def describe_verdicts(pairs: Sequence[Pair]) -> str:
    (estimate, low, high), truth = np.array(list(map(label_free, pairs))).T, np.array([pair.truth for pair in pairs])
    said, matters = (low > 0).astype(int) - (high < 0), np.abs(truth) > MATTERS
    wrong, unknown = np.sum(matters & (said == -np.sign(truth))), np.sum(matters & (said == 0))
    return (
        f"{len(pairs)} comparisons, {matters.sum()} over {100 * MATTERS:g} points: {wrong} with the wrong sign, "
        f"{unknown} not known yet. Of all: error {100 * np.abs(estimate - truth).mean():.1f} points, "
        f"width {100 * np.mean(high - low):.1f}, coverage {np.mean((low <= truth) & (truth <= high)):.0%}"
    )


def labels_needed(audit: Callable[[int], Interval], truth: float) -> tuple[float, float]:
    """How many bring the mean width down to `WIDTH`, and the coverage there."""
    widths = []
    for count in COUNTS:
        _, low, high = np.array([audit(count) for _ in range(REPEATS)]).T
        widths.append(np.mean(high - low))
        if widths[-1] <= WIDTH:
            break
    last = slice(len(widths) - 1, len(widths) - 3 if len(widths) > 2 else None, -1)
    return float(np.interp(WIDTH, widths[last], COUNTS[last])), float(np.mean((low <= truth) & (truth <= high)))


def audit_costs(pair: Pair, rng: np.random.Generator) -> list[float]:
    """Labels and coverage, for a device's draws and then for even ones. Each label is one slot of the whole case."""
    disputes, weigher, expected = Disputes(), FrameWeigher(), np.array([rival.sums for rival in pair.rivals])
    usual = [weigher.weigh(own.detail.error_variance(own.probability), bool(own.prediction)) for own in pair.results]
    weights = np.array(list(map(disputes.weigh, usual, pair.rivals)))
    chances, whole = weights / weights.sum(), Contrast(*expected.sum(0))

    def as_drawn(count: int) -> Interval:
        rows = rng.choice(len(chances), count, p=chances)
        rows = rows[expected[rows, 4] > 0]
        return correct_difference(DisputeAudits(chances[rows], expected[rows], pair.marks[rows]), whole) or (0, -1, 1)

    def evenly(count: int) -> Interval:
        return paired_interval(pair.marks[rng.integers(len(chances), size=count)], np.arange(count))

    return [*labels_needed(as_drawn, pair.truth), *labels_needed(evenly, pair.truth), chances[expected[:, 4] > 0].sum()]


def describe_audits(pairs: Sequence[Pair]) -> str:
    rng = np.random.default_rng(0)
    drawn, coverage, even, even_coverage, disputed = np.array([audit_costs(pair, rng) for pair in pairs]).T
    return (
        f"For a width of {100 * WIDTH:g} points: {drawn.mean():.0f} labels, {np.mean(drawn * disputed):.0f} of them on "
        f"disputed frames (coverage {coverage.mean():.0%}), against {even.mean():.0f} even ones "
        f"({even_coverage.mean():.0%}). Ratio {drawn.sum() / even.sum():.2f}, or {drawn @ disputed / even.sum():.2f} "
        f"for the disputed alone; median ratio {np.median(drawn / even):.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundles", type=Path, nargs="+", required=True)
    parser.add_argument("--cases", type=Path, nargs="+", required=True)
    arguments = parser.parse_args()
    models, pairs = [LoadedModel.open(folder, ModelOptions()) for folder in arguments.bundles], list[Pair]()
    for case in arguments.cases:
        answers = [answers_to(case, model) for model in models]
        pairs += [paired(old, new, labels_of(case)) for old, new in combinations(answers, 2)]
    print(describe_verdicts(pairs))
    print(describe_audits(pairs))


if __name__ == "__main__":
    main()
