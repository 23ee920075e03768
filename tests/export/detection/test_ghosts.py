import numpy as np

from sightcheck.export.detection.ghosts import find_ghosts
from sightcheck.export.detection.inference import MarkedFrame

POST, BENCH = (10, 10, 30, 60), (200, 40, 230, 90)


def test_only_a_false_box_that_keeps_its_place_is_a_ghost():
    rng, frames = np.random.default_rng(0), []
    for _ in range(100):
        stray = np.add(np.tile(rng.uniform(0, 600, 2), 2), (0, 0, 20, 40))
        boxes = np.c_[[POST + rng.normal(0, 0.3, 4), BENCH, stray], np.zeros(3), np.full(3, 0.5)]
        frames.append(MarkedFrame(None, None, boxes, np.array([0.0, 1, 0]), None))
    (ghost,) = find_ghosts(frames)
    assert abs(ghost[:4] - POST).max() < 2
    assert ghost[5] > 0.9
    assert find_ghosts(frames[:3]).shape == (0, 6)
