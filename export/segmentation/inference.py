"""Infers each calibration image and each edited one, and keeps the little that the fits need."""

import logging
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from sightcheck.export.classification.inference import MAX_KEPT_BYTES, Progress
from sightcheck.export.dataset import even_rows
from sightcheck.export.fitting.metaset import StreamPlan
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.segmentation.dataset import IGNORED, MaskedSet, read_mask, resize_mask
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
from sightcheck.runtime.frames.image_files import decode
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.tasks.segmentation.map_maker import Segmented
from sightcheck.runtime.tasks.segmentation.scorer import at_points, middles, points_of

log = logging.getLogger(__name__)

CLEAN_PATCH_VALUES, EDITED_PATCH_VALUES = 40e6, 110e6
"""Bounds on the samples for the calibrators."""


class Seen(NamedTuple):
    """One frame."""

    taps: Array
    image_stats: Array
    cells: Array
    points: Points
    truth: Array
    """At the points."""
    patches: Array
    """For some labelled pixels, all that the local temperature reads: [pixels, classes + 3, SIDE, SIDE]."""
    patch_labels: Array


@dataclass(frozen=True)
class Clean:
    frames: list[Seen]
    confusion: PixelConfusion
    kept_rows: Array
    kept_images: Image
    kept_masks: Array
    """Some or all of them, at the model's size, to build the meta-set from."""


def read_pair(dataset: MaskedSet, graph: Graph, row: int) -> tuple[Image, Array] | None:
    """An image and its mask at the model's size, if it is readable and has a labelled pixel. Neither is cropped."""
    if (picture := decode(dataset.images[row])) is None:
        return None
    own = graph.preprocessing
    mask = read_mask(dataset.masks[row], graph.classes, dataset.images[row], picture.shape, own.reduce_labels)
    own.framing.fit_into(image := np.empty(own.shape, np.uint8), picture)
    mask = resize_mask(mask, own.shape)
    return (image, mask) if (mask != IGNORED).any() else None


def read_pairs(dataset: MaskedSet, graph: Graph) -> Iterator[tuple[Image, Array]]:
    read = partial(read_pair, dataset, graph)
    for row, pair in enumerate(in_order(read, range(len(dataset.images)), usable_cores())):
        if pair:
            yield pair
        else:
            log.warning("Skipped %s, which is unreadable or has no labelled pixel.", dataset.images[row])


class _Looker(threading.local):
    """Each thread gets buffers of its own."""

    def __init__(self, backend: Backend, patch_values: float) -> None:
        self._batch = Batch(backend, 1)
        self._patches = int(np.clip(patch_values / ((backend.classes + 3) * SIDE**2), 2, 1000))

    def look(self, image: Image, mask: Array, rng: np.random.Generator) -> tuple[Seen, Array] | None:
        """With the predicted mask. None if an output is not finite."""
        logits, taps, image_stats = (array[0] for array in self._batch.infer([Frame(image, 0, "")]).outputs)
        segmented = cast(Segmented, self._batch.processed)
        cells = segmented.cells[0]
        if not all(np.isfinite(array).all() for array in (logits, taps, cells)):
            return None
        patches = self._sample_patches(logits, image, mask, rng)
        points = points_of(segmented, 0), at_points(mask, cells)
        seen = Seen(taps.copy(), image_stats.copy(), cells.astype(np.float16), *points, *patches)
        return seen, segmented.maps.mask[0].copy()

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


def infer_clean(graph: Graph, backend: Backend, dataset: MaskedSet, progress: Progress) -> Clean:
    count, frames, confusion = len(dataset.images), list[Seen](), PixelConfusion(backend.classes)
    keep, kept = set(even_rows(count, max(20, int(MAX_KEPT_BYTES / np.prod(backend.image_shape))))), {}
    looker = _Looker(backend, CLEAN_PATCH_VALUES / count)

    def infer(job: tuple[int, tuple[Image, Array]]) -> tuple[Seen, Array, Image, Array]:
        row, pair = job
        if not (result := looker.look(*pair, np.random.default_rng(row))):
            raise SightcheckError("The model's output is not finite: check the model, --mean and --std.")
        return *result, *pair

    pairs = enumerate(read_pairs(dataset, graph))
    for row, (seen, predicted, image, mask) in enumerate(in_order(infer, pairs, usable_cores())):
        frames.append(seen)
        confusion.add(predicted, mask)
        if row in keep:
            kept[row] = image, mask
        progress("Inferring calibration images", row + 1, count)
    images, masks = (np.array([pair[part] for pair in kept.values()]) for part in (0, 1))
    return Clean(frames, confusion, np.array(list(kept)), images, masks)


def infer_metaset(backend: Backend, clean: Clean, streams: list[StreamPlan], progress: Progress) -> list[list[Seen]]:
    """Each stream's frames. Those that overflow on an extreme edit, or keep no label, are left out."""
    looker, total = _Looker(backend, EDITED_PATCH_VALUES / STREAM_FRAMES / len(streams)), STREAM_FRAMES * len(streams)

    def infer(stream: StreamPlan) -> list[Seen]:
        rng = np.random.default_rng(stream.seed)
        results = [looker.look(*pair, rng) for pair in render(stream, clean.kept_images, clean.kept_masks)]
        return [result[0] for result in results if result and (result[0].truth != IGNORED).any()]

    frames = []
    for seen in in_order(infer, streams, usable_cores()):
        frames.append(seen)
        progress("Inferring edited images", STREAM_FRAMES * len(frames), total)
    return frames
