import numpy as np
import pytest

from sightcheck.kernels import pictures
from sightcheck.kernels.pictures import FINGERPRINT, GRID, IMAGE_STAT_COLUMNS, THUMBNAIL


def measure(form, images, areas=None):
    frames, height, width, _ = images.shape
    image_stats = np.full((frames, IMAGE_STAT_COLUMNS), np.nan)
    areas = pictures.whole_areas(frames, height, width) if areas is None else np.array(areas, np.int32)
    form.measure_pictures(images.reshape(frames, height, 3 * width), areas, image_stats)
    return image_stats


def bands(size):
    """The pixels of each cell along one side. In a tiny picture, cells share pixels."""
    edges = np.arange(GRID + 1) * size // GRID
    return [np.arange(edges[band], max(edges[band + 1], edges[band] + 1)) for band in range(GRID)]


def thinned(band, most):
    return band[:: int(np.ceil(len(band) / most))]


def numpy_looks(image):
    grey = image.mean(2) / 255
    padded = np.pad(grey, 1, "edge")
    laplacian = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * grey
    cells = [(rows, columns) for rows in bands(grey.shape[0]) for columns in bands(grey.shape[1])]
    samples = [
        np.ix_(thinned(rows, pictures.SAMPLED_ROWS), thinned(columns, pictures.SAMPLED_COLUMNS))
        for rows, columns in cells
    ]
    levels = np.array([grey[np.ix_(*cell)].mean() for cell in cells])
    variances = np.array([grey[sample].var() for sample in samples])
    curvatures = np.array([np.mean(laplacian[sample] ** 2) for sample in samples])
    contrast = np.sqrt(levels.var() + variances.mean())
    return {
        pictures.BRIGHTNESS: levels.mean(),
        pictures.CONTRAST: contrast,
        pictures.SHARPNESS: np.sqrt(curvatures.mean()),
        pictures.GRAIN: np.mean(1 / (curvatures + pictures.ONE_LEVEL**2)) ** -0.5,
        pictures.FLAT_SHARE: np.mean(np.sqrt(variances) <= pictures.FLAT_SPREAD * contrast + 1e-12),
        pictures.WHITE_SHARE: np.mean([np.mean(grey[sample] > pictures.WHITE_LEVEL) for sample in samples]),
        **dict(enumerate(levels, THUMBNAIL)),
    }


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (2, 3), (7, 5), (8, 8), (28, 28), (51, 13), (97, 113)], ids=str)
def test_looks_equal_numpy(form, size):
    images = np.random.default_rng(size).integers(0, 256, (2, *size, 3), np.uint8)
    images[1, : size[0] // 2] = 250  # white, flat cells
    for image, image_stats in zip(images, measure(form, images), strict=True):
        expected = numpy_looks(image)
        np.testing.assert_allclose(image_stats[list(expected)], list(expected.values()), rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("level", [0, 77, 255])
def test_a_plain_picture_is_flat_and_without_contrast(form, level):
    image_stats = measure(form, np.full((1, 17, 23, 3), level, np.uint8))[0]
    assert np.isfinite(image_stats).all()
    assert image_stats[pictures.BRIGHTNESS] == pytest.approx(level / 255)
    assert image_stats[pictures.CONTRAST] == pytest.approx(0, abs=1e-6)
    assert image_stats[pictures.SHARPNESS] == 0
    assert image_stats[pictures.FLAT_SHARE] == 1
    assert image_stats[pictures.WHITE_SHARE] == (level == 255)


def test_a_chessboard_has_the_greatest_sharpness_without_overflow(form):
    image = np.repeat(np.indices((48, 48)).sum(0)[..., None] % 2 * 255, 3, axis=2).astype(np.uint8)
    sharpness = measure(form, image[None])[0, pictures.SHARPNESS]
    assert sharpness == pytest.approx(numpy_looks(image)[pictures.SHARPNESS])
    assert sharpness > 3.9


def test_the_fingerprint_repeats_only_for_the_very_same_picture(form):
    images = np.random.default_rng(0).integers(0, 255, (1, 80, 80, 3), np.uint8).repeat(4, axis=0)
    images[1, 1, 1, 2] += 1  # a pixel between the samples
    images[2, -1, -1, 0] += 1
    first, *changed, same = measure(form, images)[:, FINGERPRINT]
    assert first == same == measure(form, images[:1])[0, FINGERPRINT]
    assert len({first, *changed}) == 3


def test_each_picture_is_measured_within_its_own_area(form):
    images = np.random.default_rng(0).integers(0, 256, (3, 24, 30, 3), np.uint8)
    areas = [(5, 19, 0, 30), (0, 24, 7, 22), (11, 12, 3, 5)]
    for image, (top, bottom, left, right), stats in zip(images, areas, measure(form, images, areas), strict=True):
        np.testing.assert_allclose(stats, measure(form, image[None, top:bottom, left:right].copy())[0], rtol=1e-12)
