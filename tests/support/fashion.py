"""The demo's real images and model, as tests need them."""

import json
import subprocess
import sys

import cv2

from sightcheck import api
from sightcheck.demo import data_files

CLASSES = data_files.CLASSES.read_text().splitlines()
SHOES = [CLASSES[index] for index in (5, 7, 9)]
RULES = f"[limits]\nmax_brightness = 0.9\n[allowed.aisle]\nshoes = {json.dumps(SHOES)}\n"
COMMAND = [sys.executable, "-m", "sightcheck"]


def export(data, out, **options):
    return api.export(data_files.MODEL, data, out, **({"classes": data_files.CLASSES, "effort": 0.05} | options))


def stream_split(count=None):
    images, labels = data_files.read_split("stream")
    return images[:count], labels[:count]


def write_frames(folder, images):
    folder.mkdir(exist_ok=True)
    for index, image in enumerate(images):
        cv2.imwrite(str(folder / f"frame{index}.png"), image)
    return folder


def watch(monitor, images, labels):
    """The true accuracy."""
    right = [monitor.observe(image).class_index == label for image, label in zip(images, labels, strict=True)]
    return sum(right) / len(right)


def sightcheck(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
