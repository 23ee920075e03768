"""Simulates one device's audits, and tests for a disagreement after each one, as the collector does."""

import argparse

import numpy as np

from sightcheck.fleet.audits.correction import Audits, correct
from sightcheck.fleet.audits.disagreement import MIN_AUDITS, WINDOWS, contradicts
from sightcheck.fleet.audits.estimates import USUAL_REACH, Figure
from sightcheck.runtime.outputs.reservoir import audit_weight

AUDITS = 1000
TRUTHS = {"as estimated": 0, "at the interval's bottom": USUAL_REACH, "20 points lower": 0.2, "40 points lower": 0.4}


def first_alert(drop: float, rng: np.random.Generator) -> int | None:
    """The label-free estimate is 90%, and the truth lies `drop` under it."""
    frames = rng.beta(1.8, 0.2, 100_000)
    weights, mean = np.array(list(map(audit_weight, frames * (1 - frames)))), frames.mean()
    drawn = rng.choice(len(frames), AUDITS, p=weights / weights.sum())
    right = rng.random(AUDITS) < frames[drawn] * (1 - drop / mean)
    audits = Audits(weights[drawn] / 1000, frames[drawn], right[:, None] * 1e9)
    for count in range(MIN_AUDITS, AUDITS + 1):
        for start in {max(0, count - window) for window in WINDOWS}:
            corrected = correct(Audits(*(column[start:count] for column in audits)), mean)
            if corrected and contradicts(corrected, Figure(mean, mean - USUAL_REACH, mean + USUAL_REACH)):
                return count
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=50)
    devices, rng = parser.parse_args().devices, np.random.default_rng(0)
    for name, drop in TRUTHS.items():
        alerts = list(filter(None, (first_alert(drop, rng) for _ in range(devices))))
        median = f", after a median of {np.median(alerts):.0f}" if alerts else ""
        print(f"truth {name}: {len(alerts)} of {devices} devices alert within {AUDITS} audits{median}")


if __name__ == "__main__":
    main()
