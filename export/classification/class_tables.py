"""Fits a classifier's tables: class means from the clean images, and two second opinions from the edited ones.

Tables also come in cross-fitted forms, each without one fold of the images and without some groups of edit families.
Scored by those, the meta-set shows what the signals are worth on images and faults that the tables never saw.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, solve
from scipy.sparse import csr_array
from scipy.special import softmax

from sightcheck.export.classification.inference import LabelledOutputs, MetaSet
from sightcheck.export.dataset import even_rows
from sightcheck.export.fitting.features import features_of
from sightcheck.export.fitting.metaset import FOLDS
from sightcheck.export.fitting.near_duplicates import first_rows
from sightcheck.export.fitting.temperature import fit_temperature
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.context import ClassTables

HEAD_AXES = 512
"""The opinions are fitted along this many main axes of the features."""
SAMPLE = 10_000
RESTORE_RIDGE, VOTE_RIDGE = 1.0, 0.08
"""As multiples of a feature's mean variance."""
VOTE_SCALE = 5.0
MIN_IMAGES_A_CLASS = 3
"""With fewer on average, the vote abstains."""


class _Sums(NamedTuple):
    """Over some edited frames, the products of their coordinates with each of three things: [axes + 1, ...]."""

    coordinates: Array
    damage: Array
    classes: Array


class TableFitter:
    def __init__(self, clean: LabelledOutputs, meta: MetaSet) -> None:
        meta_features = features_of(meta.outputs.taps, clean.features.scaler)
        self._labels = clean.labels[meta.rows]
        self._votes = clean.scenes.max() + 1 >= MIN_IMAGES_A_CLASS * len(set(clean.labels))
        self._groups = np.repeat([stream.groups for stream in meta.streams], [stream.frames for stream in meta.streams])
        self.folds = deal_folds(clean.labels, clean.scenes)
        self._meta_folds = self.folds[meta.rows]

        sample = even_rows(len(meta.rows), SAMPLE)
        temperature = fit_temperature(meta.outputs.logits[sample], self._labels[sample])
        clean_logits, meta_logits = (_centred(part.outputs.logits) / temperature for part in (clean, meta))
        self.temperature = fit_temperature(clean.outputs.logits, clean.labels)
        self._common = {
            "temperature": self.temperature,
            "edit_temperature": temperature,
            "early": clean.early,
            "kinship": _correlations(meta_logits[sample]),
        }
        self._damage = np.subtract(clean_logits[meta.rows], meta_logits, out=meta_logits)

        covariance = np.atleast_2d(np.cov(meta_features[sample], rowvar=False, dtype=np.float32))
        self._variance = float(covariance.diagonal().mean()) + 1e-6
        variances, axes = eigh(covariance)
        self.axes, self.covariance = np.ascontiguousarray(axes[:, -HEAD_AXES:]), np.diag(variances[-HEAD_AXES:].clip(0))
        """[features, axes], and the edited frames' covariance along them."""
        self._coordinates = np.ones((len(meta.rows), self.axes.shape[1] + 1), np.float32)  # the ones give plain sums
        self._coordinates[:, :-1] = meta_features @ self.axes

        # Soft assignments give a mean even to a class without images.
        shares, vectors = softmax(clean_logits, axis=1), np.hstack([clean.features.features, clean_logits])
        outside = (self.folds != fold for fold in range(FOLDS + 1))  # each fold's others, then all images
        self._means = [_class_means(shares[kept], vectors[kept], clean.early) for kept in outside]

    def final(self) -> ClassTables:
        return self._tables(FOLDS, self._sums(np.arange(len(self._labels))))

    def cross_fitted(self, without_groups: int) -> list[ClassTables]:
        """The tables for each fold, fitted without it."""
        return self._cross_fit(without_groups) if without_groups else self._with_all_groups

    @cached_property
    def _with_all_groups(self) -> list[ClassTables]:
        return self._cross_fit(0)

    def _cross_fit(self, without_groups: int) -> list[ClassTables]:
        allowed = self._groups & without_groups == 0
        sums = [self._sums(np.flatnonzero(allowed & (self._meta_folds == fold))) for fold in range(FOLDS)]
        others = [sums[:fold] + sums[fold + 1 :] for fold in range(FOLDS)]
        return [self._tables(fold, _Sums._make(map(sum, zip(*rest, strict=True)))) for fold, rest in enumerate(others)]

    def _sums(self, frames: Array) -> _Sums:
        coordinates, classes = self._coordinates[frames], self._damage.shape[1]
        ones = np.ones(len(frames), np.float32)
        membership = csr_array((ones, (self._labels[frames], np.arange(len(frames)))), shape=(classes, len(frames)))
        return _Sums(coordinates.T @ coordinates, coordinates.T @ self._damage[frames], (membership @ coordinates).T)

    def _tables(self, fold: int, sums: _Sums) -> ClassTables:
        count = max(sums.coordinates[-1, -1], 1)
        mean = sums.coordinates[-1, :-1] / count
        covariance = sums.coordinates[:-1, :-1] / count - np.outer(mean, mean)
        ridge = np.eye(len(mean), dtype=np.float32) * self._variance

        mean_damage = sums.damage[-1] / count
        cross = sums.damage[:-1] / count - np.outer(mean, mean_damage)
        restore = self._head(_solve(covariance + RESTORE_RIDGE * ridge, cross), mean_damage, mean)

        vote = np.zeros_like(restore)
        if self._votes:  # linear discriminant analysis; a class without frames sits at the overall mean
            sizes = sums.classes[-1]
            offsets = (sums.classes[:-1] - np.outer(mean, sizes)) / np.maximum(sizes, 1)
            weights = _solve(covariance - (offsets * sizes) @ offsets.T / count + VOTE_RIDGE * ridge, offsets)
            reach = (offsets * weights).sum(0)
            vote = self._head(weights, -reach / 2, mean) * np.float32(VOTE_SCALE / (reach @ sizes / count + 1e-6))
        return ClassTables(**self._common, **self._means[fold], vote=vote, restore=restore)  # type: ignore[arg-type]

    def _head(self, weights: Array, at_mean: Array, mean: Array) -> Array:
        """[classes, features + 1]: weights on the main axes turned into weights on the features, and a bias."""
        return np.ascontiguousarray(np.column_stack([(self.axes @ weights).T, at_mean - mean @ weights]), np.float32)


def _solve(matrix: Array, targets: Array) -> Array:
    return np.asarray(solve(matrix, targets, assume_a="pos", check_finite=False))


def _centred(logits: Array) -> Array:
    return np.asarray(logits - logits.mean(1, keepdims=True))


def _correlations(logits: Array) -> Array:
    scores = (logits - logits.mean(0)) / (logits.std(0) + 1e-6)
    return np.asarray(scores.T @ scores / len(scores))


def deal_folds(labels: Array, scenes: Array) -> Array:
    """[images]: each one's fold. Each class's scenes are dealt evenly, the largest first."""
    sizes = np.bincount(scenes)
    order = np.lexsort((np.random.default_rng(0).random(len(sizes)), -sizes, labels[first_rows(scenes)]))
    return np.asarray(np.argsort(order)[scenes] % FOLDS)


def _class_means(shares: Array, vectors: Array, early: int) -> dict[str, Array]:
    mass, classes = shares.sum(0), shares.shape[1]
    means = shares.T @ vectors
    means[:, :-classes] /= mass[:, None] + 1  # a rare class's features shrink towards the overall mean
    means[:, -classes:] /= mass[:, None] + 1e-3
    norms = [np.linalg.norm(part, axis=1) for part in (means[:, :early], means[:, early:-classes])]
    return {"prior": (mass + 0.5) / (len(shares) + 0.5 * classes), "means": means, "mean_norms": np.column_stack(norms)}
