import random
from collections import Counter

import pytest

from sightcheck.runtime.outputs.reservoir import Reservoir


@pytest.mark.parametrize("size", [1, 3, 8, 20])
def test_each_item_is_drawn_as_often_as_its_stated_chance(size):
    rng = random.Random(size)
    weights, counts, chances = [rng.choice([0.2, 0.3, 0.7, 5]) for _ in range(12)], Counter(), {}
    for _ in range(4000):
        reservoir = Reservoir(size, rng)
        for item, weight in enumerate(weights):
            reservoir.offer(weight, item.__int__)
        drawn = dict(reservoir.drawn())
        assert len(drawn) == min(size, 12)
        counts.update(drawn.keys())
        chances |= drawn
    assert {item: count / 4000 for item, count in counts.items()} == pytest.approx(chances, abs=0.03)
    assert sum(chances.values()) == pytest.approx(min(size, 12))
