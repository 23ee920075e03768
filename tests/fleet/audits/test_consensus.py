import numpy as np
import pytest
from crowds import simulated_crowd

from sightcheck.fleet.audits.consensus import merge_labels
from sightcheck.fleet.audits.layout import Answers
from sightcheck.fleet.audits.screening import grade_labellers, repetition


def majority(answers, classes):
    votes = np.bincount(answers.task * classes + answers.label, minlength=(answers.task.max() + 1) * classes)
    return votes.reshape(-1, classes).argmax(1)


@pytest.mark.parametrize("classes", [2, 5, 40, 1000])
def test_simulated_spammers_are_flagged_and_outweighed(classes):
    answers, truth = simulated_crowd([0.85] * 6 + [0.6] * 6 + [0] * 8, 1200, classes, 5, uniform=range(16, 20))
    consensus = merge_labels(answers, classes)
    accuracy = np.mean(consensus.label == truth)
    assert accuracy > np.mean(majority(answers, classes) == truth) + 0.03
    assert consensus.agreement.mean() == pytest.approx(accuracy, abs=0.04)
    standings = grade_labellers(list(map(str, range(20))), answers, consensus)
    assert [(standing.flag or "none").split(":")[0] for standing in standings] == (
        ["none"] * 12 + ["random"] * 4 + ["uniform"] * 4
    )
    assert min(standing.skill for standing in standings[:6]) > max(standing.skill for standing in standings[6:])


@pytest.mark.parametrize(("care", "misleading"), [(0.7, 0.1), (0.98, 0)])
def test_confidence_allows_for_mistakes_that_a_sloppy_crowd_shares(care, misleading):
    answers, apparent = simulated_crowd([care] * 20, 600, 4, 9)
    truth = (apparent + (np.arange(600) < 600 * misleading)) % 4
    consensus = merge_labels(answers, 4)
    assert consensus.confidence.mean() == pytest.approx(np.mean(consensus.label == truth), abs=0.04)


def test_workers_with_three_answers_each_do_no_worse_than_a_vote():
    answers, truth = simulated_crowd(np.linspace(0.4, 0.95, 1000), 1000, 4, 3)
    assert np.mean(merge_labels(answers, 4).label == truth) >= np.mean(majority(answers, 4) == truth) - 0.01


@pytest.mark.parametrize(("classes", "workers"), [(3, 10), (6, 500), (100, 10)])
def test_rare_classes_do_not_take_in_the_hard_tasks_of_a_common_one(classes, workers):
    shares = [0.95] + [0.05 / (classes - 1)] * (classes - 1)
    answers, truth = simulated_crowd([0.97] * workers, 500, classes, 7, shares=shares)
    rng = np.random.default_rng(1)
    guessed = (answers.task % 4 == 0) & (rng.random(len(answers.task)) < 0.6)
    answers.label[guessed] = rng.integers(classes, size=guessed.sum())
    assert np.mean(merge_labels(answers, classes).label == truth) >= np.mean(majority(answers, classes) == truth) - 0.02


def test_honest_workers_who_mostly_see_one_class_are_not_flagged():
    answers, _ = simulated_crowd([0.97] * 30, 300, 2, 3, shares=[0.97, 0.03])
    assert merge_labels(answers, 2).spam.max() < 0.5


@pytest.mark.parametrize("classes", [1, 3, 50])
def test_a_lone_worker_keeps_their_labels(classes):
    answers, _ = simulated_crowd([0.9], 200, classes, 1)
    consensus = merge_labels(answers, classes)
    assert np.array_equal(consensus.label, answers.label)
    assert consensus.spam[0] < 0.5 < consensus.confidence.mean()


def test_a_known_answer_beats_any_crowd_and_an_overrule_silences_a_worker():
    answers, truth = simulated_crowd([1, 1, 0.5], 100, 3, 3)
    known = np.where(np.arange(100) < 20, answers.label[answers.worker == 2], -1)
    assert np.array_equal(merge_labels(answers, 3, known).label, np.where(known < 0, truth, known))
    barred = merge_labels(answers, 3, barred=np.array([1, 1, 0]))
    assert np.mean(barred.label == answers.label[answers.worker == 2]) > 0.9


@pytest.mark.parametrize("classes", [3, 50])
def test_evidence_speaks_for_the_true_class_and_against_others(classes):
    answers, truth = simulated_crowd([0.95] * 5, 300, classes, 3)
    assert np.median(merge_labels(answers, classes, asked=truth).evidence) > 100
    assert np.median(merge_labels(answers, classes, asked=(truth + 1) % classes).evidence) < 0.01


def test_the_action_sequence_test_reads_the_latest_fifty_shared_tasks():
    task, worker = np.repeat(np.arange(100), 5), np.tile(np.arange(5), 100)
    honest = task % 5 == 0
    pattern = np.where((worker == 3) & (task < 50) | (worker == 4) & (task >= 50), 0, honest)
    ratios = repetition(*Answers(task, worker, pattern), 5)
    assert ratios[4] == pytest.approx(0.2 / 0.05)
    assert ratios[:4].max() < 1.6
