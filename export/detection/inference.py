"""Infers each calibration image and each edited one, and keeps the little that the fits need."""

import logging
import threading
from typing import NamedTuple

import numpy as np

from sightcheck.export.dataset import even_rows
from sightcheck.export.detection.labels import BoxSet
from sightcheck.export.detection.metaset import STREAM_FRAMES, Example, render
from sightcheck.export.fitting.metaset import MAX_KEPT_BYTES, StreamPlan
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.options import Progress
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.boxes import NOT_FINITE
from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.common.box_matching import CLASS, IGNORED, match_boxes
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.threads import in_order, usable_cores
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.image_files import decode
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.tasks.detection.box_finder import boxes_in_frame

log = logging.getLogger(__name__)


class MarkedFrame(NamedTuple):
    """What the fits keep of one frame."""

    taps: Array
    image_stats: Array
    boxes: Array
    """[boxes, BOX_COLUMNS], faint ones included, as the post-processing gives them."""
    marks: Array
    """[boxes]: 1 if it is right, 0 if it is wrong, and NaN if it lies on an ignored object."""
    objects: Array
    """The class of each object that counts."""


class _FrameMarker(threading.local):
    """Infers a frame and marks its boxes. Each thread gets buffers of its own."""

    def __init__(self, backend: Backend) -> None:
        self._batch = Batch(backend, 1)

    def mark(self, picture: Image, labels: Array) -> MarkedFrame | None:
        """None if an output is not finite."""
        batch = self._batch.infer([Frame(picture, 0, "")])
        (_, taps, image_stats), found = batch.outputs, batch.processed
        if found.counts[0] == NOT_FINITE or not np.isfinite(taps).all():
            return None
        in_picture = boxes_in_frame(found, 0, batch.framing, picture.shape, batch.images.shape[1:])
        right, counted, _ = match_boxes(in_picture, labels)
        marks = np.where(counted, right, np.nan)
        boxes, objects = found.boxes[0, : len(marks)].copy(), labels[labels[:, IGNORED] == 0, CLASS].astype(int)
        return MarkedFrame(taps[0].copy(), image_stats[0].copy(), boxes, marks, objects)

    def example(self, picture: Image, labels: Array) -> Example:
        """The picture that was last marked, as the model saw it."""
        image = self._batch.images[0]
        seen = image[self._batch.framing.area(picture.shape, image.shape)].copy()
        scale = np.divide(seen.shape[1::-1], picture.shape[1::-1])
        return Example(seen, labels * [*scale, *scale, 1, 1])


def infer_clean(
    graph: Graph, dataset: BoxSet, stage: str, progress: Progress
) -> tuple[list[MarkedFrame], dict[int, Example]]:
    """The readable images' frames. Some or all are kept too, by their place among those, to build the meta-set from."""
    count, marker = len(dataset.paths), _FrameMarker(graph.backend())
    keep = set(even_rows(count, max(20, int(MAX_KEPT_BYTES / np.prod(graph.preprocessing.shape)))))

    def infer(row: int) -> tuple[MarkedFrame, Example | None] | None:
        if (picture := decode(dataset.paths[row])) is None:
            return None
        if not (frame := marker.mark(picture, dataset.labels[row])):
            raise SightcheckError("The model's output is not finite: check the model, --mean and --std.")
        return frame, marker.example(picture, dataset.labels[row]) if row in keep else None

    frames, kept = list[MarkedFrame](), dict[int, Example]()
    for row, result in enumerate(in_order(infer, range(count), usable_cores())):
        if result:
            kept |= {len(frames): result[1]} if result[1] else {}
            frames.append(result[0])
        else:
            log.warning("Skipped %s, which is unreadable.", dataset.paths[row])
        progress(stage, row + 1, count)
    return frames, kept


def infer_metaset(
    backend: Backend, examples: list[Example], streams: list[StreamPlan], progress: Progress
) -> list[list[MarkedFrame]]:
    """Each stream's frames. Those that overflow on an extreme edit are left out."""
    marker, frames = _FrameMarker(backend), []

    def infer(stream: StreamPlan) -> list[MarkedFrame]:
        return [frame for example in render(stream, examples) if (frame := marker.mark(*example))]

    for marked in in_order(infer, streams, usable_cores()):
        frames.append(marked)
        progress("Inferring edited images", STREAM_FRAMES * len(frames), STREAM_FRAMES * len(streams))
    return frames
