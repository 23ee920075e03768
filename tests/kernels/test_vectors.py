import numpy as np

from sightcheck.kernels.compiler import kernel
from sightcheck.kernels.vectors import decay


def test_decay_is_exp_to_float32s_rounding():
    @kernel
    def decay_all(values):
        for index in range(len(values)):
            values[index] = decay(values[index])

    exponents = np.float32([0, -1e4, -np.inf, *-np.geomspace(1e-8, 100, 10_000)])
    decay_all(values := exponents.copy())
    np.testing.assert_allclose(values, np.exp(exponents.astype(float)), rtol=5e-6, atol=1e-34)
    np.testing.assert_allclose(values[exponents > -2], np.exp(exponents[exponents > -2].astype(float)), rtol=4e-7)
    assert values[0] == 1
