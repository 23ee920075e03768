import numpy as np
import pytest
from kernel_inputs import random_slides

from sightcheck.kernels.moments import LARGEST, MAX_EXACT_FRAMES, STEPS, Slide, slide_moments
from sightcheck.runtime.stats.window_limits import MAX_FRAMES


def exact_products(rows, leads):
    """Summed in integers, so that no rounding can hide on this side."""
    finite = rows[np.isfinite(rows).all(1)]
    steps = np.floor(finite.clip(-LARGEST, LARGEST) * STEPS + 0.5).astype(np.int64)
    return steps[:, :leads].T @ steps


def assert_exact(products, rows):
    np.testing.assert_array_equal(products * STEPS**2, exact_products(rows, len(products)))


@pytest.mark.parametrize(("length", "leads", "columns"), [(1, 1, 1), (2, 2, 3), (7, 3, 5), (70, 2, 2), (2, 66, 66)])
def test_every_window_equals_a_fresh_sum(form, length, leads, columns):
    random = np.random.default_rng(length)
    slides = list(random_slides(random, length, steps=4 if leads > 64 else 14))
    rows = random.normal(0, 60, (slides[-1][1], columns))
    rows[3::11, -1], rows[5::13, 0] = np.nan, -np.inf
    ring, products = np.zeros((length, columns)), np.zeros((leads, columns))
    for slide, stop in slides:
        form.slide_moments(rows[slide.stop : stop], slide, ring, products)
        assert_exact(products, rows[slide.new_start : stop])


def test_a_batch_longer_than_the_ring_leaves_its_last_frames_and_then_nothing(form):
    rows = np.random.default_rng(0).normal(size=(25, 3))
    ring, products = np.zeros((4, 3)), np.zeros((2, 3))
    form.slide_moments(rows[:3], Slide(0, 0, 0), ring, products)
    form.slide_moments(rows[3:], Slide(0, 3, 21), ring, products)
    assert_exact(products, rows[21:])
    form.slide_moments(rows[:0], Slide(21, 25, 25), ring, products)
    assert not products.any()


@pytest.mark.parametrize("length", [1, 4])
def test_an_unbounded_window_outgrows_its_ring(form, length):
    rows = np.random.default_rng(0).normal(size=(15, 3))
    ring, products = np.zeros((length, 3)), np.zeros((2, 3))
    form.slide_moments(rows[:6], Slide(0, 0, 0), ring, products)
    form.slide_moments(rows[6:], Slide(0, 6, 0), ring, products)
    assert_exact(products, rows)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_frame_that_is_not_finite_counts_for_nothing_coming_or_going(form, value):
    rows = np.column_stack([np.ones(8), np.random.default_rng(0).normal(size=(8, 2))])
    rows[1, 2] = value
    ring, products = np.zeros((4, 3)), np.zeros((2, 3))
    form.slide_moments(rows[:4], Slide(0, 0, 0), ring, products)
    assert products[0, 0] == 3
    assert_exact(products, rows[[0, 2, 3]])
    form.slide_moments(rows[4:], Slide(0, 4, 4), ring, products)
    assert_exact(products, rows[4:])


def test_a_huge_value_is_clipped(form):
    products = np.zeros((1, 3))
    form.slide_moments(np.array([[1, 1e308, -1e308]]), Slide(0, 0, 0), np.zeros((1, 3)), products)
    assert products.tolist() == [[1, LARGEST, -LARGEST]]


def test_snapping_hardly_changes_the_covariance():
    rows = np.column_stack([np.ones(300), np.random.default_rng(0).normal(3, 1, (300, 4))])
    products = np.zeros((5, 5))
    slide_moments(rows, Slide(0, 0, 0), np.zeros_like(rows), products)
    mean = products[0, 1:] / 300
    np.testing.assert_allclose(products[1:, 1:] / 300 - np.outer(mean, mean), np.cov(rows.T[1:], ddof=0), atol=1e-4)


def test_the_longest_window_of_the_largest_values_is_exact():
    assert MAX_FRAMES <= MAX_EXACT_FRAMES
    rows = np.random.default_rng(0).uniform(0.99 * LARGEST, LARGEST, (MAX_EXACT_FRAMES, 3))
    products = np.zeros((3, 3))
    slide_moments(rows, Slide(0, 0, 0), np.zeros_like(rows), products)
    assert (products * STEPS**2).astype(np.int64).tolist() == exact_products(rows, 3).tolist()


@pytest.mark.slow
def test_a_hundred_million_frames_and_a_nan_leave_no_drift():
    frames, length, batch = 10**8, MAX_FRAMES, 25_000  # a batch fits the ring, so every frame goes in and comes out
    random = np.random.default_rng(0)
    pool = random.normal(size=(8 * batch, 2)) * 10 ** random.uniform(-3, 2, (8 * batch, 1))
    ring, products = np.zeros((length, 2)), np.zeros((1, 2))
    start, earlier, rows = 0, pool[:0], pool[:0]
    for stop in range(0, frames, batch):
        earlier, rows = rows, pool[random.integers(len(pool) - batch) :][:batch]
        if stop == frames // 2:
            rows = np.vstack([[1, np.nan], rows[1:]])
        slide = Slide(start, stop, max(0, stop + batch - length))
        slide_moments(rows, slide, ring, products)
        start = slide.new_start
    assert start == frames - length
    assert_exact(products, np.vstack([earlier, rows])[-length:])
