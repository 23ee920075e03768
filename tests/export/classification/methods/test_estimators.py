from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KernelDensity

from sightcheck.export.classification.inference import LabelledOutputs
from sightcheck.export.classification.methods.autoeval import squared_loss
from sightcheck.export.classification.methods.icos import fit_icos
from sightcheck.export.classification.methods.live import fit_margins
from sightcheck.export.classification.methods.selfchecker import fit_densities
from sightcheck.export.classification.options import ClassifierOptions
from sightcheck.runtime.backends.base import Outputs
from sightcheck.runtime.methods.autoeval import Weights
from sightcheck.runtime.stats.interval import Estimate


def bright_or_dark(count=200):
    """Class 1 is bright. The logits are noisy, so some predictions are wrong."""
    rng, labels = np.random.default_rng(0), np.arange(count) % 2
    images = (200 * labels[:, None, None, None] + rng.integers(50, size=(count, 2, 2, 3))).astype(np.uint8)
    logits = np.float32(2 * np.eye(3)[labels] + rng.normal(size=(count, 3)))
    return LabelledOutputs(Outputs(logits, logits, logits), labels, 0, 0, images, *[np.arange(count)] * 2)


def violations(data, logits, **options):
    icos = fit_icos(data, replace(data), ClassifierOptions(icos_trees=15, **options))
    return icos.violations(data.kept_images, logits, logits, np.zeros(len(logits), bool))


def test_the_pixel_tree_finds_wrong_predictions_if_its_leaves_have_the_support():
    data = bright_or_dark()
    assert (~data.right).sum() > 0
    assert (violations(data, data.outputs.logits, icos_support=99)[:, 1] == ~data.right).all()
    assert not violations(data, data.outputs.logits, icos_support=100)[:, 1].any()


def test_the_forest_votes_as_scikit_learns():
    data, fresh = bright_or_dark(), np.random.default_rng(1).normal(0, 2, (200, 3))
    forest = RandomForestClassifier(15, criterion="entropy", random_state=0)
    expected = forest.fit(softmax(data.outputs.logits, axis=1), ~data.right).predict(softmax(fresh, axis=1))
    assert expected.any() and (violations(data, fresh)[:, 2] == expected).all()


def test_a_layer_votes_for_the_class_of_the_highest_kernel_density():
    rng, labels = np.random.default_rng(0), np.repeat([0, 2, 5], [30, 60, 10])
    taps, fresh = np.float32(rng.normal(size=(100, 5)) + labels[:, None] / 3), np.float32(rng.normal(1, 1, (50, 5)))
    densities = fit_densities(taps, labels, [2, 3])
    for axes, votes in zip(densities.axes, densities.votes(fresh).T, strict=True):
        scores = [KernelDensity().fit(taps[labels == k] @ axes).score_samples(fresh @ axes) for k in (0, 2, 5)]
        assert (votes == np.array([0, 2, 5])[np.argmax(scores, axis=0)]).all()


def test_the_networks_gradient_matches_its_loss():
    rng = np.random.default_rng(0)
    weights, step = (Weights(*map(rng.standard_normal, [3, (4, 2), (4, 2), (6, 2), (3, 1)])) for _ in range(2))
    inputs, accuracy = tuple(map(rng.standard_normal, [20, (20, 3), (20, 3, 3)])), rng.random(20)
    loss, gradient = squared_loss(weights, inputs, accuracy)
    for name, change in step._asdict().items():
        moved = squared_loss(weights._replace(**{name: getattr(weights, name) + 1e-7 * change}), inputs, accuracy)[0]
        assert 0 != (moved - loss) / 1e-7 == pytest.approx(np.sum(getattr(gradient, name) * change), rel=1e-3)


def test_margins_follow_an_estimators_own_bias_and_widen_for_few_frames_or_the_defaults_dissent():
    estimates = np.linspace(0.4, 0.9, 400)
    margins = fit_margins(estimates, estimates - np.random.default_rng(0).uniform(0, 0.2, 400), 300)
    agreeing, dissenting = (Estimate(value, value - 0.01, value + 0.01, 0, False) for value in (0.6, 0.1))
    assert margins.around(0.7, 300, agreeing) == pytest.approx((0.51, 0.7), abs=0.015)
    assert margins.around(0.7, 10, agreeing)[1] > 0.9
    assert margins.around(0.7, 300, dissenting)[0] == dissenting.low
