"""How well the per-frame probability finds wrong frames: the mean AUROC over labelled cases, read from `--frames`.

A task is a folder with `bundle/`, `cases/NAME/` of images, and `labels/NAME.npz` with their classes as `labels`.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from sightcheck import api

SCORES = ("probability", "confidence")


def case_aurocs(task: Path) -> list[list[float]]:
    cases = sorted((task / "cases").iterdir())
    with tempfile.TemporaryDirectory() as scratch:
        api.estimate(task / "bundle", *cases, frames=Path(scratch, "frames"))
        frames = [json.loads(line) for line in Path(scratch, "frames").read_text().splitlines()]
    aurocs = []
    for case in cases:
        own = [frame for frame in frames if frame["source"] == str(case)]
        right = np.load(task / "labels" / f"{case.name}.npz")["labels"] == [frame["class_index"] for frame in own]
        if right.any() and not right.all():
            aurocs.append([roc_auc_score(right, [frame[score] for frame in own]) for score in SCORES])
    return aurocs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="+")
    by_task = {task.name: case_aurocs(task) for task in parser.parse_args().tasks}
    print(f"{'':12}{'cases':>6}" + "".join(f"{score:>13}" for score in SCORES))
    for name, aurocs in (by_task | {"all": [case for cases in by_task.values() for case in cases]}).items():
        print(f"{name:12}{len(aurocs):6}" + "".join(f"{mean:13.3f}" for mean in np.mean(aurocs, axis=0)))


if __name__ == "__main__":
    main()
