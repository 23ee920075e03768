"""The temperature-map kernel's work in plain NumPy, as the paper states it, and random inputs for both."""

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.special import expit, softmax

from sightcheck.kernels.maps import Upsampling
from sightcheck.kernels.temperatures import COLDEST, HOTTEST, Temperatures, one_temperature

TAPS = 6
KINDS = "temperature", "clusters", "local"


def random_table(random, kind, classes):
    table = one_temperature(1.7, TAPS)
    if kind == "clusters":
        shapes = (16,), (16, TAPS), (TAPS,)
        return Temperatures(*(random.uniform(0.5, 3, shape).astype(np.float32) for shape in shapes), *table[3:])
    if kind == "local":
        of_logits, of_image = (
            random.normal(0, 0.1 / classes**0.5, (classes, 5, 5, 8)),
            random.normal(0, 5e-4, (3, 5, 5)),
        )
        tree = of_logits, of_image, random.uniform(1, 2, 9)
        return Temperatures(*table[:3], *(array.astype(np.float32) for array in tree))
    return table


def random_frames(random, classes, coarse, fine, frames=2):
    """Logits, images, taps and the upsampling. The logits vary smoothly, so that some neighbours agree."""
    noise = random.normal(0, 1, (frames, classes, *coarse))
    places = (((np.arange(n) + 0.5) * m / n - 0.5).clip(0, m - 1) for n, m in zip(fine, coarse, strict=True))
    return (
        (noise + noise.cumsum(2).cumsum(3) / 2).astype(np.float32),
        random.integers(0, 256, (frames, *fine, 3), np.uint8),
        random.uniform(0.5, 3, (frames, TAPS)).astype(np.float32),
        Upsampling(*(place.astype(np.float32) for place in places)),
    )


def _convolve(planes, weights):
    height, width = planes.shape[1:]
    padded = np.pad(planes.astype(float), ((0, 0), (4, 4), (4, 4)), "reflect")
    shifts = ((i, j, padded[:, 2 * i : 2 * i + height, 2 * j : 2 * j + width]) for i in range(5) for j in range(5))
    return sum(np.einsum("chw,co->ohw", shifted, weights[:, i, j]) for i, j, shifted in shifts)


def plain_temperatures(logits, image, taps, table):
    if not len(table.logit_weights):
        nearest = np.linalg.norm((taps - table.centres) * table.tap_weights, axis=1).argmin()
        return np.full(logits.shape[1:], float(table.levels[nearest]))
    rows, columns = (
        ((np.arange(n) + 0.5) * m / n + 1e-9).astype(int)
        for n, m in zip(logits.shape[1:], image.shape[:2], strict=True)
    )
    of_image = _convolve(image[rows][:, columns].transpose(2, 0, 1), table.image_weights[..., None])
    sums = np.concatenate([_convolve(logits, table.logit_weights), of_image]) + table.biases[:, None, None]
    gates = expit(sums[4:8])
    left, right = gates[0] * sums[0] + (1 - gates[0]) * sums[1], gates[1] * sums[2] + (1 - gates[1]) * sums[3]
    of_logits = gates[2] * left + (1 - gates[2]) * right
    return (gates[3] * sums[8] + (1 - gates[3]) * of_logits).clip(COLDEST, HOTTEST)


def plain_confidence(logits, temperatures):
    return softmax(logits.astype(float) / temperatures, axis=0).max(0)


def plain_upsampled(logits, upsampling):
    places = np.meshgrid(*upsampling, indexing="ij")
    return np.stack([map_coordinates(plane.astype(float), places, order=1) for plane in logits])
