"""Measures a simulated factory line against its truth: empty frames, the stated mix and a fading recall.

The parts are the demo's real images, drawn again and again with fresh sensor noise.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from sightcheck import api
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.rare_rates import HORIZON_HITS
from sightcheck.runtime.bundle.manifest import read_manifest

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import belt

BEFORE, AFTER, STEP = 4000, 4000, 100


def predict(monitor: api.Monitor, pictures: Array) -> Array:
    return np.array([monitor.observe(picture, time=0).class_index for picture in pictures])


def empty_frames(bundle: Path, background: Path, trials: int) -> None:
    for name, camera in ("day", {}), ("night", belt.NIGHT):
        rows = []
        for rng in map(np.random.default_rng, range(trials)):
            parts, labels = belt.parts(300, rng)
            frames = belt.among_empties(belt.photograph(parts, rng, **camera), rng, **camera)
            alone, gated, ungated = (api.Monitor(bundle, background=each) for each in (None, background, None))
            truth = np.mean(predict(alone, frames[::10]) == labels)
            predict(gated, frames)
            predict(ungated, frames[-300:])
            reports = [monitor.report() for monitor in (alone, gated, ungated)]
            rows.append([truth, *(report.accuracy.estimate for report in reports), reports[1].idle])
        truths, full, with_background, without, idle = np.array(rows, float).T
        print(
            f"{name}: truth {truths.mean():.2%}, full frames alone {full.mean():.2%}; with nine in ten empty, the "
            f"largest gap is {abs(with_background - full).max():.2%} with a background and "
            f"{abs(without - full).max():.2%} without; {idle.sum():.0f} idle of {2700 * trials}"
        )


def fading(bundle: Path, trials: int) -> None:
    """A recall is checked against that of the parts which the watch remembers, with its weights."""
    (watched,) = read_manifest(bundle).measured.watched
    ramp = np.clip((np.arange(BEFORE + AFTER) - BEFORE) / 3000, 0, 1)
    half = (ramp > 0) * (np.random.default_rng(0).random(len(ramp)) < 0.5)
    for name, fade in ("never", 0 * ramp), ("slowly", ramp), ("at once", 1.0 * (ramp > 0)), ("half of them", half):
        misses, held, chances, delays = [], [], 0, []
        for rng in map(np.random.default_rng, range(trials)):
            (parts, labels), monitor = belt.parts(len(fade), rng, fade=fade), api.Monitor(bundle)
            found, real, delay = 0.0, 0.0, None
            for start in range(0, len(fade), STEP):
                called = predict(monitor, belt.photograph(parts[start : start + STEP], rng)) == belt.DEFECT
                faulty, kept = labels[start : start + STEP] == belt.DEFECT, (1 - watched.rate / HORIZON_HITS) ** STEP
                found, real = kept * found + np.sum(called & faulty), kept * real + faulty.sum()
                rare = monitor.report().rare["defect"]
                delay = start + STEP - BEFORE if rare.alarm and delay is None else delay
                chances += start >= BEFORE
                if start >= BEFORE and (recall := rare.recall):
                    misses.append(recall.estimate - found / real)
                    held.append(recall.low <= found / real <= recall.high)
            delays.append(delay)
        print(
            f"fading {name}: a recall in {len(held)} of {chances} reports, {sum(held)} intervals hold the truth, "
            f"largest overstatement {max(misses, default=0):.2f}; alarms after {delays} parts"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--lenience", type=float, default=2, help="lower values reject more good parts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for mix in {}, {"defect": 0.02}:
            manifest = belt.export(folder, options.lenience, mix=mix, effort=0.3)
            print(f"Stated mix {mix}: baseline {manifest.measured.accuracy:.2%}")
            empty_frames(folder / "bundle", belt.write_background(folder / f"empty{len(mix)}"), options.trials)
        fading(folder / "bundle", options.trials)


if __name__ == "__main__":
    main()
