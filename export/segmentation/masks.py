"""Lays a segmenter's answers over masks."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np

from sightcheck.export.segmentation.dataset import IGNORED, resize_mask
from sightcheck.export.segmentation.pixel_metrics import PixelConfusion
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.tasks.frame_result import FrameResult
from sightcheck.runtime.tasks.segmentation.pixel_maps import PixelMaps


def answer_to(result: FrameResult, mask: Array) -> Array:
    """At the mask's size. An output that is not finite names no class."""
    if result.class_index is None:
        return np.full_like(mask, IGNORED)
    return resize_mask(cast(PixelMaps, result.maps).mask, mask.shape)


class MovedMasks:
    """Scores edited images, whose masks wait here while the model works on them."""

    def __init__(self, classes: int) -> None:
        self._confusion, self._masks = PixelConfusion(classes), deque[Array]()

    def images(self, pairs: Iterable[tuple[Image, Array]]) -> Iterator[Image]:
        for image, mask in pairs:
            self._masks.append(mask)
            yield image

    def add(self, rows: list[int], batch: Batch, results: list[FrameResult]) -> None:
        for result in results:
            mask = self._masks.popleft()
            self._confusion.add(answer_to(result, mask), mask)

    @property
    def accuracy(self) -> float | None:
        return self._confusion.accuracy
