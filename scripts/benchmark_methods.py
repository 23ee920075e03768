"""Every estimator's error, the live estimators' intervals, and the hand-off, on labelled cases.

The bundle needs `export --compare`. A task is a folder with `cases/NAME/` of images, `labels/NAME.npz` with their
classes as `labels`, and `truth.json` with each case's `kind` under `cases`.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from sightcheck.runtime.backends.batch import infer_all
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.bundle.open_backend import open_backend
from sightcheck.runtime.frames.recording import Recording
from sightcheck.runtime.messages.choices import DEFAULT, LIVE_ESTIMATORS
from sightcheck.runtime.methods.options import LiveMethodOptions
from sightcheck.runtime.methods.selection import select, select_all
from sightcheck.runtime.oracle.monitored_stream import MonitoredStream


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("task", type=Path)
    options = parser.parse_args()
    bundle = load_bundle(options.bundle)
    backend, hand_off = open_backend(bundle, "cpu", Cores()), bundle.manifest.methods.hand_off
    selections = {DEFAULT: select_all(bundle)} | {
        name: select(bundle, LiveMethodOptions(estimator=name)) for name in LIVE_ESTIMATORS
    }
    errors, intervals, decisions = (defaultdict[str, list[Any]](list) for _ in range(3))

    for case, facts in json.loads((options.task / "truth.json").read_text())["cases"].items():
        streams = {
            name: MonitoredStream(bundle, backend.name, None, None, chosen.follow(None))
            for name, chosen in selections.items()
        }
        results = []
        for batch in infer_all(backend, Recording(options.task / "cases" / case)):
            results += streams[DEFAULT].observe(batch)
            for name in LIVE_ESTIMATORS:
                streams[name].observe(batch)
        right = np.load(options.task / "labels" / f"{case}.npz")["labels"] == [r.class_index for r in results]
        for name, estimate in streams[DEFAULT].estimates().items():
            errors[name].append(abs(estimate - right.mean()))
        for name, stream in streams.items():
            interval = stream.report().accuracy
            low, high = interval.low or 0, interval.high or 0
            intervals[name].append((low <= right.mean() <= high, high - low))
        fixed = hand_off.threshold if hand_off and hand_off.threshold else np.inf
        decisions[facts["kind"]] += [
            (is_right, r.decision == "accept", r.probability >= fixed, r.vote == 1)
            for is_right, r in zip(right, results, strict=True)
        ]

    print(f"{'':20}{'error':>8}{'coverage':>10}{'width':>8}")
    for name, misses in errors.items():
        interval_text = "{:10.0f}{:8.1f}".format(*100 * np.mean(intervals[name], 0)) if name in intervals else ""
        print(f"{name:20}{100 * np.mean(misses):8.1f}{interval_text}")
    print(f"\n{'accepted, wrong':20}{'hand-off':>16}{'fixed threshold':>16}{'vote':>16}")
    for kind, frames in decisions.items():
        right, *rules = np.transpose(frames)
        cells = (f"{kept.mean():9.1%}{(kept & ~right).sum() / max(kept.sum(), 1):7.2%}" for kept in rules)
        print(f"{kind:20}{''.join(cells)}")


if __name__ == "__main__":
    main()
