"""A fixed view under any light: a linear model of a few small pictures of it."""

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.images import Image, resize_into

SIDE = 48
BOXES = (1, 3, 7)
"""Small objects stand out of the noise in small boxes, and faint ones in large boxes."""
MAX_VARIATIONS = 6
LEAST_DETAIL = 2.0
"""In levels. A view with less is plain."""
EDGE_SLACK = 0.04
"""The share of an edge's step that shaking, or a curve applied before shrinking, leaves unexplained."""
LEAST_LIKENESS = 0.3


def shrink(image: Image) -> Array:
    small = np.empty((min(image.shape[0], SIDE), min(image.shape[1], SIDE), 3), np.uint8)
    resize_into(small, image)
    return small.astype(np.float32)


def smooth(picture: Array, box: int) -> Array:
    return picture if box == 1 else np.asarray(cv2.blur(picture, (box, box), borderType=cv2.BORDER_CONSTANT))


def roughness(picture: Array) -> float:
    """The standard deviation of its noise, from the steps between neighbours, which an object hardly raises."""
    return 0.886 * float(cv2.norm(picture[1:], picture[:-1], cv2.NORM_L1)) / picture[1:].size


class LightModel:
    def __init__(self, pictures: Array) -> None:
        levels, usual = pictures.mean((1, 2, 3)), np.asarray(np.median(pictures, axis=0))
        self.darkest, self.brightest = float(levels.min()), float(levels.max())
        down, across = np.mgrid[-1 : 1 : usual.shape[0] * 1j, -1 : 1 : usual.shape[1] * 1j, :3][:2]
        slopes = [np.ones_like(down), down, across]
        self._set_basis(slopes)
        self._detail = self.unexplained(smooth(self.unexplained(usual), 3))
        self.has_landmarks = self._detail.std() > LEAST_DETAIL + roughness(self.unexplained(usual)) / 3
        self._usual_likeness = float(np.sum(self._detail * usual)) / (float(usual.mean()) + 1)

        # Light scales the view unevenly, a camera's curve bends it, and shaking moves its edges.
        tone, edges = usual / 255, np.gradient(usual / 255, axis=(0, 1))
        lights = [*slopes, *(tone * slope for slope in slopes), tone**2, tone**3, tone**4, *edges]
        self._set_basis(lights)
        # The pictures may show further ways to vary, such as a second lamp. What only one shows is a stray object.
        rests = [self.unexplained(picture).ravel() for picture in pictures]
        uses, sizes, ways = np.linalg.svd(rests, full_matrices=False)
        ways = ways[(sizes > 3 * np.median(sizes) + 1) & (np.sum(uses**4, axis=0) < 0.5)][:MAX_VARIATIONS]
        self._set_basis(lights + [way.reshape(usual.shape) for way in ways])

        # A median, so that an object in a few of the pictures blinds nothing.
        residuals = [self.unexplained(picture) for picture in pictures]
        middles = [np.median([abs(smooth(residual, box)) for residual in residuals], axis=0) for box in BOXES]
        slack = [EDGE_SLACK * smooth(np.hypot(*edges) * 255, box) / box for box in BOXES]
        self.spreads = [1.48 * cv2.blur(middle, (5, 5)) + more for middle, more in zip(middles, slack, strict=True)]
        """For each of `BOXES`, how much each place varies from picture to picture."""

    def _set_basis(self, terms: list[Array]) -> None:
        """Orthonormal for each channel. Terms that add nothing, as in a plain view, drop out."""
        vectors, sizes, _ = np.linalg.svd(np.reshape(terms, (len(terms), -1, 3)).T, full_matrices=False)
        self._basis = np.ascontiguousarray((vectors * (sizes > 1e-4)[:, None]).transpose(0, 2, 1), np.float32)

    def unexplained(self, picture: Array) -> Array:
        channels = np.ascontiguousarray(picture.reshape(-1, 3).T)
        # Not matmul, whose threads would spin on so small a product.
        fitted = np.einsum("ctp,ct->cp", self._basis, np.einsum("ctp,cp->ct", self._basis, channels))
        return np.ascontiguousarray((channels - fitted).T).reshape(picture.shape)

    def recognises(self, picture: Array) -> bool:
        """A covered lens leaves nothing unexplained either, but it lacks the landmarks."""
        likeness = float(np.sum(self._detail * picture)) / (float(picture.mean()) + 1)
        return not self.has_landmarks or likeness > LEAST_LIKENESS * self._usual_likeness
