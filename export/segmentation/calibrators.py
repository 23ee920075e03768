"""Fits a segmenter's three calibrators on sampled pixels, and compares them on images that they were not fitted on.

Two of them learn from clean and edited pixels, half and half. One temperature cannot suit both, so it takes the clean.
"""

import numpy as np
from scipy.special import expit, log_softmax, softmax
from sklearn.cluster import KMeans

from sightcheck.export.fitting.temperature import fit_temperature
from sightcheck.export.segmentation.inference import FrameSample
from sightcheck.export.segmentation.network import descend
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.temperatures import COLDEST, IMAGE_LEAF, LEAVES, SIDE, Temperatures, one_temperature
from sightcheck.runtime.tasks.segmentation.scorer import Calibrators

CLUSTERS, LEAST_PIXELS = 16, 200
SAMPLE, BATCH, MAX_STEPS, RATE = 100_000, 512, 4000, 0.01
HELD_OUT_FOLD = 2


class PixelSamples:
    """The sampled pixels of some frames."""

    def __init__(self, frames: list[FrameSample], is_clean: Array) -> None:
        self.taps = np.stack([frame.taps for frame in frames])
        self.patches = np.concatenate([frame.patches for frame in frames])
        self.labels = np.concatenate([frame.patch_labels for frame in frames])
        self.frames = np.repeat(np.arange(len(frames)), [len(frame.patches) for frame in frames])
        self.logits = self.patches[:, :-3, SIDE // 2, SIDE // 2].astype(np.float32)
        self.is_clean = is_clean

    def mixture(self, frames: Array) -> Array:
        """Rows of pixels from the frames where the mask is true: first clean ones, then as many edited ones."""
        rng = np.random.default_rng(0)
        kinds = (np.flatnonzero((frames & kind)[self.frames]) for kind in (self.is_clean, ~self.is_clean))
        return np.concatenate([rng.choice(pool, SAMPLE) for pool in kinds])

    def temperatures(self, table: Temperatures, rows: Array) -> Array:
        """What the temperature-map kernel gives these pixels."""
        if not len(table.logit_weights):
            return np.asarray(table.levels[_nearest(self.taps, table)][self.frames[rows]])
        parts = np.array_split(rows, len(rows) // BATCH + 1)
        return np.concatenate([_tree(_convolve(self.patches[part].astype(np.float32), table))[0] for part in parts])


def _nearest(taps: Array, table: Temperatures) -> Array:
    return np.argmin([(((taps - centre) * table.tap_weights) ** 2).sum(1) for centre in table.centres], axis=0)  # type: ignore[no-any-return]


def _convolve(patches: Array, table: Temperatures) -> Array:
    of_logits = np.tensordot(patches[:, :-3], table.logit_weights, 3)
    return np.asarray(
        np.column_stack([of_logits, np.tensordot(patches[:, -3:], table.image_weights, 3)]) + table.biases
    )


def _tree(sums: Array) -> tuple[Array, Array]:
    """The [pixels] temperatures, and their slopes along each of the [pixels, 9] sums."""
    gates, slopes = expit(sums[:, LEAVES:IMAGE_LEAF]).T, np.empty_like(sums)
    first, second, third, fourth, *_, image = sums.T
    left, right = second + gates[0] * (first - second), fourth + gates[1] * (third - fourth)
    of_logits = right + gates[2] * (left - right)
    by_left, by_right = (1 - gates[3]) * gates[2], (1 - gates[3]) * (1 - gates[2])
    slopes.T[:LEAVES] = by_left * gates[0], by_left * (1 - gates[0]), by_right * gates[1], by_right * (1 - gates[1])
    spans = by_left * (first - second), by_right * (third - fourth), (1 - gates[3]) * (left - right), image - of_logits
    slopes.T[LEAVES:IMAGE_LEAF], slopes.T[IMAGE_LEAF] = gates * (1 - gates) * spans, gates[3]
    return np.maximum(of_logits + gates[3] * (image - of_logits), COLDEST), slopes


def _fit_clusters(pixels: PixelSamples, frames: Array, rows: Array, overall: Temperatures) -> Temperatures:
    spread = pixels.taps[frames & pixels.is_clean].std(0)
    weights = 1 / (spread + 0.15 * spread.mean() + 1e-12)
    centres = KMeans(CLUSTERS, n_init=2, random_state=0).fit(pixels.taps[frames] * weights).cluster_centers_ / weights
    table = overall._replace(levels=overall.levels.repeat(CLUSTERS), centres=centres, tap_weights=weights)
    clusters = _nearest(pixels.taps, table)[pixels.frames[rows]]
    for cluster in range(CLUSTERS):
        if len(np.unique(members := rows[clusters == cluster])) >= LEAST_PIXELS:
            table.levels[cluster] = fit_temperature(pixels.logits[members], pixels.labels[members])
    return table


def _fit_tree(pixels: PixelSamples, rows: Array, overall: Temperatures) -> Temperatures:
    """The tree starts at the one temperature. The weights move in units that suit any scale of logits."""
    rng, level, classes = np.random.default_rng(0), overall.levels[0], pixels.logits.shape[1]
    is_leaf = (np.arange(IMAGE_LEAF + 1) < LEAVES) | (np.arange(IMAGE_LEAF + 1) == IMAGE_LEAF)
    units = np.where(is_leaf, level, 1).astype(np.float32)
    spread = SIDE * float(pixels.logits.std()) * max(1, classes / 16) ** 0.5  # more inputs, smaller steps
    logit_units, image_unit = units[:IMAGE_LEAF] / (spread + 1e-6), level * np.float32(3 / SIDE / 255)
    of_logits = rng.normal(0, 0.02, (classes, SIDE, SIDE, IMAGE_LEAF)).astype(np.float32)
    of_image, biases = np.zeros((3, SIDE, SIDE), np.float32), is_leaf.astype(np.float32)

    def table() -> Temperatures:
        """The patches' logits were centred, and the image is taken about mid-grey. The kernel need do neither."""
        logit_weights, image_weights = (of_logits - of_logits.mean(0)) * logit_units, of_image * image_unit
        shifted = biases * units
        shifted[IMAGE_LEAF] -= 128 * image_weights.sum()
        return overall._replace(logit_weights=logit_weights, image_weights=image_weights, biases=shifted)

    def gradients() -> tuple[Array, Array, Array]:
        chosen = rng.choice(rows, BATCH)
        patches, logits = pixels.patches[chosen].astype(np.float32), pixels.logits[chosen]
        temperatures, slopes = _tree(_convolve(patches, table()))
        expected = (softmax(logits / temperatures[:, None], axis=1) * logits).sum(1)
        pull = (logits[np.arange(BATCH), pixels.labels[chosen]] - expected) / temperatures**2
        slopes *= pull.clip(-5 / level, 5 / level)[:, None] / BATCH
        return (
            np.tensordot(patches[:, :-3], slopes[:, :IMAGE_LEAF], (0, 0)) * logit_units,
            np.tensordot(patches[:, -3:] - 128, slopes[:, IMAGE_LEAF], (0, 0)) * image_unit,
            slopes.sum(0) * units,
        )

    descend((of_logits, of_image, biases), gradients, min(MAX_STEPS, len(pixels.taps)), RATE)
    return table()


def fit_calibrators(pixels: PixelSamples, frames: Array) -> Calibrators:
    rows = pixels.mixture(frames)
    clean, overall = (
        one_temperature(fit_temperature(pixels.logits[part], pixels.labels[part]), pixels.taps.shape[1])
        for part in (rows[:SAMPLE], rows[::2])
    )
    return Calibrators(clean, _fit_clusters(pixels, frames, rows, overall), _fit_tree(pixels, rows, overall))


def held_out_nll(pixels: PixelSamples, folds: Array) -> dict[str, float]:
    rows, losses = pixels.mixture(folds == HELD_OUT_FOLD), {}
    for name, table in fit_calibrators(pixels, folds != HELD_OUT_FOLD)._asdict().items():
        scores = log_softmax(pixels.logits[rows] / pixels.temperatures(table, rows)[:, None], axis=1)
        losses[name] = float(-scores[np.arange(len(rows)), pixels.labels[rows]].mean())
    return losses
