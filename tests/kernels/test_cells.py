import numpy as np
import pytest
from scipy.special import softmax

from sightcheck.kernels.cells import BOXES, FEATURES, HIDDEN, INPUTS, LEADING, Network, describe_cells, give_opinions
from sightcheck.kernels.points import Points, share_out
from sightcheck.kernels.window import MISSED, PREDICTED, RIGHT


@pytest.mark.parametrize("grid", [(1, 1), (3, 8), (11, 7)])
def test_a_cells_description_equals_plain_means(grid):
    cells = np.random.default_rng(0).normal(1, 2, (FEATURES + 1, *grid)).astype(np.float32)
    describe_cells(cells, inputs := np.full((INPUTS, grid[0] * grid[1]), np.nan, np.float32))
    features = cells[:FEATURES].transpose(1, 2, 0)
    mean, spread = features.mean((0, 1)), features.std((0, 1))
    relative, (rows, columns) = (features - mean) / (spread + 0.3), np.indices(grid)
    for described, (row, column) in zip(inputs.T, np.ndindex(grid), strict=True):
        parts = [features[row, column], relative[row, column], mean[:LEADING], np.log(spread[:LEADING] + 0.1)]
        for top, bottom, left, right in BOXES + np.array([row, row, column, column]):
            inside = (top <= rows) & (rows <= bottom) & (left <= columns) & (columns <= right)
            parts.append(relative[inside][:, :LEADING].sum(0) / max(inside.sum(), 1))
        np.testing.assert_allclose(described, np.concatenate(parts), atol=1e-4)


@pytest.mark.parametrize(("classes", "scale"), [(2, 0.1), (150, 0.1), (5, 10)])
def test_opinions_equal_the_plain_network(classes, scale):
    random = np.random.default_rng(0)
    shapes = (9, INPUTS), (INPUTS + 1, HIDDEN), (HIDDEN + 1, classes + 1)
    inputs, hidden, output = (random.normal(0, scale, shape).astype(np.float32) for shape in shapes)
    give_opinions(inputs.T.copy(), Network(hidden, output), opinions := np.empty((9, classes + 1), np.float32))
    scores = np.maximum(inputs.astype(float) @ hidden[:-1] + hidden[-1], 0) @ output[:-1] + output[-1]
    np.testing.assert_allclose(opinions[:, :-1], softmax(scores[:, :-1], axis=1), atol=1e-4)
    np.testing.assert_allclose(opinions[:, -1], 1 - softmax(scores, axis=1)[:, -1], atol=1e-4)


def test_a_frame_is_shared_out_by_labelled_pixels_and_its_errors_go_to_the_rivals():
    classes = np.array([[0, 0, 1, 1]] * 2, np.uint8)
    opinions = np.array([[0.9, 0.0, 0.1, 1.0], [0.2, 0.6, 0.2, 0.5]], np.float32)  # half the second cell has no label
    points, shares = Points(classes, np.ones((2, 4), np.float32), np.array([0.5, 0.5, 0.0])), np.empty((3, 3))
    accuracy = share_out(points, opinions, np.where(classes.ravel(), 0.6, 0.9), shares)
    assert accuracy == pytest.approx(0.8, abs=1e-3)
    np.testing.assert_allclose(shares[:, PREDICTED], [2 / 3, 1 / 3, 0], atol=1e-3)
    np.testing.assert_allclose(shares[:, RIGHT], [0.75, 0.25, 0], atol=1e-3)
    np.testing.assert_allclose(shares[:, MISSED], [1 / 3, 0, 2 / 3], atol=1e-3)
