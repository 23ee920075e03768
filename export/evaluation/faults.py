"""The true and the estimated accuracy under each synthetic fault, on a bounded sample."""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from sightcheck.export.classification.inference import Progress
from sightcheck.export.dataset import Dataset
from sightcheck.export.evaluation.blind import BlindTrial
from sightcheck.export.evaluation.marking import Marker
from sightcheck.export.evaluation.page import as_picture
from sightcheck.export.fitting.edits import FAMILIES
from sightcheck.export.fitting.metaset import Step, StreamPlan
from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.frames.image_files import decode
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.messages.report import Accuracy

STRENGTH, KNOBS = 0.7, (0.35, 0.1, 0.8, 0.5)
SAMPLE_PIXELS, MOST_IMAGES = 2**20, 200


class Fault(NamedTuple):
    name: str
    family: str
    picture: str
    frames: int
    accuracy: float
    monitor: Accuracy


def _sample(dataset: Dataset, backend: Backend, fewest: int) -> tuple[Dataset, Image]:
    """Readable images from all over the set, at the model's size."""
    shape = backend.image_shape
    spread = dataset.thinned(int(np.clip(SAMPLE_PIXELS / (shape[0] * shape[1]), fewest, MOST_IMAGES)))
    rows, images = list[int](), np.zeros((len(spread.paths), *shape), np.uint8)
    for row, image in enumerate(map(decode, spread.paths)):
        if image is not None:
            backend.fit_into(images[len(rows)], image)
            rows.append(row)
    return spread.taken(rows), images[: len(rows)]


def try_faults(trial: BlindTrial, dataset: Dataset, task: type[Marker], progress: Progress) -> list[Fault]:
    """The unedited sample, then the faults from the most harmful. Empty if the sample has nothing to score."""
    sample, images = _sample(dataset, trial.backend, task.fewest_fault_images)
    if not sample.paths:
        return []
    tagged = {frame.image: frame for frame in trial.frames(dataset)}  # the tags' file speaks of the whole set
    frames = [replace(tagged[path], time=row) for row, path in enumerate(sample.paths)]
    marker = task(trial.bundle, sample)
    recipes: dict[tuple[str, str], list[Step]] = {("no fault", ""): []}
    for family, edits in FAMILIES.items():
        for edit in (edit for edit in edits if edit not in task.skipped_edits):
            recipes[edit.__name__.replace("_", " "), family] = [Step(edit, STRENGTH, KNOBS)]

    faults = []
    for done, ((name, family), recipe) in enumerate(recipes.items(), 1):
        plan = StreamPlan(np.arange(len(frames)), 1, (), [recipe] * len(frames), seed=0)
        edited, scorer = marker.under_fault(plan, images)
        shown, stream = next(rest := iter(edited)), replace(trial.model, selection=None).new_stream(with_approved=False)
        faulty = (replace(frame, image=image) for frame, image in zip(frames, chain([shown], rest), strict=True))
        count = sum(len(batch.frames) for batch in trial.follow(faulty, stream, scorer, prepared=True))
        if (accuracy := scorer.accuracy) is not None:
            faults.append(Fault(name, family, as_picture(shown), count, accuracy, stream.report().accuracy))
        progress("Trying synthetic faults", done, len(recipes))
    return [*faults[:1], *sorted(faults[1:], key=lambda fault: fault.accuracy)]
