import numpy as np
import pytest

from sightcheck.runtime.stats.difference import FATES_KEPT, DifferenceTally
from sightcheck.runtime.tasks.detail import Detail, Guess
from sightcheck.runtime.tasks.detection.box_contrast import contrast_boxes


def tallied(contrasts):
    (tally := DifferenceTally()).follow("new")
    for sums, luck in contrasts:
        tally.add(sums, luck)
    assert len(tally._fates) <= FATES_KEPT
    return tally.read()


def disputes(scenes, old=0.4, new=0.7):
    return [Detail().contrast(Detail(), Guess(0, old), Guess(1, new), scene) for scene in scenes]


def test_a_dispute_that_repeats_in_one_scene_or_place_counts_once():
    assert tallied(disputes(range(300))).verdict == "better"
    assert tallied(disputes([1] * 300)).verdict == "not known yet"
    rng = np.random.default_rng(0)
    for places, verdict in (rng.uniform(0, 600, (300, 2)), "worse"), (np.full((300, 2), 70), "not known yet"):
        ghosts = [np.array([[*corner, *corner + 30, 0, 0.2]]) for corner in places]
        person = np.array([[700, 700, 750, 790, 0, 0.95]])
        found = tallied(contrast_boxes(person, np.vstack([person, ghost]), 0, (800, 800)) for ghost in ghosts)
        assert found.verdict == verdict


def test_more_frames_do_not_make_a_small_lead_sure():
    found = tallied(disputes(range(2 * FATES_KEPT), 0.5, 0.55))
    assert found.estimate > 0.05 and found.verdict == "not known yet"


def test_nothing_compared_gives_no_figure():
    found = tallied([])
    assert (found.estimate, found.low, found.differing, found.verdict) == (None, None, None, "not known yet")


def test_swapping_two_detectors_swaps_their_sums():
    rng = np.random.default_rng(0)
    for _ in range(200):
        old, new = (
            np.column_stack([corners, corners + 40, rng.integers(2, size=count), rng.random(count)])
            for count in rng.integers(6, size=2)
            for corners in [rng.uniform(0, 40, (count, 2))]
        )
        forth, back = (contrast_boxes(*pair, 0.3, (80, 80))[0] for pair in ((old, new), (new, old)))
        assert forth == pytest.approx((*back[2:4], *back[:2], back.differing))
        assert 0 <= forth.old <= 1 and 0 <= forth.new <= 1 and forth.differing >= abs(len(old) - len(new))
