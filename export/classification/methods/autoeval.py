"""Fits AutoEval's two regressions on sample sets whose accuracy is known."""

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import HuberRegressor

from sightcheck.export.fitting.features import features_of
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.bundle.tables import Tables
from sightcheck.runtime.methods.autoeval import AutoEvalLine, AutoEvalNetwork, Distance, Weights, network_inputs
from sightcheck.runtime.stats.shift import Reference, frechet_distance
from sightcheck.runtime.stats.window import WindowSums

UNITS = 32
DECAY, STEPS = 0.05, 300


def embed(taps: Array, tables: Tables) -> Array:
    """The embeddings on the axes that windows keep."""
    return np.asarray(features_of(taps, tables.scaler)[:, tables.scaler.early :] @ tables.axes.embedding.T)


def summarise(points: Array) -> WindowSums:
    """What a window would keep of these embeddings, as distinct frames."""
    rows = np.column_stack([np.ones(len(points)), points])
    return WindowSums(rows.T @ rows, np.zeros((0, 2)), len(points))


def fit_distance(clean_points: Array, reference: Reference) -> Distance:
    rng, sizes = np.random.default_rng(0), 2 ** np.arange(11, -1, -1)
    by_chance = [
        np.mean([frechet_distance(summarise(rng.choice(clean_points, size)), reference) for _ in range(20)])
        for size in sizes
    ]
    return Distance(reference, np.append(0, 1 / sizes), np.append(0, by_chance))


def fit_line(distance: Distance, sets: list[WindowSums], accuracy: Array) -> AutoEvalLine:
    model = HuberRegressor(max_iter=1000).fit([[distance.of(summary)] for summary in sets], accuracy)
    return AutoEvalLine(distance, float(model.intercept_), float(model.coef_.item()))


def squared_loss(weights: Weights, inputs: tuple[Array, Array, Array], accuracy: Array) -> tuple[float, Weights]:
    """Half the summed square error, and its gradient."""
    _, means, covariances = inputs
    filtered, joined, hidden, estimate = weights.activations(*inputs)
    miss = estimate - accuracy[:, None]
    at_hidden = miss @ weights.output[:-1].T * (hidden > 0)
    at_mean, at_covariance = np.hsplit((at_hidden @ weights.hidden[:-1].T * (joined > 0))[:, :-1], 2)
    layers = (means, at_mean), (filtered, at_covariance), (joined, at_hidden), (hidden, miss)
    of_filter = np.einsum("si,sij->j", at_covariance @ weights.of_covariance[:-1].T, covariances)
    return float(np.sum(miss**2) / 2), Weights(of_filter, *(np.vstack([x.T @ dy, dy.sum(0)]) for x, dy in layers))


def fit_network(distance: Distance, sets: list[WindowSums], accuracy: Array) -> AutoEvalNetwork:
    inputs, rng = network_inputs(distance, sets), np.random.default_rng(0)
    axes = inputs[1].shape[1]
    shapes = [(axes,), (axes + 1, UNITS), (axes + 1, UNITS), (2 * UNITS + 2, UNITS), (UNITS + 1, 1)]
    ends = np.cumsum([np.prod(shape) for shape in shapes])

    def unpack(flat: Array) -> Weights:
        return Weights(*(part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)))

    def loss(flat: Array) -> tuple[float, Array]:
        value, gradient = squared_loss(unpack(flat), inputs, accuracy)
        return value + DECAY * float(flat @ flat) / 2, np.concatenate(gradient, axis=None) + DECAY * flat

    fitted = minimize(loss, rng.normal(0, 0.2, ends[-1]), jac=True, method="L-BFGS-B", options={"maxiter": STEPS})
    return AutoEvalNetwork(distance, unpack(fitted.x))
