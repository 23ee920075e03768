"""Measures the rate alarm of rare classes on simulated lines: its delay when defects vanish, and its false alarms.

Each line's model answers a few thousand of the demo's images under each condition. Those answers are drawn again and
again, and go straight to the watch.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightcheck import api
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.scenes import POSITION_COLUMNS, SCENE
from sightcheck.runtime.stats.rare_classes import RareWatch

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import belt

LINES = {
    "tops": belt.TOPS,
    "shoes": [5, 7, 9],
    "coats and pullovers": [2, 4],
    "all but dresses": [0, 1, 2, 4, 5, 6, 7, 8, 9],
    "all but shirts": [0, 1, 2, 3, 4, 5, 7, 8, 9],
    "trousers and bags": [1, 8],
}
"""By what is a good part. The last three took no part in the alarm's design."""
LENIENCES = 2, -0.5, -2
POOL, STEP, BEFORE, AFTER, HEALTHY = 1500, 100, 4000, 10_000, 100_000
GOOD, GOOD_AT_NIGHT, AT_NIGHT, DEFECT, FADED = 0, 1, 2, 3, 13
"""The pools of answers. From `DEFECT` to `FADED`, a defect turns into a good part in ten steps."""


class Line(NamedTuple):
    manifests: dict[str, api.Manifest]
    pools: Array
    """[pools, POOL, 2]: the predicted class and its confidence."""


def build(folder: Path, good: Sequence[int], lenience: float) -> Line:
    mixes: dict[str, dict[str, float]] = {"no mix": {}, "2% stated": {"defect": 0.02}}
    manifests = {name: belt.export(folder, lenience, good, mix=mix, effort=0.05) for name, mix in mixes.items()}
    rng, monitor, pools = np.random.default_rng(0), api.Monitor(folder / "bundle"), []
    conditions = [(0, 0.0, {}), (0, 0.0, belt.NIGHT), (1, 0.0, belt.NIGHT), *((1, step / 10, {}) for step in range(11))]
    for share, fade, camera in conditions:
        pictures = belt.photograph(belt.parts(POOL, rng, share, fade, good)[0], rng, **camera)
        pools.append([(result.class_index, result.confidence) for result in map(monitor.observe, pictures)])
    return Line(manifests, np.array(pools))


def harms(rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
    """Each with the pool that every part is drawn from."""
    since = np.arange(BEFORE + AFTER) - BEFORE
    for name, parts in ("at once", 1), ("over 3,000 parts", 3000):
        faded = DEFECT + np.clip(10 * since / parts, 0, 10).round().astype(int)
        yield name, np.where(rng.random(len(since)) < 0.02, faded, GOOD)


def healthy_lines(rng: np.random.Generator, is_stated: bool) -> Iterator[tuple[str, Array]]:
    def line(share: float | Array, count: int = HEALTHY) -> Array:
        return np.where(rng.random(count) < share, DEFECT, GOOD)

    yield "2%", line(0.02)
    yield "1.5%", line(0.015)
    yield "five scenes a part", np.repeat(line(0.02, HEALTHY // 5), 5)
    yield "batches", line(np.repeat(rng.gamma(2, 0.01, HEALTHY // 200), 200))
    is_night = np.arange(HEALTHY) // 5000 % 2 == 1
    yield "nights", np.where(is_night, np.where(line(0.02) == GOOD, GOOD_AT_NIGHT, AT_NIGHT), line(0.02))
    if not is_stated:
        yield "no defects", np.where(is_night, GOOD_AT_NIGHT, GOOD)


def alarms(manifest: api.Manifest, pools: Array, parts: Array, rng: np.random.Generator) -> Array:
    """[steps]: whether an alarm stands after each `STEP` parts."""
    watch = RareWatch(manifest.measured.watched, manifest.classes, rolling=True)
    called, confidence = np.zeros(STEP, np.int64), np.zeros(STEP, np.float32)
    observe = watch.bind(called, confidence, positions := np.zeros((STEP, POSITION_COLUMNS), np.int64))
    raised = []
    for step, answers in enumerate(pools[parts, rng.integers(POOL, size=len(parts))].reshape(-1, STEP, 2)):
        called[:], confidence[:], positions[:, SCENE] = *answers.T, STEP * step + np.arange(1, STEP + 1)
        observe()
        raised.append(bool(watch.collapsed))
    return np.array(raised)


def measure(name: str, line: Line, trials: int) -> None:
    missed, rejected = np.mean(line.pools[DEFECT, :, 0] == belt.GOOD), np.mean(line.pools[GOOD, :, 0] == belt.DEFECT)
    at_night = np.mean(line.pools[AT_NIGHT, :, 0] == belt.GOOD)
    print(f"{name}: misses {missed:.0%} of defects ({at_night:.0%} at night), rejects {rejected:.1%} of good parts")
    for mix, manifest in line.manifests.items():
        delays, false = dict[str, list[float]](), dict[str, int]()
        for rng in map(np.random.default_rng, range(trials)):
            for harm, parts in harms(rng):
                after = alarms(manifest, line.pools, parts, rng)[BEFORE // STEP :]
                delays.setdefault(harm, []).append(STEP * (int(after.argmax()) + 1) if after.any() else np.inf)
            for kind, parts in healthy_lines(rng, manifest.measured.mix is not None):
                false[kind] = false.get(kind, 0) + int(alarms(manifest, line.pools, parts, rng).any())
        found = (f"{harm} {np.isfinite(each).sum()}, median {np.median(each):.0f}" for harm, each in delays.items())
        print(f"  {mix}: of {trials} runs, found {'; '.join(found)}. With a false alarm: {false}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--lines", nargs="+", choices=LINES, default=list(LINES))
    options = parser.parse_args()
    for name in options.lines:
        for lenience in LENIENCES:
            with tempfile.TemporaryDirectory() as scratch:
                measure(f"{name}, lenience {lenience}", build(Path(scratch), LINES[name], lenience), options.trials)


if __name__ == "__main__":
    main()
