"""The true and the estimated accuracy under each synthetic fault, on a bounded sample."""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from sightcheck.export import metaset
from sightcheck.export.dataset import Dataset
from sightcheck.export.edits import FAMILIES
from sightcheck.export.evaluation.blind import BlindTrial, Marker
from sightcheck.export.evaluation.page import as_picture
from sightcheck.export.inference import Progress
from sightcheck.runtime.images import Image, decode, resize_into
from sightcheck.runtime.report import Accuracy
from sightcheck.runtime.sources import Frame
from sightcheck.runtime.stream import Stream

STRENGTH, KNOBS = 0.7, (0.35, 0.1, 0.8, 0.5)
SAMPLE_PIXELS, FEWEST_IMAGES, MOST_IMAGES = 2**20, 50, 200


class Fault(NamedTuple):
    name: str
    family: str
    picture: str
    frames: int
    accuracy: float
    monitor: Accuracy


def _sample(trial: BlindTrial, dataset: Dataset) -> tuple[list[Frame], Image]:
    """The first readable frames, and their images at the model's size."""
    shape = trial.backend.image_shape
    count = int(np.clip(SAMPLE_PIXELS / (shape[0] * shape[1]), FEWEST_IMAGES, MOST_IMAGES))
    frames, images = list[Frame](), np.zeros((count, *shape), np.uint8)
    decoded = zip(trial.frames(dataset), map(decode, dataset.paths), strict=True)
    for frame, image in islice(((frame, image) for frame, image in decoded if image is not None), count):
        resize_into(images[len(frames)], image)
        frames.append(frame)
    return frames, images[: len(frames)]


def try_faults(trial: BlindTrial, dataset: Dataset, task: type[Marker], progress: Progress) -> list[Fault]:
    """The unedited sample, then the faults from the most harmful."""
    frames, images = _sample(trial, dataset)
    recipes: dict[tuple[str, str], list[metaset.Step]] = {("no fault", ""): []}
    for family, edits in FAMILIES.items():
        recipes |= {(edit.__name__.replace("_", " "), family): [metaset.Step(edit, STRENGTH, KNOBS)] for edit in edits}

    faults = []
    for (name, family), recipe in recipes.items():
        edited = metaset.render(metaset.Stream(np.arange(len(frames)), 1, (), [recipe] * len(frames), seed=0), images)
        stream, marker = Stream(trial.bundle, trial.backend.name, None), task(trial.bundle, dataset)
        faulty = (replace(frame, image=image) for frame, image in zip(frames, edited, strict=True))
        count = sum(len(batch.frames) for batch in trial.follow(faulty, stream, marker))
        faults.append(Fault(name, family, as_picture(edited[0]), count, marker.accuracy, stream.report().accuracy))
        progress("Trying synthetic faults", len(faults), len(recipes))
    return [faults[0], *sorted(faults[1:], key=lambda fault: fault.accuracy)]
