import numpy as np
import pytest

from sightcheck.runtime.frames.rate_limit import RateLimit


@pytest.mark.parametrize(("source", "most"), [(30, 1), (25, 10), (10, 10), (10, 9), (5, 10), (30, 0.1), (30, None)])
@pytest.mark.parametrize("jitter", [0, 0.3])
def test_the_rate_is_reached_and_never_passed(source, most, jitter):
    times = (np.arange(100 * source) + np.random.default_rng(0).uniform(-jitter, jitter, 100 * source)) / source
    admitted = np.array(list(filter(RateLimit(most).admits, times)))
    assert len(admitted) == pytest.approx(100 * min(source, most or source), rel=0.01, abs=1)
    assert (admitted[2:] - admitted[:-2]).min() > 0.98 / (most or source)
