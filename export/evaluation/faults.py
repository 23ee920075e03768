"""The true and the estimated accuracy under each synthetic fault, on a bounded sample."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightcheck.export.dataset import Dataset
from sightcheck.export.evaluation.advice import CLOSE
from sightcheck.export.evaluation.blind import BlindTrial
from sightcheck.export.evaluation.marking import ImageMark, Marker
from sightcheck.export.evaluation.page import as_picture
from sightcheck.export.fitting.edits import FAMILIES
from sightcheck.export.fitting.metaset import EditStep, StreamPlan
from sightcheck.export.options import Progress
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.messages.report import Accuracy

STRENGTH, KNOBS = 0.7, (0.35, 0.1, 0.8, 0.5)
SAMPLE_PIXELS, MOST_IMAGES = 2**20, 200
DRAWS = 100


class Fault(NamedTuple):
    name: str
    family: str
    picture: str
    frames: int
    accuracy: float
    monitor: Accuracy

    @property
    def is_harmful(self) -> bool:
        return self.accuracy < (self.monitor.floor or 0)

    @property
    def is_understated(self) -> bool:
        estimate, low = self.monitor.estimate or 0, self.monitor.low or 0
        return self.accuracy < min(low, estimate - CLOSE)


def typical_sample(dataset: Dataset, marks: dict[Path, ImageMark], count: int) -> Dataset:
    """Images on which the model is about as accurate as on the whole set.

    Taken blindly, so few can lie under the floor before any fault, and every fault then seems to do harm.
    """
    sums = np.array([marks[path][:2] if path in marks else (0, 0) for path in dataset.paths])

    def accuracy(rows: Array | slice) -> float:
        right, among = sums[rows].sum(0)
        return float(right / max(among, 1))

    rng, whole = np.random.default_rng(0), accuracy(slice(None))
    draws = (np.sort(rng.permutation(len(sums))[:count]) for _ in range(DRAWS))
    return dataset.taken(min(draws, key=lambda rows: abs(accuracy(rows) - whole)))


def try_faults(trial: BlindTrial, dataset: Dataset, marker: Marker, progress: Progress) -> list[Fault]:
    """The unedited sample, then the faults from the most harmful. Empty if the sample has nothing to score."""
    own, model = trial.bundle.manifest.preprocessing, replace(trial.model, selection=None)
    count = int(np.clip(SAMPLE_PIXELS / (own.height * own.width), marker.fewest_fault_images, MOST_IMAGES))
    if not (examples := (sample := typical_sample(dataset, marker.by_image, count)).examples(own)):
        return []
    tagged = {frame.image: frame for frame in trial.frames(dataset)}  # the tags' file speaks of the whole set
    frames = [replace(tagged[sample.paths[row]], time=time) for time, row in enumerate(examples)]
    images, truths = map(np.array, zip(*examples.values(), strict=True))
    recipes: dict[tuple[str, str], list[EditStep]] = {("no fault", ""): []}
    for family, edits in FAMILIES.items():
        for edit in (edit for edit in edits if edit not in marker.skipped_edits):
            recipes[edit.__name__.replace("_", " "), family] = [EditStep(edit, STRENGTH, KNOBS)]

    faults = []
    for done, ((name, family), recipe) in enumerate(recipes.items(), 1):
        plan = StreamPlan(np.arange(len(frames)), 1, (), [recipe] * len(frames), seed=0)
        edited, moved = zip(*marker.edit(plan, images, truths), strict=True)
        faulty = (replace(frame, image=image) for frame, image in zip(frames, edited, strict=True))
        stream = model.new_stream(with_approved=False)
        results = chain.from_iterable(map(stream.observe, trial.infer(faulty, prepared=True)))
        if (accuracy := marker.accuracy_of(zip(results, moved, strict=True))) is not None:
            faults.append(Fault(name, family, as_picture(edited[0]), len(frames), accuracy, stream.report().accuracy))
        progress("Trying synthetic faults", done, len(recipes))
    return [*faults[:1], *sorted(faults[1:], key=lambda fault: fault.accuracy)]
