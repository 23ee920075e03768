"""How a picture lies against the usual view: shifted, turned, mirrored or zoomed."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.view.pattern import DISPLACED, Edges

STEP_DEGREES = 7.5
ZOOMS = [1.07**step for step in range(-9, 12) if step]
CLEARLY = 1.3
"""How much better another pose must fit than the plain one. Fences, tiles and round things fit in several."""


class Pose(NamedTuple):
    degrees: float = 0
    mirrored: bool = False
    zoom: float = 1
    stretched: bool = False
    """Software turned it, and kept the frame's proportions."""
    across: float = 0
    down: float = 0
    """In shares of the picture."""

    def undo(self, picture: Array, aspect: float, interpolation: int, border: int) -> Array:
        """`picture` is a square, stretched from a frame of that aspect."""
        side, angle, aspect = len(picture), math.radians(self.degrees), 1 if self.stretched else aspect
        cosine, sine, flip = self.zoom * math.cos(angle), self.zoom * math.sin(angle), -1 if self.mirrored else 1
        rows, middle = ((flip * cosine, -sine / aspect), (flip * sine * aspect, cosine)), (side - 1) / 2
        across, down = self.across * side - middle, self.down * side - middle
        matrix = np.array([(one, two, middle + one * across + two * down) for one, two in rows])
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(picture, matrix, (side, side), flags=flags, borderMode=border))


class Fit(NamedTuple):
    likeness: float
    pose: Pose
    unshifted: float
    """The likeness without the pose's shift."""


def fit(edges: Edges, usual: Edges, aspect: float, pose: Pose) -> Fit:
    """The pose with the shift that suits it."""
    pose = pose._replace(across=0, down=0)
    if pose != Pose():
        edges = Edges(pose.undo(edges.pixels, aspect, cv2.INTER_LINEAR, cv2.BORDER_CONSTANT))
    found = edges.likeness(usual)
    if found.in_place < found.best < max(CLEARLY * found.in_place, DISPLACED):
        return Fit(found.in_place, pose, found.in_place)
    return Fit(found.best, pose._replace(across=found.across, down=found.down), found.in_place)


def search(edges: Edges, usual: Edges, aspect: float) -> Pose:
    """It costs as much as thirty looks."""

    def best(poses: list[Pose]) -> Fit:
        return max(fit(edges, usual, aspect, pose) for pose in poses)

    angles, sides = np.arange(-180, 180, STEP_DEGREES).tolist(), (False, True)
    poses = [Pose(degrees, mirrored) for degrees in angles for mirrored in sides]
    poses += [Pose(degrees, mirrored, stretched=True) for degrees in (-90, 90) for mirrored in sides]
    rough = best(poses + [Pose(zoom=zoom) for zoom in ZOOMS]).pose
    found = best([rough._replace(degrees=rough.degrees + step * STEP_DEGREES / 3) for step in (-1, 0, 1)])
    return found.pose if found.likeness > CLEARLY * best([Pose()]).likeness else Pose()
