"""A detector's post-processing: from its head to its boxes, on the CPU or on a GPU."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.boxes import Detections, Suppression, empty_detections, find_boxes, place_boxes
from sightcheck.runtime.backends.base import LOGITS, Buffers
from sightcheck.runtime.frames.resize import Framing


class BoxFinder(NamedTuple):
    suppression: Suppression

    @property
    def scratch(self) -> tuple[str, ...]:
        return "best_scores", "best_classes"

    def new_buffers(self, outputs: Mapping[str, Array]) -> Detections:
        return empty_detections(outputs[LOGITS])

    def run(self, buffers: Buffers) -> None:
        find_boxes(buffers.outputs.logits, self.suppression, buffers.processed)

    def run_on_gpu(self, buffers: Buffers, stream: Any) -> None:
        from sightcheck.kernels.cuda import boxes  # it needs numba-cuda

        boxes.find_boxes(buffers.outputs.logits, self.suppression, buffers.processed, stream=stream)


def boxes_in_frame(found: Detections, row: int, framing: Framing, source: Sequence[int], size: Sequence[int]) -> Array:
    """A copy of one frame's boxes, with their corners in the pixels of that frame."""
    return place_boxes(found.boxes[row, : max(0, found.counts.item(row))], framing.edges(source, size), *source[:2])
