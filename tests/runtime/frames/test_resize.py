import cv2
import numpy as np
import pytest
from PIL import Image

from sightcheck.runtime.frames.images import resize_into
from sightcheck.runtime.frames.resize import STRETCH, Framing


def picture(height, width, seed=0):
    """With detail at every scale, as a photo has."""
    rng = np.random.default_rng(seed)
    layers = [cv2.resize(rng.uniform(0, 255, (side, side, 3)), (width, height)) for side in (3, 11, 47, 190)]
    return np.mean(layers, axis=0).astype(np.uint8)


def fitted(framing, image, size=(32, 32)):
    framing.fit_into(target := np.empty((*size, 3), np.uint8), image)
    return target.astype(int)


def resized_then_cropped(image, resize, side, interpolation):
    """In two plain steps, as the training libraries do it."""
    short = min(image.shape[:2])
    height, width = (int(side * each / short) if resize == "short-side" else side for each in image.shape[:2])
    resized = np.array(Image.fromarray(image).resize((width, height), Image.Resampling[interpolation.upper()]))
    top, left = round((height - 32) / 2), round((width - 32) / 2)
    return resized[top : top + 32, left : left + 32]


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("resize", ["stretch", "short-side"])
def test_it_agrees_with_resizing_and_then_cropping(resize, interpolation):
    rng = np.random.default_rng(0)
    for seed in range(12):
        side, (height, width) = rng.integers(32, 44), rng.integers(10, 120 if seed % 2 else 600, 2)
        image = picture(height, width, seed)
        ours = fitted(Framing(resize, 32 / side, interpolation), image)
        errors = abs(ours - resized_then_cropped(image, resize, side, interpolation))
        assert errors.max() <= 1 if seed % 2 else errors.mean() < 1  # large frames are halved first


def test_the_fast_crop_keeps_the_same_part():
    image = picture(240, 427)
    fast, smooth = (fitted(Framing("short-side", 0.875, way), image) for way in ("fast", "bilinear"))
    assert abs(fast - smooth).mean() < 0.4 * abs(fitted(STRETCH, image) - smooth).mean()


def test_the_default_only_stretches():
    resize_into(target := np.empty((32, 32, 3), np.uint8), image := picture(100, 333))
    assert (fitted(STRETCH, image) == target).all()


@pytest.mark.parametrize("interpolation", ["fast", "nearest", "bicubic"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 1), (129, 131), (2, 3)])
def test_any_frame_fits(shape, interpolation):
    for size in (32, 32), (8, 30):
        for crop in 1, 0.5:
            frame = np.full((*shape, 3), 77, np.uint8)[::-1]
            assert (fitted(Framing("short-side", crop, interpolation), frame, size) == 77).all()
