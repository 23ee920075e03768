"""Seeded scenes for the demo's detector: Fashion-MNIST's items, coloured and laid on a cluttered floor."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from sightcheck.demo import data_files
from sightcheck.demo.data_files import Bytes

Floats = NDArray[np.float32]

CLASSES = ("top", "trousers", "dress", "shoe", "bag")
CLASS_OF_ITEM = (0, 1, 0, 2, 0, 3, 0, 3, 4, 3)
"""By Fashion-MNIST's label."""
WIDTH, HEIGHT = 256, 192
SMALLEST, LARGEST = 32, 80
"""An item's longer side, in pixels."""
UNSEEN_SPLIT, TRAINING_SPLIT = "calibration", "stream"
"""The detector was trained on the items of the second alone."""


class LabelledScene(NamedTuple):
    image: Bytes
    """[HEIGHT, WIDTH, 3], in BGR."""
    boxes: Floats
    """[objects, 4]: left, top, right and bottom, in pixels."""
    classes: NDArray[np.intp]
    """[objects], as indices into `CLASSES`."""


@dataclass
class Item:
    colours: Floats
    opacity: Floats
    """[height, width, 1], cut to the item's outline."""
    label: int
    corner: NDArray[np.float64]
    """Left and top, in the scene."""
    velocity: NDArray[np.float64]

    @property
    def size(self) -> NDArray[np.intp]:
        return np.array(self.opacity.shape[1::-1])


def stills(count: int, seed: int = 0, split: str = UNSEEN_SPLIT) -> Iterator[LabelledScene]:
    """Each has a floor of its own, and up to five items or none."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        yield _photograph(_floor(rng), [_item(rng, split) for _ in range(rng.integers(6))], rng)


def video(frames: int, seed: int = 0, items: int = 3) -> Iterator[LabelledScene]:
    """A fixed camera's frames. An item drifts until it meets the edge, and another then takes its place."""
    rng = np.random.default_rng(seed)
    floor, moving = _floor(rng), [_item(rng, UNSEEN_SPLIT) for _ in range(items)]
    for _ in range(frames):
        yield _photograph(floor, moving, rng)
        for index, item in enumerate(moving):
            item.corner += item.velocity
            if (item.corner < 0).any() or (item.corner + item.size > (WIDTH, HEIGHT)).any():
                moving[index] = _item(rng, UNSEEN_SPLIT)


def write_labelled(folder: Path, scenes: Iterable[LabelledScene]) -> Path:
    """As `images/` and a COCO file."""
    (folder / "images").mkdir(parents=True)
    images, boxes = [], []
    for index, scene in enumerate(scenes):
        name = f"{index:05}.jpg"
        cv2.imencode(".jpg", scene.image)[1].tofile(folder / "images" / name)
        images.append({"id": index, "file_name": name, "width": WIDTH, "height": HEIGHT})
        for (left, top, right, bottom), label in zip(scene.boxes.tolist(), scene.classes.tolist(), strict=True):
            boxes.append({"image_id": index, "category_id": label, "bbox": [left, top, right - left, bottom - top]})
    labels = {
        "images": images,
        "annotations": [{"id": number, **box} for number, box in enumerate(boxes, 1)],
        "categories": [{"id": label, "name": name} for label, name in enumerate(CLASSES)],
    }
    (folder / "annotations.json").write_text(json.dumps(labels))
    return folder


def _floor(rng: np.random.Generator) -> Floats:
    floor = np.full((HEIGHT, WIDTH, 3), rng.uniform(60, 150) + rng.uniform(-20, 20, 3), np.float32)
    for _ in range(rng.integers(2, 7)):  # stains and mats, which are no items
        place = (rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT)), tuple(rng.uniform(10, 70, 2)), rng.uniform(0, 180)
        colour = (floor[0, 0] + rng.uniform(-45, 45) + rng.uniform(-20, 20, 3)).tolist()
        if rng.random() < 0.5:
            cv2.ellipse(floor, place, colour, cv2.FILLED)
        else:
            cv2.fillConvexPoly(floor, cv2.boxPoints(place).astype(np.int32), colour)
    tile = int(rng.integers(24, 64))
    floor[rng.integers(tile) :: tile] *= 0.8
    floor[:, rng.integers(tile) :: tile] *= 0.8
    for cells, depth in ((4, 14), (48, 6)):
        floor += cv2.resize(rng.normal(0, depth, (cells, cells)).astype(np.float32), (WIDTH, HEIGHT))[..., None]
    return floor


_read_split = cache(data_files.read_split)


def _item(rng: np.random.Generator, split: str) -> Item:
    images, labels = _read_split(split)
    index, side = rng.integers(len(images)), int(rng.integers(SMALLEST, LARGEST + 1))
    grey = cv2.resize(images[index].astype(np.float32) / images[index].max(), (side, side))
    left, top, width, height = cv2.boundingRect((grey > 0.1).astype(np.uint8))
    grey = grey[top : top + height, left : left + width, None][:, :: rng.choice([1, -1])]
    colours = (0.35 + 0.65 * grey) * rng.uniform(40, 255, 3).astype(np.float32)
    corner = rng.uniform(0, (WIDTH - width, HEIGHT - height))
    heading = rng.uniform(0, 2 * np.pi)
    velocity = rng.uniform(2, 5) * np.array([np.cos(heading), np.sin(heading)])
    return Item(colours, np.minimum(5 * grey, 1), CLASS_OF_ITEM[labels[index]], corner, velocity)


def _photograph(floor: Floats, items: list[Item], rng: np.random.Generator) -> LabelledScene:
    pixels, boxes = floor.copy(), np.empty((len(items), 4), np.float32)
    for box, item in zip(boxes, items, strict=True):
        (left, top), (right, bottom) = item.corner.astype(int), item.corner.astype(int) + item.size
        patch = pixels[top:bottom, left:right]
        patch += item.opacity * (item.colours - patch)
        box[:] = left, top, right, bottom
    pixels += rng.integers(-3, 4, (HEIGHT, WIDTH, 1), np.int8)  # a sensor's noise, so that no frame looks frozen
    image = pixels.clip(0, 255).astype(np.uint8)
    return LabelledScene(image, boxes, np.array([item.label for item in items], np.intp))
