import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from sightcheck.export.evaluation.ranking import Ranking


def ranked(scores, right):
    ranking = Ranking()
    for rows in np.array_split(np.arange(len(scores)), 3):
        ranking.add(scores[rows], right[rows])
    return ranking


@pytest.mark.parametrize("crowding", [0, 3, 9])
def test_figures_agree_with_a_sort_however_scores_crowd_against_one(crowding):
    rng = np.random.default_rng(crowding)
    odds = rng.normal(0, 2, 3000)
    scores, right = expit(odds + crowding), rng.random(3000) < expit(0.7 * odds + 0.5)
    ranking, order = ranked(scores, right), scores.argsort()
    gaps, wrong = (scores - right)[order], ~right[order]

    assert ranking.auroc == pytest.approx(roc_auc_score(right, scores), abs=1e-4)
    assert ranking.ks_error == pytest.approx(np.abs(gaps.cumsum()).max() / 3000, abs=5e-4)
    assert ranking.equal_mass_bins().ece == pytest.approx(np.abs(gaps.reshape(15, -1).mean(1)).mean(), abs=1e-3)
    assert ranking.risks(np.array([0.5, 1])) == pytest.approx([wrong[1500:].mean(), wrong.mean()], abs=1e-3)
    error, area = wrong.mean(), np.trapezoid(wrong.sum() - np.append(0, wrong.cumsum())) / 3000**2
    assert ranking.prr == pytest.approx((error / 2 - area) / (error / 2 - error**2 / 2), abs=1e-4)


def test_ties_at_zero_and_one_are_split_evenly():
    scores, right = np.array([0, 0, 1, 1, 1, 1], np.float32), np.array([0, 1, 0, 1, 1, 1], bool)
    ranking = ranked(scores, right)
    assert ranking.auroc == pytest.approx(roc_auc_score(right, scores))
    assert ranking.risks(np.array([0.1, 0.5])) == pytest.approx([0.25, 0.25])


def test_two_streams_are_told_apart_once_both_are_there():
    familiar, strange, ranking = np.array([0.9, 0.8, 0.4]), np.array([0.5, 0.1]), Ranking()
    assert ranking.auroc is None
    ranking.add(familiar, True)
    assert (ranking.auroc, ranking.prr) == (None, None)
    ranking.add(strange, False)
    assert ranking.auroc == pytest.approx(5 / 6)
