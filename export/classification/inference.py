"""Infers each calibration image and each meta-set frame once. Everything else is fitted from these outputs."""

import logging
import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sightcheck.export.classification.metaset import render
from sightcheck.export.dataset import Dataset, even_rows
from sightcheck.export.fitting.features import ImageFeatures, fit_features
from sightcheck.export.fitting.metaset import MAX_KEPT_BYTES, StreamPlan
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.options import Progress
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.pictures import IMAGE_STAT_COLUMNS
from sightcheck.runtime.backends.base import Backend, Outputs
from sightcheck.runtime.backends.batch import Batch, batch_size, infer_all
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.threads import in_order, usable_cores
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.tasks.reversals import KINDS

log = logging.getLogger(__name__)

MAX_KEPT_IMAGES = 5000
TRACK_STEPS = 3
"""A track may take a step so many times as long as a scene may."""


@dataclass(frozen=True)
class LabelledOutputs:
    """The model's outputs for the readable images of a dataset, a row each."""

    outputs: Outputs
    labels: Array
    early: int
    shallow: int
    """How many features come before the embedding, and how many from the first two taps."""
    kept_images: Array
    """[kept, height, width, 3]: some or all of the images, as the model's input, to build the meta-set from."""
    kept_rows: Array
    dataset_rows: Array
    """[kept] and [images]: the rows of the kept images here, and those of all images in the dataset."""

    @cached_property
    def features(self) -> ImageFeatures:
        found = fit_features(self.outputs.taps, self.outputs.image_stats, self.labels, self.early, self.shallow)
        return found._replace(scaler=found.scaler._replace(track_step=TRACK_STEPS * found.scaler.scene_step))

    @property
    def scenes(self) -> Array:
        return self.features.scenes

    @property
    def distinct_errors(self) -> int:
        return len(np.unique(self.scenes[~self.right]))

    @property
    def right(self) -> Array:
        return np.asarray(self.outputs.logits.argmax(1) == self.labels)


@dataclass(frozen=True)
class MetaSet:
    streams: list[StreamPlan]
    spans: list[slice]
    """Each stream's frames."""
    outputs: Outputs
    rows: Array
    """[frames]: the calibration image behind each."""


def _empty_outputs(backend: Backend, frames: int) -> Outputs:
    logits, taps = (np.zeros((frames, width), np.float32) for width in (backend.classes, backend.tap_width))
    return Outputs(logits, taps, np.zeros((frames, IMAGE_STAT_COLUMNS)))


def _store(target: Outputs, rows: Array | slice, outputs: Outputs) -> None:
    for whole, part in zip(target, outputs, strict=True):
        whole[rows] = part


def _finite(outputs: Outputs) -> Array:
    return np.asarray(np.isfinite(outputs.logits).all(1) & np.isfinite(outputs.taps).all(1))


def infer_dataset(graph: Graph, dataset: Dataset, stage: str, progress: Progress, keep_images: bool) -> LabelledOutputs:
    count, backend = len(dataset.paths), graph.backend()
    keep = even_rows(count, keep_images * min(MAX_KEPT_IMAGES, int(MAX_KEPT_BYTES / np.prod(backend.image_shape))))
    slots, images = {row: slot for slot, row in enumerate(keep)}, np.zeros((len(keep), *backend.image_shape), np.uint8)
    outputs, readable, done = _empty_outputs(backend, count), np.zeros(count, bool), 0

    frames = (Frame(path, row, "") for row, path in enumerate(dataset.paths))
    for batch in infer_all(backend, frames):
        if rows := [int(frame.time) for frame in batch.frames]:
            _store(outputs, np.array(rows), batch.outputs)
            readable[rows] = True
        for row, image in zip(rows, batch.images, strict=True):
            if row in slots:
                images[slots[row]] = image
        done += len(batch.frames) + len(batch.unreadable)
        progress(stage, done, count)

    if not readable.any():
        raise SightcheckError(f"No image in {dataset.source} is readable: check that the files are whole.")
    if not readable.all():
        log.warning("Skipped %d unreadable images, such as %s.", (~readable).sum(), dataset.paths[readable.argmin()])
    if not (finite := _finite(outputs)).all():
        raise SightcheckError(
            f"The output for {dataset.paths[finite.argmin()]} is not finite: check the model, --mean and --std."
        )
    return LabelledOutputs(
        outputs=Outputs(*(array[readable] for array in outputs)),
        labels=dataset.labels[readable],
        early=graph.early_features,
        shallow=sum(graph.tap_widths[:-1][:2]),
        kept_images=images if readable.all() else images[readable[keep]],
        kept_rows=(readable.cumsum() - 1)[keep[readable[keep]]],
        dataset_rows=np.flatnonzero(readable),
    )


def infer_reversed(backend: Backend, clean: LabelledOutputs, kept: Array, progress: Progress) -> list[Outputs]:
    """For each kind of reversal, the outputs for these of the kept images."""
    frames = (Frame(kind.apply(clean.kept_images[slot]), 0, "") for kind in KINDS for slot in kept)
    outputs, done = _empty_outputs(backend, total := len(KINDS) * len(kept)), 0
    for batch in infer_all(backend, frames, prepared=True):
        _store(outputs, slice(done, done := done + len(batch.frames)), batch.outputs)
        progress("Inferring turned and mirrored images", done, total)
    _replace_overflows(outputs, clean, np.tile(clean.kept_rows[kept], len(KINDS)))
    return list(map(Outputs, *(np.split(array, len(KINDS)) for array in outputs)))


def _replace_overflows(outputs: Outputs, clean: LabelledOutputs, rows: Array) -> None:
    """An overflow on an extreme edit would spoil every fit. Such a frame is replaced by its clean image."""
    overflowed = np.flatnonzero(~_finite(outputs))
    _store(outputs, overflowed, Outputs(*(array[rows[overflowed]] for array in clean.outputs)))


def infer_metaset(backend: Backend, clean: LabelledOutputs, streams: list[StreamPlan], progress: Progress) -> MetaSet:
    rows = [clean.kept_rows[stream.rows].repeat(stream.repeats) for stream in streams]
    ends = np.cumsum([stream.frames for stream in streams]).tolist()
    spans = [slice(end - stream.frames, end) for end, stream in zip(ends, streams, strict=True)]
    outputs, size, worker = _empty_outputs(backend, ends[-1]), batch_size(backend), threading.local()

    def infer(index: int) -> None:
        if not hasattr(worker, "batch"):
            worker.batch = Batch(backend, size, prepared=True)
        frames = [Frame(image, 0, "") for image in render(streams[index], clean.kept_images)]
        for first in range(0, len(frames), size):
            batch, start = worker.batch.infer(frames[first : first + size]), spans[index].start + first
            _store(outputs, slice(start, start + len(batch.frames)), batch.outputs)

    for end, _ in zip(ends, in_order(infer, range(len(streams)), usable_cores()), strict=True):
        progress("Inferring edited images", end, ends[-1])

    _replace_overflows(outputs, clean, all_rows := np.concatenate(rows))
    return MetaSet(streams, spans, outputs, all_rows)
