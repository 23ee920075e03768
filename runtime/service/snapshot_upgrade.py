"""Brings the snapshots of earlier releases to today's names."""

import json
from typing import Any

import numpy as np

from sightcheck.kernels.arrays import Array

SNAPSHOT_FORMAT = 2
RENAMED_FROM_1 = {
    "oracle.window.ring": "oracle.window.rows",
    "oracle.rare.state.": "oracle.rare.sums.",
    "idle.state.": "input.idle.",
    "first_time": "input.first_time",
    "last_time": "input.last_time",
    "last_status": "assessor.status",
}
"""By how a name begins."""
COUNTS_IN_1 = "frames", "expected_right", "unreadable", "dropped", "idle"


def upgraded(arrays: dict[str, Array], format: int) -> dict[str, Array]:
    if format > SNAPSHOT_FORMAT:
        raise ValueError("a newer release wrote it")
    return _from_format_1(dict(arrays)) if format == 1 else arrays


def _from_format_1(arrays: dict[str, Array]) -> dict[str, Array]:
    def take(name: str, otherwise: Any = 0) -> Any:
        return json.loads(arrays.pop(name).item()) if name in arrays else otherwise

    def counters(tally: dict[str, float]) -> list[float]:
        frames, right, *others = (tally.get(name, 0) for name in COUNTS_IN_1)
        return [frames, right, *others, 0, frames, right, frames - right]  # no frame was still

    idle, idle_mark, idle_run = arrays.pop("idle.state.numbers", np.zeros(3)).tolist()
    positions, newest = arrays.pop("oracle.scenes.places"), arrays["oracle.scenes.recency"][0]
    totals = {name: take(name) for name in COUNTS_IN_1} | {"idle": idle}
    scored_run = [arrays.pop("oracle.scenes.last_fingerprint").item(), positions[newest, -1].item()]
    plain = {
        "counters.totals": counters(totals),
        "counters.reported": counters(take("reported")),
        "counters.inherited": counters(take("inherited", {})),
        "input.frames": totals["frames"] - take("frames_forgotten"),
        "input.freeze.runs": [scored_run, [idle_mark, idle_run]],
    }
    if (lifetime := arrays.pop("oracle.rare.state.lifetime", None)) is not None:
        arrays["oracle.rare.state.usual"] = lifetime * [1, 1, 1, 0]
        arrays["oracle.rare.state.newest_scene"] = arrays["oracle.scenes.begun"]
        arrays["oracle.rare.state.test"] = arrays["oracle.rare.state.test"] * [0, 1, 1]
        arrays |= {name: arrays[name][:, :3] for name in ("oracle.rare.state.scene", "oracle.rare.state.recent")}
    for old, new in RENAMED_FROM_1.items():
        arrays = {new + name[len(old) :] if name.startswith(old) else name: array for name, array in arrays.items()}
    arrays["oracle.scenes.positions"] = positions[:, [0, 1, 2, 1, 2]]  # each scene was a track of its own
    for of_tracks, of_scenes in ("tracks", "scenes"), ("track_pairs", "scene_pairs"):
        arrays[f"oracle.window.counts.{of_tracks}"] = arrays[f"oracle.window.counts.{of_scenes}"]
    return arrays | {name: np.array(json.dumps(value)) for name, value in plain.items()}
