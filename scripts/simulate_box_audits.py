"""Simulates audits of a detector's streams, and prints how often the corrected 90% intervals hold the truth."""

import argparse
import sys
from pathlib import Path

import numpy as np

from sightcheck.fleet.audits.box_correction import FIGURES

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from box_streams import STREAMS, audit, chances, stream


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, nargs="+", default=[25, 100, 400])
    parser.add_argument("--trials", type=int, default=1000)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    print("Coverage, width and error in points, of:", ", ".join(FIGURES))
    for name, settings in STREAMS.items():
        expected, true = stream(rng, **settings)
        for count in arguments.audits:
            chance, cells = chances(expected, count), []
            trials = [audit(expected, true, chance, rng) for _ in range(arguments.trials)]
            for figure in FIGURES:
                rows = [(truth, own.estimate, *own.interval()) for truth, own in (t[figure] for t in trials) if own]
                truth, estimate, low, high = 100 * np.array(rows).T
                covered = np.mean((low <= truth) & (truth <= high))
                cells.append(f"{covered:6.1%} {np.mean(high - low):5.1f} {np.mean(abs(estimate - truth)):5.1f}")
            print(f"{name:26} {count:4} audits", *cells, sep=" | ")


if __name__ == "__main__":
    main()
