"""`evaluate --against`: takes each set through a second bundle, and pairs the two bundles' marks image by image."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sightcheck.export.dataset import Dataset
from sightcheck.export.evaluation.blind import BlindTrial
from sightcheck.export.evaluation.marking import ImageMark, Marker
from sightcheck.export.evaluation.results import ChangedImage, Versus
from sightcheck.export.fitting.features import fit_features
from sightcheck.export.fitting.near_duplicates import effective_count
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.wilson import NORMAL_90
from sightcheck.runtime.frames.frame import as_text
from sightcheck.runtime.frames.image_files import name_order
from sightcheck.runtime.messages.contrast import Contrast, verdict_of

SHOWN = 12
"""The report's pictures of images that got better, and again of those that got worse."""


def require_same_task(new: BlindTrial, old: BlindTrial) -> None:
    if new.bundle.manifest.task != old.bundle.manifest.task:
        raise SightcheckError(
            f"{new.bundle.manifest.model} is a {new.bundle.task.noun} and {old.bundle.manifest.model} a "
            f"{old.bundle.task.noun}: give --against a bundle of the same task."
        )


def paired_interval(marks: Array, scenes: Array) -> tuple[float, float, float]:
    """The difference and its 90% interval, from the first four sums of each image's `Contrast`, as [images, 4].

    It asks how far chance would move the difference if each scene were as likely to favour either model.
    """
    whole = Contrast._make([*marks.sum(0).tolist(), 0])
    shares = (marks[:, 1] + marks[:, 3]) / (2 * whole.answers or 1)
    parts = np.bincount(scenes, marks @ whole.slopes + shares * whole.difference)
    # A few changed scenes say little of the next, so one more is imagined: a usual one, or else one answer's worth.
    one_answer = len(marks) / effective_count(scenes) / max(whole.answers, 1)
    imagined = max(np.sum(parts**4) / (parts @ parts or 1), one_answer**2)
    reach = NORMAL_90 * math.sqrt(parts @ parts + imagined)
    return whole.difference, max(-1.0, whole.difference - reach), min(1.0, whole.difference + reach)


class OldAnswers:
    """The marks of the bundle behind `--against` on one set."""

    def __init__(self, trial: BlindTrial, dataset: Dataset, marker: Marker) -> None:
        self._trial, self._dataset, self._marker = trial, dataset, marker
        self._scene_clues: dict[Path, tuple[Array, Array]] = {}
        """Each image's early taps and its statistics, which tell its scene."""

    def take(self, new: Marker, progress: Callable[[int, int], None]) -> None:
        trial, dataset = self._trial, self._dataset
        if new.labelled_as() != self._marker.labelled_as():
            raise SightcheckError(
                f"The two bundles would be marked on different classes of {dataset.source}: "
                "export both with the same classes, or give labels that name only classes which both have."
            )
        early = trial.bundle.tables.scaler.early
        for batch in trial.mark(dataset, self._marker, trial.model.new_stream(with_approved=False), progress):
            for frame, taps, stats in zip(batch.frames, batch.outputs.taps, batch.outputs.image_stats, strict=False):
                self._scene_clues[dataset.paths[int(frame.time)]] = np.nan_to_num(taps[:early], posinf=0), stats.copy()

    def versus(self, new: Marker) -> Versus:
        paths = sorted(self._scene_clues.keys() & new.by_image.keys(), key=name_order)
        if not paths:
            raise SightcheckError(f"The images of {self._dataset.source} changed while they were read: try again.")
        pairs = [(self._marker.by_image[path], new.by_image[path]) for path in paths]
        marks = np.array([(*before[:2], *after[:2]) for before, after in pairs], float)
        taps, stats = map(np.stack, zip(*map(self._scene_clues.__getitem__, paths), strict=True))
        scenes = fit_features(taps, stats, np.array([after.group for _, after in pairs]), taps.shape[1]).scenes
        estimate, low, high = paired_interval(marks, scenes)
        changed = [self._change(path, *pair) for path, pair in zip(paths, pairs, strict=True)]
        changed.sort(key=lambda image: -abs(image.errors))
        return Versus(
            model=self._trial.bundle.manifest.model,
            accuracy=marks[:, 0].sum() / (marks[:, 1].sum() or 1),
            estimate=estimate,
            low=low,
            high=high,
            verdict=verdict_of(low, high),
            scenes=len(np.unique(scenes)),
            better=[image for image in changed if image.errors < 0],
            worse=[image for image in changed if image.errors > 0],
        )

    def _change(self, path: Path, before: ImageMark, after: ImageMark) -> ChangedImage:
        errors = after.errors - before.errors
        return ChangedImage(file=self._name(path), errors=errors, before=before.answer, after=after.answer)

    def _name(self, path: Path) -> str:
        return as_text(path.relative_to(self._dataset.folder))

    def exhibits(self, found: Versus, new: Marker) -> dict[str, Any]:
        """What the report draws: by file, the pictures of the images that changed most."""
        shown = {image.file for image in found.better[:SHOWN] + found.worse[:SHOWN]}
        paths = {name: path for path in self._scene_clues if (name := self._name(path)) in shown}
        old = self._marker
        return {
            "changed": {name: {"before": old.exhibit(path), "now": new.exhibit(path)} for name, path in paths.items()}
        }
