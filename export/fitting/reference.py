"""Fits the source moments: what a window of calibration images looks like, and the axes that windows are kept on."""

import numpy as np
from scipy.linalg import eigh

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.pictures import ONE_LEVEL, THUMBNAIL
from sightcheck.kernels.window import EMBEDDING_AXES, IMAGE_STAT_COUNT, SHIFT_AXES, Axes, log_image_stats
from sightcheck.runtime.stats.shift import Reference, rare_residual

SUBSPACE = 64
"""Shift axes are sought among this many directions, few enough for a small calibration set to measure."""


def _leading(vectors: Array, count: int) -> Array:
    """The last columns as rows, the very last first. Rows of zeros make up a shortfall."""
    rows = np.zeros((count, len(vectors)), np.float32)
    rows[: vectors.shape[1]] = vectors[:, ::-1][:, :count].T
    return rows


def _second_moments(rows: Array) -> Array:
    return np.asarray(rows.T @ rows / len(rows), np.float64)


def fit_axes(embeddings: Array, clean_residuals: Array, moves: Array) -> Axes:
    """The first two have a row an image. `moves` is [streams, features]: each meta-set stream's mean residual."""
    variances, directions = eigh(_second_moments(embeddings - embeddings.mean(0)))
    # The kept variance sums to 1, so that distances compare between models.
    embedding = _leading(directions, EMBEDDING_AXES) / np.float32(np.sqrt(variances[-EMBEDDING_AXES:].sum() + 1e-9))

    subspace = np.linalg.svd(moves, full_matrices=False)[2][: min(SUBSPACE, len(clean_residuals) // 5)].T
    usual = _second_moments(clean_residuals @ subspace)
    usual += np.eye(len(usual)) * (0.01 * usual.diagonal().mean() + 1e-9)
    return Axes(embedding, _leading(subspace @ eigh(_second_moments(moves @ subspace), usual)[1], SHIFT_AXES))


def fit_reference(
    all_image_stats: Array,
    class_shares: Array,
    embeddings: Array,
    clean_residuals: Array,
    axes: Axes,
    images: float,
    least_shift: float,
) -> Reference:
    """`class_shares` is [classes], and the other arrays have a row an image. They count as `images` distinct ones."""
    image_stats = np.empty((len(embeddings), IMAGE_STAT_COUNT))
    for measures, scores in zip(all_image_stats, image_stats, strict=True):
        log_image_stats(measures, scores)
    points = embeddings @ axes.embedding.T
    variances, directions = eigh(_second_moments(points - points.mean(0)))
    return Reference(
        images=round(images),
        image_stats=image_stats.mean(0),
        image_stat_spread=image_stats.std(0),
        blank_spread=min(ONE_LEVEL, float(np.quantile(all_image_stats[:, THUMBNAIL:].std(1), 0.01)) / 2),
        class_shares=class_shares,
        embedding_mean=points.mean(0),
        embedding_root=directions * np.sqrt(variances.clip(0)) @ directions.T,
        rare_residual=rare_residual(clean_residuals @ axes.shift.T),
        least_shift=least_shift,
    )
