"""Infers each calibration image and each edited one, and keeps the little that the fits need."""

import logging
import threading
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from sightcheck.export.dataset import even_rows
from sightcheck.export.fitting.metaset import MAX_KEPT_BYTES, StreamPlan
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.options import Progress
from sightcheck.export.segmentation.dataset import MaskedSet
from sightcheck.export.segmentation.label_maps import IGNORED
from sightcheck.export.segmentation.metaset import STREAM_FRAMES, render
from sightcheck.export.segmentation.pixel_metrics import PixelConfusion
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.points import Points
from sightcheck.kernels.temperatures import DILATION, REACH, SIDE
from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.threads import in_order, usable_cores
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.tasks.segmentation.map_maker import Segmented
from sightcheck.runtime.tasks.segmentation.scorer import at_points, middles, points_of

log = logging.getLogger(__name__)

CLEAN_PATCH_VALUES, EDITED_PATCH_VALUES = 40e6, 110e6
"""Bounds on the samples for the calibrators."""


class FrameSample(NamedTuple):
    """What the fits keep of one frame."""

    taps: Array
    image_stats: Array
    cells: Array
    """float16 [FEATURES + 1, rows, columns]."""
    points: Points
    truth: Array
    """The labels at the points, in the shape of their classes."""
    patches: Array
    """For some labelled pixels, all that the local temperature reads: [pixels, classes + 3, SIDE, SIDE]."""
    patch_labels: Array


class CleanSamples(NamedTuple):
    """What the fits keep of the calibration images."""

    frames: list[FrameSample]
    confusion: PixelConfusion
    kept_rows: Array
    kept_images: Image
    kept_masks: Array
    """[kept, height, width]. Some or all of the images and masks are kept, to build the meta-set from."""


def read_pairs(dataset: MaskedSet, graph: Graph) -> Iterator[tuple[Image, Array]]:
    """Each image and its mask at the model's size, if it is readable and has a labelled pixel."""
    read = partial(dataset.example, preprocessing=graph.preprocessing)
    for row, pair in enumerate(in_order(read, range(len(dataset.paths)), usable_cores())):
        if pair and (pair[1] != IGNORED).any():
            yield pair
        else:
            log.warning("Skipped %s, which is unreadable or has no labelled pixel.", dataset.paths[row])


class _FrameSampler(threading.local):
    """Infers a frame and samples it. Each thread gets buffers of its own."""

    def __init__(self, backend: Backend, patch_values: float) -> None:
        self._batch = Batch(backend, 1)
        self._patches = int(np.clip(patch_values / ((backend.classes + 3) * SIDE**2), 2, 1000))

    def sample(self, image: Image, mask: Array, rng: np.random.Generator) -> tuple[FrameSample, Array] | None:
        """The frame's sample and its predicted mask. None if an output is not finite."""
        logits, taps, image_stats = (array[0] for array in self._batch.infer([Frame(image, 0, "")]).outputs)
        segmented = cast(Segmented, self._batch.processed)
        cells = segmented.cells[0]
        if not all(np.isfinite(array).all() for array in (logits, taps, cells)):
            return None
        patches = self._sample_patches(logits, image, mask, rng)
        points = points_of(segmented, 0), at_points(mask, cells)
        sample = FrameSample(taps.copy(), image_stats.copy(), cells.astype(np.float16), *points, *patches)
        return sample, segmented.maps.mask[0].copy()

    def _sample_patches(
        self, logits: Array, image: Image, mask: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        down, across = map(middles, logits.shape[1:], mask.shape)
        labels = mask[down][:, across]
        known = np.flatnonzero(labels != IGNORED)
        chosen = np.unravel_index(rng.choice(known, self._patches if known.size else 0), labels.shape)
        rows, columns = (
            np.pad(np.arange(length), REACH, "reflect")[centres[:, None] + DILATION * np.arange(SIDE)]
            for length, centres in zip(labels.shape, chosen, strict=True)
        )
        scores = logits[:, rows[:, :, None], columns[:, None]]
        colours = np.moveaxis(image[down[rows][:, :, None], across[columns][:, None]], 3, 0)
        planes = np.concatenate([(scores - scores.mean(0)).clip(-6e4, 6e4), colours], dtype=np.float16)
        return np.ascontiguousarray(planes.swapaxes(0, 1)), labels[chosen]


def infer_clean(graph: Graph, dataset: MaskedSet, stage: str, progress: Progress) -> CleanSamples:
    count, frames, confusion, backend = len(dataset.paths), [], PixelConfusion(graph.classes), graph.backend()
    keep, kept = set(even_rows(count, max(20, int(MAX_KEPT_BYTES / np.prod(backend.image_shape))))), {}
    sampler = _FrameSampler(backend, CLEAN_PATCH_VALUES / count)

    def infer(job: tuple[int, tuple[Image, Array]]) -> tuple[FrameSample, Array, Image, Array]:
        row, pair = job
        if not (result := sampler.sample(*pair, np.random.default_rng(row))):
            raise SightcheckError("The model's output is not finite: check the model, --mean and --std.")
        return *result, *pair

    pairs = enumerate(read_pairs(dataset, graph))
    for row, (sample, predicted, image, mask) in enumerate(in_order(infer, pairs, usable_cores())):
        frames.append(sample)
        confusion.add(predicted, mask)
        if row in keep:
            kept[row] = image, mask
        progress(stage, row + 1, count)
    images, masks = (np.array([pair[part] for pair in kept.values()]) for part in (0, 1))
    return CleanSamples(frames, confusion, np.array(list(kept)), images, masks)


def infer_unlabelled(backend: Backend, images: list[Image]) -> list[FrameSample]:
    sampler, rng = _FrameSampler(backend, 0), np.random.default_rng(0)
    results = (sampler.sample(image, np.full(image.shape[:2], IGNORED), rng) for image in images)
    return [result[0] for result in results if result]


def infer_metaset(
    backend: Backend, clean: CleanSamples, streams: list[StreamPlan], progress: Progress
) -> list[list[FrameSample]]:
    """Each stream's frames. Those that overflow on an extreme edit, or keep no label, are left out."""
    sampler, total = (
        _FrameSampler(backend, EDITED_PATCH_VALUES / STREAM_FRAMES / len(streams)),
        STREAM_FRAMES * len(streams),
    )

    def infer(stream: StreamPlan) -> list[FrameSample]:
        rng = np.random.default_rng(stream.seed)
        results = [sampler.sample(*pair, rng) for pair in render(stream, clean.kept_images, clean.kept_masks)]
        return [result[0] for result in results if result and (result[0].truth != IGNORED).any()]

    frames = []
    for samples in in_order(infer, streams, usable_cores()):
        frames.append(samples)
        progress("Inferring edited images", STREAM_FRAMES * len(frames), total)
    return frames
