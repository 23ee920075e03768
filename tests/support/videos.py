"""Small video files."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np


def write_video(path: Path, frames: int, rate: float = 10, codec: str = "mp4v") -> Path:
    """Frames of noise, 64 by 48 pixels."""
    random = np.random.default_rng(0)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), rate, (64, 48))
    for _ in range(frames):
        writer.write(random.integers(0, 256, (48, 64, 3), np.uint8))
    writer.release()
    return path


def film(path: Path, images: Any, rate: float) -> Path:
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), rate, images[0].shape[1::-1])
    for image in images:
        video.write(image)
    video.release()
    return path
