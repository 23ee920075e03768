"""Exports the demo's model, then streams frames whose conditions worsen and recover."""

from collections import deque
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from sightcheck import api, terminal
from sightcheck.demo import data_files
from sightcheck.demo.data_files import Bytes
from sightcheck.export.summary import describe_bundle

WINDOW = 300
Condition = Callable[[Bytes], Bytes]


def dusk(light: float) -> Condition:
    return lambda image: (image * light).astype(np.uint8)


def vibration(pixels: int) -> Condition:
    return lambda image: np.asarray(cv2.blur(image, (1, pixels)), np.uint8)


CONDITIONS: list[tuple[str, Condition]] = [
    ("as calibrated", np.asarray),
    ("dusk", dusk(0.55)),
    ("night", dusk(0.25)),
    ("morning", np.asarray),
    ("loose mount", vibration(3)),
    ("shaking", vibration(7)),
    ("repaired", np.asarray),
]


def show(bundle: Path) -> None:
    Console().print(_watch(api.Monitor(bundle, window=WINDOW)))


def export_bundle(scratch: Path) -> Path:
    bundle = scratch / "bundle"
    data = data_files.write_class_folders(scratch / "images", *data_files.read_split("calibration"))
    with terminal.progress() as progress:
        manifest = api.export(data_files.MODEL, data, bundle, classes=data_files.CLASSES, progress=progress)
    print(describe_bundle(manifest, bundle), end="\n\n")
    return bundle


def _watch(monitor: api.Monitor) -> Table:
    caption = f"Each row is a window of {WINDOW} frames. The monitor never sees the labels behind Truth."
    table = Table("Condition", "Estimate", "90% interval", "Truth", "Shift", "Alarm", caption=caption, box=box.SIMPLE)
    frames, right = cycle(zip(*data_files.read_split("stream"), strict=True)), deque[bool](maxlen=WINDOW)
    for name, condition in CONDITIONS:
        for image, label in islice(frames, WINDOW + 50):
            right.append(monitor.observe(condition(image)).class_index == label)
        report = monitor.report()
        accuracy = report.accuracy
        table.add_row(
            name,
            f"{accuracy.estimate:.1%}",
            f"{accuracy.low:.0%} to {accuracy.high:.0%}",
            f"{np.mean(right):.1%}",
            terminal.describe_shift(report),
            "[red]ALARM" if accuracy.alarm else "",
        )
    return table
