"""A segmenter's meta-set: a few calibration images at a time under one view and one set of edits."""

from collections.abc import Iterator

import cv2
import numpy as np

from sightcheck.export.fitting.edits import FAMILIES, EditParams, shimmer, step_back, to_image, to_pixels
from sightcheck.export.fitting.metaset import FOLDS, StreamPlan, draw_families, draw_recipe
from sightcheck.export.segmentation.dataset import resize_mask
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.images import Image

STREAM_FRAMES = 4
FRAMES_AT_UNIT_COST, MAX_FRAMES = 9000, 6000
CROPPED_SHARE, TIGHTEST_CROP = 0.3, 0.35
CAMERA_MOVES = [edit for edit in FAMILIES["viewpoint"] if edit is not shimmer]


def folds_of(scenes: Array, kept_rows: Array) -> Array:
    """Neighbours in name order are often one place, so runs of scenes share a fold. Each fold gets a kept image."""
    kept = np.unique(scenes[kept_rows])
    return np.asarray(kept.searchsorted(scenes).clip(max=len(kept) - 1) * FOLDS // len(kept))


def plan_streams(folds: Array, cost: float, effort: float) -> list[StreamPlan]:
    """Each stream draws on one fold. `folds` has an entry for each kept image."""
    frames = effort * min(MAX_FRAMES, FRAMES_AT_UNIT_COST / cost**0.6)
    streams = []
    for seed in range(max(100, round(frames / STREAM_FRAMES))):
        rng, pool = np.random.default_rng(seed), np.flatnonzero(folds == seed % FOLDS)
        rows, families = rng.choice(pool, STREAM_FRAMES, replace=len(pool) < STREAM_FRAMES), draw_families(rng)
        # Stepping back both moves pixels and covers them, which a mask cannot follow.
        recipe = [step for step in draw_recipe(families, rng) if step.edit is not step_back]
        streams.append(StreamPlan(rows, 1, families, [recipe] * STREAM_FRAMES, int(rng.integers(2**32))))
    return streams


def render(stream: StreamPlan, images: Image, masks: Array) -> Iterator[tuple[Image, Array]]:
    """Crops change the layout and class mix, as a camera that turns does. What dirt or glass hides keeps its label."""
    rng, (height, width) = np.random.default_rng(stream.seed), masks.shape[1:]
    zoom = rng.uniform(TIGHTEST_CROP, 1) if rng.random() < CROPPED_SHARE else 1
    top, left = (rng.uniform(-0.3, 1.3, 2).clip(0, 1) * (1 - zoom) * (height, width)).astype(int)
    crop = np.s_[top : top + round(zoom * height), left : left + round(zoom * width)]
    for row, recipe in zip(stream.rows, stream.recipes, strict=True):
        side = rng.choice([1, -1])
        pixels = to_pixels(np.asarray(cv2.resize(images[row][crop][:, ::side], (width, height))))
        mask = resize_mask(masks[row][crop][:, ::side], (height, width))
        other = to_pixels(images[rng.integers(len(images))])
        for step in recipe:
            seed = rng.integers(2**32)
            pixels = step.apply(pixels, np.random.default_rng(seed), other)
            if step.edit in CAMERA_MOVES:  # the same move of a picture of coordinates tells where pixels went
                origins = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=2, dtype=np.float32)
                origins = step.edit(origins, EditParams(step.strength, step.knobs, np.random.default_rng(seed), other))
                mask = cv2.remap(mask, origins[..., 0], origins[..., 1], cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)
        yield to_image(pixels), mask
