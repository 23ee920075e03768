"""Whether a window differs from the calibration images, and in what way."""

import math
from typing import NamedTuple, get_args

import numpy as np

from sightcheck.kernels import invariants, pictures
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.window import BLANK, BROKEN, IMAGE_STATS, RESIDUAL, SHIFT_AXES
from sightcheck.runtime.messages.report import Cause, ReversalCause
from sightcheck.runtime.stats.window import WindowSums

LEAST_SHIFT = 0.5
LEAST_MIX_CHANGE = 0.02
"""A smaller square distance between class shares is ignored, however many frames confirm it."""
MOST = 0.5


class Reference(NamedTuple):
    """The calibration images, as a window sees them."""

    images: int
    image_stats: Array
    image_stat_spread: Array
    """The standard deviation of each statistic from image to image."""
    blank_spread: float
    """A picture whose thumbnail varies by less shows nothing."""
    class_shares: Array
    embedding_mean: Array
    embedding_root: Array
    """The square root of the covariance."""
    rare_residual: float
    """The square size of residual that one clean image in 200 exceeds."""
    least_shift: float = LEAST_SHIFT
    """A smaller `shift_size` is ignored, however many frames confirm it."""


def rare_residual(residuals: Array) -> float:
    return float(np.quantile((residuals**2).sum(1), 0.995))


def frechet_distance(summary: WindowSums, reference: Reference) -> float:
    mean, covariance = summary.embedding_moments
    root = reference.embedding_root
    overlap = np.sqrt(np.linalg.eigvalsh(root @ covariance @ root).clip(0)).sum()
    distance = np.sum((mean - reference.embedding_mean) ** 2) + np.sum(root**2) + covariance.trace() - 2 * overlap
    return max(0.0, float(distance))


def shift_size(mean_residual: Array, effective_frames: float) -> float:
    """The square length of the mean residual, in clean standard deviations, less what chance gives."""
    return max(0.0, float(mean_residual @ mean_residual) - SHIFT_AXES / effective_frames)


def mix_change(class_shares: Array, reference: Reference, effective_frames: float) -> float:
    """The square distance from the usual shares of predicted classes, less what chance gives."""
    change = class_shares - reference.class_shares
    return max(0.0, float(change @ change) - 1 / effective_frames)


def is_blank(summary: WindowSums) -> bool:
    return bool(summary.means[BLANK] > MOST)


def find_cause(
    summary: WindowSums, reference: Reference, strictness: float, residual: Array | float = 0
) -> Cause | None:
    """None for a stable window. A `strictness` under 1 lowers the bar for a shift. `residual` is the reference's."""
    means = summary.means
    broken = means[BROKEN:] > MOST
    change = means[IMAGE_STATS:RESIDUAL] - reference.image_stats
    if is_blank(summary):
        return "blocked"
    if broken[invariants.FROZEN]:
        return "frozen"
    if broken[invariants.BRIGHTNESS_LIMIT]:
        return "dark" if change[pictures.BRIGHTNESS] < 0 else "overexposed"
    if broken[invariants.SHARPNESS_LIMIT]:
        return "blurred" if change[pictures.SHARPNESS] < 0 else "noisy"

    chance = 1 / summary.effective_tracks + 1 / reference.images
    size = shift_size(means[RESIDUAL:BROKEN] - residual, summary.effective_tracks)
    # The mean of a class with few calibration images is itself off, which shows once that class dominates.
    rough_means = SHIFT_AXES * summary.class_shares**2 @ (1 / (reference.class_shares * reference.images + 1))
    if size > strictness * (reference.least_shift + reference.rare_residual * chance + 2 * rough_means):
        return name_change(change, 2 * reference.image_stat_spread * math.sqrt(chance))
    mix = mix_change(summary.class_shares, reference, summary.effective_tracks)
    if mix > strictness * (LEAST_MIX_CHANGE + 3 * chance):
        return "class mix"
    return None


def with_reversal(cause: Cause | None, reversal: Cause | None) -> Cause | None:
    """A reversal that is found outranks a spoilt picture. One that is in doubt only explains a shift without a name."""
    is_found = reversal in get_args(ReversalCause)
    outranks = cause not in ("blocked", "frozen") if is_found else cause in ("class mix", "unfamiliar")
    return reversal if reversal and outranks else cause


def name_change(change: Array, by_chance: Array) -> Cause:
    """The first four image statistics change as logarithms, and the last two as shares of the picture."""
    brightness, contrast, sharpness, grain, flat, white = np.where(abs(change) > by_chance, change, 0)
    if brightness > 0.1 and white > 0.1:
        return "overexposed"
    if flat > 0.2:
        return "blocked"
    if brightness < -0.4:
        return "dark"
    if contrast < -0.35 and sharpness > 2 * contrast:  # the fainter the detail, the more of it an encoder drops
        return "low contrast"
    if grain > 0.4 and (sharpness > 0.15 or grain > 1.5):
        return "noisy"
    if sharpness - contrast < -0.35:
        return "blurred"
    return "unfamiliar"
