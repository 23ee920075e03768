"""The demo's slice of Fashion-MNIST and the sample classifier. `scripts/make_demo_data.py` remakes them."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

FOLDER = Path(__file__).parent / "data"
MODEL, CLASSES = FOLDER / "model.onnx", FOLDER / "classes.txt"
DETECTOR = FOLDER / "detector.onnx"
"""Trained on `scenes.py` by `scripts/make_demo_detector.py`."""

Bytes = NDArray[np.uint8]


def read_split(name: str) -> tuple[Bytes, Bytes]:
    """Grey images and their labels, for "calibration" or "stream"."""
    with np.load(FOLDER / "images.npz") as arrays:
        return arrays[f"{name}_images"], arrays[f"{name}_labels"]


def write_class_folders(folder: Path, images: Bytes, labels: Bytes) -> Path:
    classes = CLASSES.read_text(encoding="utf-8").splitlines()
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        path = folder / classes[label] / f"{index:05}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imencode(".png", image)[1].tofile(path)
    return folder
