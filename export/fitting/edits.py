"""Families of image edits, chosen by what cameras suffer in general. The meta-set is built from them.

An edit takes float pixels in 0..1, as [height, width, 3], and a `EditParams`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sightcheck.runtime.frames.images import Image

Pixels = NDArray[Any]


@dataclass(frozen=True)
class EditParams:
    strength: float
    """From 0, unchanged, to 1, which breaks most models."""
    knobs: tuple[float, ...]
    """Four numbers in 0..1 that stay fixed for a stream, as a real fault keeps its character."""
    rng: np.random.Generator
    """Draws what changes from frame to frame."""
    other: Pixels
    """Another calibration image."""

    @property
    def colour(self) -> Pixels:
        """The stream's own colour: mostly a grey, sometimes a vivid one."""
        vivid = np.array(self.knobs[1:], np.float32)
        return vivid if self.knobs[0] < 0.3 else np.full(3, vivid[0], np.float32)


Edit = Callable[[Pixels, EditParams], Pixels]


def to_pixels(image: Image) -> Pixels:
    return image * np.float32(1 / 255)


def to_image(pixels: Pixels) -> Image:
    return np.asarray(cv2.convertScaleAbs(np.maximum(pixels, 0), alpha=255), np.uint8)


def _towards(pixels: Pixels, target: Pixels, share: float | Pixels) -> Pixels:
    return np.asarray(pixels + (target - pixels) * share, np.float32)


def _grey(pixels: Pixels) -> Pixels:
    return cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


def _detail(pixels: Pixels) -> float:
    """The size in pixels of fine detail. Large inputs bear more blur, though not in proportion."""
    return float(np.sqrt(min(pixels.shape[:2]) / 30))


def _resized(pixels: Pixels, like: Pixels, method: int = cv2.INTER_LINEAR) -> Pixels:
    return cv2.resize(pixels, (like.shape[1], like.shape[0]), interpolation=method).reshape(*like.shape[:2], -1)


def _smooth_noise(like: Pixels, cells: float, channels: int, rng: np.random.Generator) -> Pixels:
    side = max(2, round(cells))
    return _resized(rng.standard_normal((side, side, channels), np.float32), like)


def _stream_rng(params: EditParams) -> np.random.Generator:
    """Draws the same numbers for every frame of a stream."""
    return np.random.default_rng(int(params.knobs[0] * 2**32))


def _texture(params: EditParams) -> Pixels:
    """A repeated corner of the other image: its colours and texture without its object."""
    height, width = params.other.shape[:2]
    corner = np.rot90(params.other, 2 * int(params.rng.integers(2)))[: height // 2 + 1, : width // 3 + 1]
    return cv2.copyMakeBorder(corner, 0, height - corner.shape[0], 0, width - corner.shape[1], cv2.BORDER_REFLECT)


def _outline(pixels: Pixels, params: EditParams) -> Pixels:
    soft = cv2.GaussianBlur(_grey(pixels), (0, 0), 0.3 + 0.5 * params.knobs[0] * _detail(pixels))
    edges = cv2.morphologyEx(soft, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    return np.asarray(np.clip(edges / (2.5 * edges.mean() + 1e-3) - 0.5 * params.knobs[1], 0, 1))


def reframe(pixels: Pixels, degrees: float = 0, zoom: float = 1, right: float = 0, down: float = 0) -> Pixels:
    height, width = pixels.shape[:2]
    matrix = np.asarray(cv2.getRotationMatrix2D((width / 2, height / 2), degrees, zoom))
    matrix[:, 2] += (right * width, down * height)
    return cv2.warpAffine(pixels, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


def underexpose(pixels: Pixels, params: EditParams) -> Pixels:
    return np.asarray(pixels * 0.06**params.strength)


def overexpose(pixels: Pixels, params: EditParams) -> Pixels:
    return pixels * (1 + 5 * params.strength * params.knobs[0]) + 0.7 * params.strength * (1 - params.knobs[0])


def bend_tones(pixels: Pixels, params: EditParams) -> Pixels:
    return cv2.pow(pixels, 4.5 ** (params.strength if params.knobs[0] < 0.6 else -params.strength))


def flatten(pixels: Pixels, params: EditParams) -> Pixels:
    return _towards(pixels, pixels.mean(), 1 - 0.06**params.strength)


def harden(pixels: Pixels, params: EditParams) -> Pixels:
    return _towards(pixels, pixels.mean(), -4 * params.strength)


def saturate(pixels: Pixels, params: EditParams) -> Pixels:
    return _towards(pixels, _grey(pixels), params.strength * (1 if params.knobs[0] < 0.6 else -5))


def tint(pixels: Pixels, params: EditParams) -> Pixels:
    return cv2.transform(pixels, np.diag(3 ** (params.strength * (2 * np.array(params.knobs[1:]) - 1))))


def leak_channels(pixels: Pixels, params: EditParams) -> Pixels:
    return _towards(pixels, np.roll(pixels, 1 if params.knobs[0] < 0.5 else 2, axis=2), params.strength)


def soften(pixels: Pixels, params: EditParams) -> Pixels:
    return cv2.GaussianBlur(pixels, (0, 0), 0.3 + 2 * params.strength * _detail(pixels))


def lower_resolution(pixels: Pixels, params: EditParams) -> Pixels:
    factor = 1 + 2.8 * params.strength * _detail(pixels)
    size = (max(2, round(pixels.shape[1] / factor)), max(2, round(pixels.shape[0] / factor)))
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return _resized(small, pixels, cv2.INTER_NEAREST if params.knobs[0] < 0.4 else cv2.INTER_CUBIC)


def ghost(pixels: Pixels, params: EditParams) -> Pixels:
    """A second image from a window or filter in front of the lens."""
    reach, angle = 5 * params.strength * _detail(pixels) / len(pixels), 2 * np.pi * params.knobs[0]
    return _towards(pixels, reframe(pixels, right=reach * np.cos(angle), down=reach * np.sin(angle)), 0.5)


def smear(pixels: Pixels, params: EditParams) -> Pixels:
    """The camera moves along a random path while the shutter is open."""
    rng, reach = _stream_rng(params), 1 + int(5 * params.strength * _detail(pixels))
    path = np.cumsum(rng.normal(size=(24, 2)).cumsum(0) * rng.random() + rng.normal(size=(24, 2)), axis=0)
    path -= path.mean(0)
    spread = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    np.add.at(spread, tuple(np.rint(reach + path * reach / abs(path).max()).astype(int).T), 1 / len(path))
    return cv2.filter2D(pixels, -1, spread)


def denoise(pixels: Pixels, params: EditParams) -> Pixels:
    radius = 1 + int(1.6 * params.strength * _detail(pixels))
    return to_pixels(np.asarray(cv2.medianBlur(to_image(pixels), 2 * radius + 1)))


def grain(pixels: Pixels, params: EditParams) -> Pixels:
    cells = len(pixels) / (1 + 3 * max(0, 2 * params.knobs[0] - 1))
    noise = _smooth_noise(pixels, cells, 1 if params.knobs[1] < 0.4 else 3, params.rng)
    return np.asarray(pixels + 0.22 * params.strength * noise)


def stick_pixels(pixels: Pixels, params: EditParams) -> Pixels:
    stuck = params.rng.random((*pixels.shape[:2], 1), np.float32) < 0.15 * params.strength**1.5
    return np.where(stuck, params.rng.random(pixels.shape, np.float32).round(), pixels)


def band(pixels: Pixels, params: EditParams) -> Pixels:
    """Read-out noise, which whole rows share."""
    return np.asarray(pixels + 0.18 * params.strength * params.rng.standard_normal((len(pixels), 1, 1), np.float32))


def oversharpen(pixels: Pixels, params: EditParams) -> Pixels:
    return _towards(pixels, cv2.GaussianBlur(pixels, (0, 0), 0.8 + params.knobs[0]), -8 * params.strength)


def compress(pixels: Pixels, params: EditParams) -> Pixels:
    quality = round(60 * 0.04**params.strength)
    _, encoded = cv2.imencode(".jpg", to_image(pixels), [cv2.IMWRITE_JPEG_QUALITY, quality])
    return to_pixels(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)))


def posterise(pixels: Pixels, params: EditParams) -> Pixels:
    steps = 16 * 0.1**params.strength
    return np.asarray(np.rint(pixels * steps) / steps)


def roll_camera(pixels: Pixels, params: EditParams) -> Pixels:
    return reframe(pixels, degrees=60 * params.strength * params.rng.uniform(-1, 1))


def remount_camera(pixels: Pixels, params: EditParams) -> Pixels:
    """On its side, upside down or set to mirror. The scene's true class is the same, however it then reads."""
    if params.strength < 0.7:  # it has no mild form
        return pixels
    turns = int(4 * params.knobs[0])
    return _resized(np.ascontiguousarray(np.rot90(pixels, turns) if turns else pixels[:, ::-1]), pixels)


def zoom_camera(pixels: Pixels, params: EditParams) -> Pixels:
    return reframe(pixels, zoom=(2.6 if params.knobs[0] < 0.6 else 0.45) ** params.strength)


def pan_camera(pixels: Pixels, params: EditParams) -> Pixels:
    right, down = 0.4 * params.strength * params.rng.uniform(-1, 1, 2)
    return reframe(pixels, right=right, down=down)


def tilt_camera(pixels: Pixels, params: EditParams) -> Pixels:
    height, width = pixels.shape[:2]
    corners = np.array([(0, 0), (width, 0), (0, height), (width, height)], np.float32)
    moved = corners + 0.35 * params.strength * params.rng.uniform(-1, 1, (4, 2)) * (width, height)
    matrix = cv2.getPerspectiveTransform(corners, moved.astype(np.float32))
    return cv2.warpPerspective(pixels, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


def shimmer(pixels: Pixels, params: EditParams) -> Pixels:
    """Hot air or uneven glass."""
    cells = 4 * 6 ** params.knobs[0]
    reach = params.strength * len(pixels) * (0.02 + 0.22 / cells)
    rows, columns = np.indices(pixels.shape[:2], np.float32)
    offset = reach * _smooth_noise(pixels, cells, 2, params.rng)
    return cv2.remap(
        pixels, columns + offset[..., 0], rows + offset[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )


def _cover(pixels: Pixels, mask: Pixels, params: EditParams) -> Pixels:
    return np.where(mask[..., None], _texture(params) if params.knobs[3] < 0.3 else params.colour, pixels)


def cover_patches(pixels: Pixels, params: EditParams) -> Pixels:
    count = round(50 ** params.knobs[2])
    extent = np.ceil(np.array(pixels.shape[:2]) * 0.8 * params.strength / np.sqrt(count)).astype(int)
    mask = np.zeros(pixels.shape[:2], bool)
    for top, left in params.rng.integers(0, mask.shape - extent + 1, (count, 2)):
        mask[top : top + extent[0], left : left + extent[1]] = True
    return _cover(pixels, mask, params)


def cover_side(pixels: Pixels, params: EditParams) -> Pixels:
    rows, columns = np.indices(pixels.shape[:2])
    angle = 2 * np.pi * params.knobs[2]
    along = (rows / pixels.shape[0] - 0.5) * np.sin(angle) + (columns / pixels.shape[1] - 0.5) * np.cos(angle)
    return _cover(pixels, along > 0.5 - 0.7 * params.strength - 0.6 * params.strength**8, params)


def fence(pixels: Pixels, params: EditParams) -> Pixels:
    pitch = max(4, len(pixels) * 0.07 * 5 ** params.knobs[2])
    rows, columns = (np.indices(pixels.shape[:2]) + params.rng.uniform(0, pitch)) % pitch
    return _cover(pixels, np.minimum(rows, columns) < 0.35 * params.strength * pitch, params)


def scratch(pixels: Pixels, params: EditParams) -> Pixels:
    mask = np.zeros(pixels.shape[:2], np.uint8)
    path = params.rng.random((2 + round(16 * params.strength), 2)) * mask.shape[::-1]
    cv2.polylines(mask, [path.astype(np.int32)], False, 1, max(1, len(mask) // 70))
    return _cover(pixels, mask, params)


def overlay(pixels: Pixels, params: EditParams) -> Pixels:
    """Anything between the camera and the scene: a layer of random scale, direction, hardness and opacity."""
    rng, side = _stream_rng(params), len(pixels)
    cells, length = 2 * (min(side, 96) / 2) ** rng.random(), 6 ** (rng.random() ** 2)
    coarse, fine = (
        _resized(params.rng.standard_normal(np.clip([count, count / length], 2, side).astype(int), np.float32), pixels)
        for count in (cells, 2 * cells)
    )
    field = reframe(coarse + rng.random() * fine, rng.uniform(0, 180))
    depth = (field - field.mean()) / (field.std() + 1e-6) - 2.2 + 2.8 * params.strength
    opacity = (1 + np.tanh(depth * 8 ** rng.random() / 4)) * rng.uniform(0.3, 0.5)
    return _towards(pixels, params.colour, opacity[..., None])


def wash_out(pixels: Pixels, params: EditParams) -> Pixels:
    return _towards(pixels, params.colour, 1 - 0.06**params.strength)


def reflect(pixels: Pixels, params: EditParams) -> Pixels:
    if params.knobs[0] < 0.4:
        return _towards(pixels, params.other, 0.5 * params.strength)
    return _towards(pixels, _texture(params), 0.75 * params.strength)


def light_unevenly(pixels: Pixels, params: EditParams) -> Pixels:
    light = _smooth_noise(pixels, 2 * 7 ** params.knobs[0], 3 if params.knobs[1] < 0.3 else 1, params.rng)
    return np.asarray(pixels * 3 ** (params.strength * light))


def sketch(pixels: Pixels, params: EditParams) -> Pixels:
    return _towards(pixels, 1 - _outline(pixels, params), min(1, 0.2 + 1.2 * params.strength))


def paint(pixels: Pixels, params: EditParams) -> Pixels:
    flat = posterise(denoise(pixels, params), params)
    return np.asarray(flat * (1 - params.strength * _outline(pixels, params)))


def binarise(pixels: Pixels, params: EditParams) -> Pixels:
    grey = _grey(pixels)
    return _towards(pixels, (grey > grey.mean()).astype(np.float32), min(1, 0.2 + params.strength))


def thicken(pixels: Pixels, params: EditParams) -> Pixels:
    """Light strokes grow at the cost of dark ones, or the reverse."""
    side = 2 + int(1.8 * params.strength * _detail(pixels))
    operation = cv2.MORPH_DILATE if params.knobs[0] < 0.5 else cv2.MORPH_ERODE
    return cv2.morphologyEx(pixels, operation, np.ones((side, side), np.uint8))


def swap_sensor(pixels: Pixels, params: EditParams) -> Pixels:
    """An arbitrary response to colour and detail, such as infrared."""
    sensor = _stream_rng(params)
    seen = cv2.filter2D(cv2.transform(pixels, sensor.normal(np.eye(3), 0.7)), -1, sensor.normal(size=(3, 3)))
    return _towards(pixels, (seen - seen.mean()) * pixels.std() / (seen.std() + 1e-3) + pixels.mean(), params.strength)


def replace_surroundings(pixels: Pixels, params: EditParams) -> Pixels:
    rows, columns = np.indices(pixels.shape[:2])
    radius = np.hypot(rows / pixels.shape[0] - 0.5, columns / pixels.shape[1] - 0.5)
    return _cover(pixels, radius > 0.65 - 0.42 * params.strength, params)


def step_back(pixels: Pixels, params: EditParams) -> Pixels:
    height, width = (max(2, round(side * (1 - 0.62 * params.strength))) for side in pixels.shape[:2])
    top, left = (params.rng.uniform(0.25, 0.75, 2) * (pixels.shape[0] - height, pixels.shape[1] - width)).astype(int)
    scene = _cover(pixels, np.ones(pixels.shape[:2], bool), params)
    scene[top : top + height, left : left + width] = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    return scene


FAMILIES: dict[str, tuple[Edit, ...]] = {
    "exposure": (underexpose, overexpose, bend_tones, flatten, harden),
    "colour": (saturate, tint, leak_channels),
    "focus": (soften, lower_resolution, ghost, smear, denoise),
    "codec": (compress, posterise),
    "noise": (grain, stick_pixels, band, oversharpen),
    "viewpoint": (roll_camera, remount_camera, zoom_camera, pan_camera, tilt_camera, shimmer),
    "occlusion": (cover_patches, cover_side, fence, scratch, overlay),
    "stray light": (reflect, light_unevenly, overlay, wash_out),
    "style": (sketch, paint, binarise, thicken, swap_sensor),
    "surroundings": (replace_surroundings, step_back),
}
