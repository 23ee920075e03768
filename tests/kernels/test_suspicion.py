import numpy as np
import pytest

from sightcheck.kernels import reversals
from sightcheck.kernels.invariants import NO_CLASS
from sightcheck.kernels.reversals import DUE, FRAMES_A_TEST, NEXT_FRAME, NO_REVERSAL, SAVED_TESTS, Judged, Reversals
from sightcheck.kernels.scenes import POSITION_COLUMNS, TRACK

PLAIN, TWIN = range(2)
# One kind, whose score is the only feature. It makes every frame wrong, and no test can clear the second class.
TABLES = Reversals(
    kinds=np.array([0]),
    heads=np.array([[1, 0]], np.float32),
    test_weights=np.array([[5.0, 0, 0]]),
    decisive=np.array([[True, False]]),
    most_residual=np.array([4.0]),
    slopes=np.zeros(1),
    offsets=np.full((1, 2), -5.0),
)


def follow(scores, scores_back, prediction=PLAIN, tracks=None, residual=0.0, batch=50):
    """The amended frames, and those that were tested."""
    count, tested, cursor = len(scores), [], np.array([0, NO_REVERSAL])
    positions = np.zeros((count, POSITION_COLUMNS), np.int64)
    positions[:, TRACK] = 1 + np.arange(count) if tracks is None else tracks
    features, sure = np.array(scores, np.float32)[:, None], np.full(count, 0.9)
    flags = np.zeros(count, bool), np.zeros(count, bool)
    whole = Judged(features, positions, np.full(count, prediction), sure.astype(np.float32), sure, *flags)
    suspicion, back = reversals.no_suspicion(TABLES), Judged._make(array[:1].copy() for array in whole)
    for first in range(0, count, batch):
        judged = Judged._make(array[first : first + batch] for array in whole)
        reversals.follow_frames(judged, TABLES, suspicion, cursor)
        while cursor[DUE] != NO_REVERSAL:
            tested.append(first + cursor[NEXT_FRAME])
            back.features[0] = np.broadcast_to(scores_back, count)[tested[-1]]
            reversals.weigh_test(judged, back, np.float32([residual]), TABLES, suspicion, cursor)
            reversals.follow_frames(judged, TABLES, suspicion, cursor)
    return whole, tested


def test_a_reversal_is_found_in_a_few_frames_and_dropped_when_it_ends():
    judged, tested = follow([0] * 100 + [1] * 300 + [0] * 100, 0)
    assert tested[0] >= 100 and tested[-1] < 410
    assert (judged.probability[:100] == 0.9).all() and (judged.probability[415:] == 0.9).all()
    assert (judged.probability[110:400] < 0.01).all() and judged.suspect[110:400].all()
    assert judged.out_of_range.sum() <= 2 and not judged.suspect[415:].any()


@pytest.mark.parametrize(("score_back", "residual"), [(2, 0), (np.nan, 0), (0, 3)])
def test_a_fault_that_turning_back_does_not_mend_changes_nothing(score_back, residual):
    judged, tested = follow([1] * 200, score_back, residual=residual)
    assert tested and (judged.probability == 0.9).all() and not (judged.suspect | judged.out_of_range).any()


def test_half_a_fall_counts_only_if_the_picture_turned_back_is_ordinary():
    assert (follow([0.8] * 200, 0.4, residual=1.0)[0].probability[10:] < 0.01).all()
    assert (follow([0.8] * 200, 0.4, residual=1.5)[0].probability == 0.9).all()


def test_a_class_that_could_be_another_reversed_is_distrusted_but_stays_in_doubt():
    judged, _ = follow([1] * 200, 0, TWIN)
    assert (judged.probability[1:] < 0.01).all() and judged.out_of_range[1:].all() and judged.suspect.all()


def test_one_object_is_tested_once_and_proves_nothing():
    judged, tested = follow([1] * 500, 0, tracks=1)
    assert tested == [0] and (judged.probability == 0.9).all() and not judged.out_of_range.any()


def test_frames_without_a_class_are_passed_over():
    assert follow([1] * 20, 0, NO_CLASS)[1] == []


@pytest.mark.parametrize("seed", range(3))
def test_tests_keep_to_their_budget_whatever_the_frames_and_batches(seed):
    rng = np.random.default_rng(seed)
    scores, back = rng.normal(0.7, 1, (2, 3000))
    judged, tested = follow(scores, back)
    assert len(tested) > 20
    assert all(order < SAVED_TESTS + frame / FRAMES_A_TEST for order, frame in enumerate(tested))
    np.testing.assert_equal(follow(scores, back, batch=1), (judged, tested))
