"""Temperature scaling (Guo, Pleiss, Sun and Weinberger, 2017)."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from sightcheck.kernels.arrays import Array


def fit_temperature(logits: Array, labels: Array) -> float:
    """The temperature with the best likelihood. Targets are smoothed, or a set without errors would drive it to 0."""
    smoothing, scale = 1 / (len(labels) + 2), float(logits.std(1).mean()) + 1e-12
    target = np.mean((1 - smoothing) * logits[np.arange(len(labels)), labels] + smoothing * logits.mean(1), dtype=float)

    def loss(log_ratio: float) -> float:
        temperature = scale * float(np.exp(log_ratio))
        return float(logsumexp(logits / temperature, axis=1).mean(dtype=float) - target / temperature)

    return scale * float(np.exp(minimize_scalar(loss, bounds=(-5, 3), method="bounded", options={"xatol": 1e-3}).x))
