"""What release 0.2.0 stored, and the inputs that it was given. Never write those files again."""

import json
from pathlib import Path

import belt
import numpy as np
from replay import differences

FOLDER = Path(__file__).parents[1] / "data" / "release-0.2.0"
CALENDAR = 1.8e9
"""The clock of the devices and the collector that wrote the files."""
WAKE = {"window": 200, "estimator": "icos"}


def belt_photos():
    """Those that the state file has scored, and some more. The camera freezes between the two."""
    rng = np.random.default_rng(3)
    parts = belt.photograph(belt.parts(100, rng, share=0.2)[0], rng)
    return [*parts[:80], *belt.empty(15, rng), *parts[80:], *parts[[0] * 40]], parts[[0] * 25]


def changes_from(name, found):
    """How `found` differs from what the release gave. Later releases may add fields."""
    expected = json.loads((FOLDER / "expected.json").read_text())[name]
    return [change for change in differences(expected, found, name) if ": 'absent' became" not in change]
