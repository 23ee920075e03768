import numpy as np
import pytest
from kernel_inputs import positions_of, random_scenes, random_slides

from sightcheck.kernels.invariants import NO_CLASS
from sightcheck.kernels.moments import Slide
from sightcheck.kernels.scenes import TRACK
from sightcheck.kernels.window import FURTHER_STEPS, SUM_STEPS, Amounts, Counts, slide_counts

CLASSES, ENTRIES = 5, 2


def assert_counts_follow(random, length, slides):
    frames = slides[-1][1]
    scenes = np.array(random_scenes(random, frames))
    classes, given = random.integers(NO_CLASS, CLASSES, (frames, ENTRIES)), 40 * random.random((frames, ENTRIES, 3))
    amounts, totals = np.rint(given * SUM_STEPS) / SUM_STEPS, np.zeros(3)
    positions, further = positions_of(scenes), 9e4 * random.random((frames, 2))
    counts = Counts(
        scenes=np.zeros(length, np.int64),
        tracks=np.zeros(length, np.int64),
        classes=np.zeros((length, ENTRIES), np.int64),
        amounts=np.zeros((length, ENTRIES, 3)),
        further=np.zeros((length, 2)),
        further_sums=np.zeros(2),
        by_class=np.zeros((CLASSES + 1, 3)),
        scene_pairs=np.zeros(1, np.int64),
        track_pairs=np.zeros(1, np.int64),
    )
    for slide, stop in slides:
        batch, window = slice(slide.stop, stop), slice(slide.new_start, stop)
        slide_counts(Amounts(classes[batch], given[batch], totals, further[batch]), positions[batch], slide, counts)
        np.testing.assert_array_equal(totals, amounts[batch].sum((0, 1)))
        assert counts.scene_pairs[0] == np.equal.outer(scenes[window], scenes[window]).sum()
        np.testing.assert_array_equal(
            counts.further_sums, np.rint(further[window] * FURTHER_STEPS).sum(0) / FURTHER_STEPS
        )
        assert counts.track_pairs[0] == np.equal.outer(*[positions[window, TRACK]] * 2).sum()
        members = np.equal.outer([*range(CLASSES), NO_CLASS], classes[window].ravel())
        np.testing.assert_array_equal(counts.by_class, members @ amounts[window].reshape(-1, 3))


@pytest.mark.parametrize("length", [1, 2, 7, 40])
@pytest.mark.parametrize("seed", range(3))
def test_a_rolling_window_equals_a_brute_force_count(length, seed):
    random = np.random.default_rng(seed)
    assert_counts_follow(random, length, list(random_slides(random, length, steps=100)))


def test_a_window_counts_alike_before_and_after_it_fills():
    slides = [(Slide(max(0, stop - 20), stop, max(0, stop - 19)), stop + 1) for stop in range(60)]
    assert_counts_follow(np.random.default_rng(0), 20, slides)


@pytest.mark.parametrize("batch", [1, 16])
def test_an_unbounded_window_equals_a_brute_force_count(batch):
    slides = [(Slide(0, stop, 0), stop + batch) for stop in range(0, 320, batch)]
    assert_counts_follow(np.random.default_rng(0), 1, slides)
