"""Exports the demo's detector, then streams a fixed camera's video through conditions that worsen and recover."""

import tempfile
from collections import deque
from collections.abc import Callable
from itertools import count, islice
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from sightcheck import api, terminal
from sightcheck.demo import data_files, scenes
from sightcheck.demo.data_files import Bytes
from sightcheck.export.detection.box_metrics import BoxCounts, mark_boxes
from sightcheck.export.summary import describe_bundle
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.tasks.detection.frame_boxes import FrameBoxes

CALIBRATION_IMAGES, EFFORT, OVERLAP = 400, 0.5, 0.5
WINDOW, FRAMES = 300, 500
"""Each condition lasts `FRAMES`, at one a second: long enough for trouble to begin, or to clear."""
COLUMNS = 3
Condition = Callable[[Bytes], Bytes]


def dusk(light: float) -> Condition:
    return lambda image: (image * np.float32(light)).astype(np.uint8)


def fog(share: float) -> Condition:
    return lambda image: (image * np.float32(1 - share) + np.float32(200 * share)).astype(np.uint8)


def defocus(pixels: float) -> Condition:
    return lambda image: np.asarray(cv2.GaussianBlur(image, (0, 0), pixels), np.uint8)


CONDITIONS: list[tuple[str, Condition]] = [
    ("as calibrated", np.asarray),
    ("dusk", dusk(0.6)),
    ("fog", fog(0.55)),
    ("clear again", np.asarray),
    ("out of focus", defocus(3.5)),
    ("repaired", np.asarray),
]


def export_bundle(scratch: Path) -> Path:
    bundle, data = scratch / "bundle", scenes.write_labelled(scratch / "labelled", scenes.stills(CALIBRATION_IMAGES))
    with terminal.progress() as progress:
        manifest = api.export(data_files.DETECTOR, data, bundle, overlap=OVERLAP, effort=EFFORT, progress=progress)
    print(describe_bundle(manifest, bundle), end="\n\n")
    return bundle


def show(bundle: Path) -> None:
    caption = f"Each row covers {WINDOW} frames. The monitor never sees the labels behind Truth."
    headings = "Condition", "F1", "90% interval", "Truth", "Recall", "Truth", "Trouble"
    table, pictures = Table(*headings, caption=caption, box=box.SIMPLE, collapse_padding=True), []
    monitor, video = api.Monitor(bundle, window=WINDOW), scenes.video(FRAMES * len(CONDITIONS), seed=1, items=2)
    clock, found, labels = count(), deque[Array](maxlen=WINDOW), deque[Array](maxlen=WINDOW)
    for name, condition in CONDITIONS:
        for scene in islice(video, FRAMES):
            boxes = cast(FrameBoxes, monitor.observe(image := condition(scene.image), time=next(clock)).boxes)
            found.append(np.column_stack([boxes.corners, boxes.class_indices, boxes.confidence]))
            labels.append(np.column_stack([scene.boxes, scene.classes, np.zeros(len(scene.boxes))]))
        table.add_row(name, *_cells(monitor.report(), mark_boxes(found, labels, len(scenes.CLASSES)).counts(0)))
        pictures.append(_captioned(boxes.overlay(np.asarray(cv2.resize(image, None, fx=2, fy=2))), name))
    Console().print(table)
    print(f"The last frame of each row, with its boxes and their probabilities, is in {_save(pictures)}")


def _cells(report: api.Report, truth: BoxCounts) -> list[str]:
    f1, trouble = report.accuracy, report.trouble
    shares = f1.estimate, f1.low, f1.high, truth.f1, report.figures["recall"].estimate, truth.recall
    estimate, low, high, *rest = ("none" if share is None else f"{share:.0%}" for share in shares)
    return [estimate, f"{low} to {high}", *rest, f"[red]{trouble.kind}: {trouble.cause}" if trouble else ""]


def _captioned(picture: Bytes, text: str) -> Bytes:
    framed = cv2.copyMakeBorder(picture, 32, 4, 4, 4, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    return np.asarray(cv2.putText(framed, text, (6, 23), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0, 0, 0), 1, cv2.LINE_AA))


def _save(pictures: list[Bytes]) -> str:
    sheet = np.vstack([np.hstack(pictures[start : start + COLUMNS]) for start in range(0, len(pictures), COLUMNS)])
    with tempfile.NamedTemporaryFile(prefix="sightcheck-demo-", suffix=".jpg", delete=False) as file:
        file.write(cv2.imencode(".jpg", sheet)[1].tobytes())
    return file.name
