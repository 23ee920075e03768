"""How a picture differs from the usual view, once the two are aligned."""

from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.view.pattern import (
    CLEAR_DETAIL,
    EDGE_SIDE,
    GRID,
    RECOGNISED,
    SAME,
    SHAKE,
    Pattern,
    Thumbnail,
    quantile,
)
from sightcheck.runtime.frames.view.pose import Pose, fit

MOVED_SHARE, TURNED_DEGREES, MOVED_ZOOM = 0.12, 15.0, 1.25
LOST_CONTRAST, LOST_SHARPNESS = 0.33, 0.33
"""Shares of the usual."""
STREAKED = 0.25
"""The sharpness down, as a share of that across."""
TEXTURE, LEAST_VIEW = 0.02, 0.7
"""A cell with less contrast has nothing to lose. A view counts as at least that share of its picture."""
UNLIT_LEVEL, GLARE_LEVEL = 16.0, 240.0
HUE_STEP, FEW_CELLS = 0.1, 8
DIM = 0.4
"""The share of the usual light under which it is night."""

_EVEN = np.ones((GRID, GRID))

Loss = Literal["covered", "defocused", "veiled"]


def is_night(pattern: Pattern, usual: Pattern) -> bool:
    return pattern.level < DIM * usual.level or _has_lost_colour(pattern, usual)


def _has_lost_colour(pattern: Pattern, usual: Pattern) -> bool:
    return pattern.is_grey and not usual.is_grey


class ViewMatch:
    def __init__(self, thumbnail: Thumbnail, pattern: Pattern, usual: Pattern, pose: Pose, strictness: float) -> None:
        """A `strictness` under 1 lowers the bar for each fault."""
        self._thumbnail, self._pattern, self._usual, self.strictness = thumbnail, pattern, usual, strictness
        self.likeness, self.pose, self._unshifted = fit(pattern.edges, usual.edges, thumbnail.aspect, pose)
        self._textured = usual.contrast > TEXTURE

    @property
    def is_in_place(self) -> bool:
        pose = self.pose
        return pose[:4] == Pose()[:4] and max(abs(pose.across), abs(pose.down)) < SHAKE / EDGE_SIDE

    @cached_property
    def _aligned(self) -> Pattern:
        if self.is_in_place:
            return self._pattern
        return Pattern(self.pose.undo(*self._thumbnail, cv2.INTER_NEAREST, cv2.BORDER_REFLECT))

    @cached_property
    def _contrast(self) -> Array:
        """[GRID, GRID], as a share of the usual."""
        return np.asarray(self._aligned.contrast / (self._usual.contrast + 1e-6))

    @cached_property
    def _sharpness(self) -> Array:
        """[2, GRID, GRID]: across and down, as shares of the usual. A loose mount may blur only one."""
        return np.asarray(self._aligned.sharpness / (self._usual.sharpness + 1e-6))

    @cached_property
    def is_night(self) -> bool:
        return is_night(self._pattern, self._usual)

    def as_by_day(self) -> "ViewMatch":
        """With no allowance for night."""
        match = ViewMatch(self._thumbnail, self._pattern, self._usual, self.pose, self.strictness)
        match.is_night = False
        return match

    @property
    def displacement(self) -> Literal["moved", "turned", "mirrored"] | None:
        pose, strictness = self.pose, self.strictness
        if pose.mirrored:
            return "mirrored"
        if abs(pose.degrees) >= strictness * TURNED_DEGREES:
            return "turned"
        is_zoomed = max(pose.zoom, 1 / pose.zoom) > MOVED_ZOOM**strictness
        is_shifted = max(abs(pose.across), abs(pose.down)) > strictness * MOVED_SHARE
        has_let_go = self._unshifted < RECOGNISED or self.likeness > 2 * self._unshifted  # or only shadows have moved
        return "moved" if is_zoomed or (is_shifted and has_let_go) else None

    @property
    def _leniency(self) -> float:
        """Cameras smooth what they film by night, so then a loss must be twice as great."""
        return self.strictness * (2 if self.is_night else 1)

    @property
    def dullness(self) -> Loss | None:
        """A fault of the whole picture."""
        usual, aligned = self._usual, self._aligned
        if aligned.level < UNLIT_LEVEL:  # rounding has taken the detail
            return None
        if self._best_contrast < LOST_CONTRAST / self._leniency:
            return self.loss
        strongest = np.argsort(usual.detail * aligned.detail, None)[-usual.detail.size // 4 :]
        sharpness = min(quantile(each.take(strongest), 0.5) for each in self._sharpness)
        return "defocused" if sharpness < LOST_SHARPNESS / self._leniency else None

    @cached_property
    def _best_contrast(self) -> float:
        """The share of their contrast that the best quarter of the cells keep."""
        return quantile(self._contrast[self._textured], 0.75) if self._textured.any() else 1

    def lost(self, may_be_unlit: Array | bool, weights: Array = _EVEN) -> float:
        """The share of the view that shows nothing, or only a blur. The arrays are [GRID, GRID]."""
        unlit = may_be_unlit & (self._aligned.levels < UNLIT_LEVEL)
        whole = max(np.vdot(weights, self._textured), LEAST_VIEW * weights.sum())
        return float(np.vdot(weights, self._lost & ~unlit) / whole)

    @cached_property
    def _lost(self) -> Array:
        is_smeared = np.maximum(*self._sharpness) < LOST_SHARPNESS / self.strictness * (not self.is_night)
        is_flat = self._textured & (self._contrast < LOST_CONTRAST / self._leniency)
        if np.count_nonzero(is_flat) > FEW_CELLS:
            is_flat &= ~self._is_bare
        return np.asarray(is_flat | (self._textured & (is_smeared | self._is_streaked)))

    @property
    def _is_streaked(self) -> Array:
        """A decoder that lacks the rest of a frame repeats the last row that it has."""
        (across, down), (usual_across, usual_down) = self._aligned.sharpness, self._usual.sharpness
        is_striped = (self._aligned.detail > CLEAR_DETAIL / 2) & (down < STREAKED * across)
        return np.asarray(is_striped & (usual_down > 2 * STREAKED * usual_across))

    @property
    def _is_bare(self) -> Array:
        """The cells whose colour was in them before, as when a shadow's edge or a car has left plain ground."""
        now, usual, showing = self._aligned, self._usual, self._showing
        if not showing.any():
            return showing
        (darkest, brightest), levels = usual.level_range, now.levels / self._light
        tint = now.hues - usual.hues
        has_its_hue = abs(tint - np.median(tint[showing], 0)).max(2) < HUE_STEP
        has_its_level = (levels > 0.85 * darkest) & (levels < 1.15 * brightest)
        return np.asarray(has_its_hue & has_its_level & (now.levels < GLARE_LEVEL))

    @property
    def _showing(self) -> Array:
        return np.asarray(self._textured & (self._contrast >= LOST_CONTRAST))

    @cached_property
    def _light(self) -> float:
        """The share of their usual light that the parts which still show have."""
        shares = ((self._aligned.levels + 1) / (self._usual.levels + 1))[self._showing]
        return quantile(shares, 0.5) if shares.size else 0

    @property
    def loss(self) -> Loss:
        """Its name. Blur leaves the broad shapes as they were, haze leaves them faint, and glare outshines them."""
        levels, usual = self._aligned.levels, self._usual.levels
        shapes, usual_shapes = levels - levels.mean(), usual - usual.mean()
        spread, usual_spread = cv2.norm(shapes) + 1e-6, cv2.norm(usual_shapes) + 1e-6
        likeness = float(np.vdot(shapes, usual_shapes)) / (spread * usual_spread)
        if likeness > 0.8 and spread / usual_spread * self._usual.level / (self._aligned.level + 1) > 0.6:
            return "defocused"
        is_glare = self._lost.any() and quantile(levels[self._lost], 0.5) > GLARE_LEVEL
        is_hazy = self._best_contrast < 2 * LOST_CONTRAST and self.likeness >= SAME
        return "veiled" if is_glare or is_hazy else "covered"

    @property
    def has_other_light(self) -> bool:
        """The parts that still show are darker too, or have lost their colour. Under a partial cover they are not."""
        return _has_lost_colour(self._pattern, self._usual) or self._light < 0.6

    @property
    def is_clearer(self) -> bool:
        """The usual view was learnt by night or in fog."""
        now, usual = self._pattern, self._usual
        is_day = now.level > 2 * usual.level or (usual.is_grey and not now.is_grey)
        return now.richness > (0.8 if is_day else 2) * usual.richness
