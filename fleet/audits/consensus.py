"""Merging class labels: Dawid and Skene's confusion matrices, made fit for spammers, sparse workers and many classes.

- Unless classes are few and even and answers plenty, a worker's matrix is shrunk towards the crowd's, tilted by how
  often that worker is right. Its counts then leave out the task at hand, so that nobody vouches for themselves.
- The crowd's matrix is shrunk towards one accuracy for all classes, or its classes could drift from their names.
- A likely spammer's answers say nothing.
"""

from typing import NamedTuple

import numpy as np

from sightcheck.fleet.audits.arrays import Array, group_sums
from sightcheck.fleet.audits.guessing import SPAM, habits, weigh_competences
from sightcheck.fleet.audits.layout import FEW_CLASSES, Answers, Layout

MAX_ROUNDS, SETTLED = 50, 2e-4
FIRST_ACCURACY = 0.8
CLASS_PRIOR, SKILL_PRIOR = 10.0, 10.0
STRENGTHS = (2.0, 8.0, 32.0, 128.0, 8192.0)
"""How many answers the crowd's matrix counts for in a worker's row: the best fit, or with a rare class the most."""
PLENTY, SMOOTHING = 5, 0.2
"""With this many answers for the task, and from the worker for each class, the worker's own counts are enough."""
RARE = 0.25
"""A class under this part of an even share is rare. With matrices of its own, it would take others' hard tasks."""
ANCHOR = 0.25
"""The plain vote's part in the classes' shares, which could otherwise feed on themselves."""
SHARED = 1 / 3
"""For each answer that a crowd outvotes, it is taken to make this many mistakes together, which no answer shows."""
TEMPERINGS = (1, 0.8, 0.6, 0.4, 0.25, 0.15)


class Consensus(NamedTuple):
    label: Array
    agreement: Array
    """[tasks], like the label: the chance that a great many more answers would give the same one."""
    evidence: Array
    """[tasks]: by how much the answers multiply the odds of the class that was asked about."""
    right: Array
    checked: Array
    """[answers] each: the chance of being right, and whether a worker who is no spammer answered the task too."""
    spam: Array
    """[workers]: the chance that they guess."""
    confidence: Array
    """[tasks]: the chance that the label is right."""


def merge_labels(
    answers: Answers, classes: int, known: Array | None = None, barred: Array | None = None, asked: Array | None = None
) -> Consensus:
    """`known` [tasks] gives each task's true class, which one of its answers names, or -1.

    `barred` [workers] overrules the judgement of each worker: 1 for a spammer, 0 for none, and NaN to leave it.
    `asked` [tasks] gives a class for each task, such as a model's prediction. It has no influence on the merge.
    """
    layout, habit = Layout(answers, classes), habits(answers.worker, answers.label)
    truth = np.full(len(layout.task), -1) if known is None else known[layout.task]
    ruled_out = np.where((truth >= 0) & (truth != layout.truth), -np.inf, 0)
    votes, peers = np.bincount(layout.chosen, minlength=len(layout.task)), group_sums(answers.task) - 1
    winners = layout.shares(30.0 * votes)
    won = np.bincount(layout.truth, winners * layout.named, classes)[:classes]
    balanced = won.min() >= RARE * won.mean()
    plenty = (peers + 1 >= PLENTY) & (group_sums(answers.worker) >= PLENTY * classes) & (classes <= FEW_CLASSES)
    plenty, strengths = (plenty & balanced)[layout.answer], STRENGTHS if balanced else STRENGTHS[-1:]
    checked = peers > 0  # a lone answer says nothing about its worker

    def matrix(strength: float | Array, own: float | Array = 0) -> Array:
        return np.asarray((cell + own + strength * expected) / (row + own + strength))

    def evidence_of(likelihood: Array) -> Array:
        return np.asarray(np.log(honest[layout.answer] * likelihood + ((1 - honest) * habit)[layout.answer]))

    belief = layout.shares(np.log(votes + 0.01) + ruled_out)
    spam, strength = np.zeros(answers.worker.max() + 1), strengths[-1]
    for _ in range(MAX_ROUNDS):
        prior = _class_prior(layout, belief + ANCHOR * (winners - belief), classes)
        honest = 1 - (spam if barred is None else np.where(np.isnan(barred), spam, barred))[answers.worker]
        expected = _expected_answers(layout, answers, belief, honest, checked, classes)
        own = (belief * layout.named)[layout.candidate] * checked[layout.answer]
        cell, row = group_sums(layout.worker_cell, own) - own, group_sums(layout.worker_row, own) - own
        evidence = evidence_of(matrix(np.where(plenty, SMOOTHING, strength), own * plenty))
        logs = np.log(prior) + np.bincount(layout.candidate, evidence) + ruled_out

        by_others = layout.without_each(logs, evidence)
        support = np.where(checked, by_others[layout.agreeing], habit)
        spam = weigh_competences(answers.worker, support, habit)[:, SPAM].sum(1)
        strength = strengths[np.argmax([layout.fit(by_others, matrix(each), honest * checked) for each in strengths])]
        del own, evidence, by_others  # arrays over all pairs take most of the memory
        step = layout.shares(logs) - belief
        belief += step / 2  # whole steps can swing for ever
        if np.abs(step).sum() < SETTLED * len(layout.first):
            break

    best = np.lexsort((-belief * (votes > 0), layout.task))[layout.first]
    # People err on the same tasks, so their answers may be worth less than independent ones.
    evidence = evidence_of(shrunk := matrix(strength))
    totals = np.bincount(layout.candidate, evidence)
    cooled = [np.log(prior) + totals * power + ruled_out for power in TEMPERINGS]
    by_power = (layout.without_each(logs, evidence * power) for logs, power in zip(cooled, TEMPERINGS, strict=True))
    logs = cooled[np.argmax([layout.fit(by_others, shrunk, honest * checked) for by_others in by_power])]
    belief = layout.shares(logs)
    place = best if asked is None else layout.find(asked)
    odds = np.where(layout.named, _odds(belief) / _odds(prior), belief / prior)
    by_careful = group_sums(answers.task, honest) - honest > 0.5
    right, voices = belief[layout.chosen], honest * checked
    outvoted = (voices @ (1 - right) + CLASS_PRIOR * (1 - FIRST_ACCURACY)) / (voices.sum() + CLASS_PRIOR)
    confidence = np.where(truth[best] < 0, belief[best] * (1 - SHARED * outvoted), 1)
    return Consensus(layout.truth[best], belief[best], odds[place], right, by_careful, spam, confidence)


def _odds(chance: Array) -> Array:
    return np.asarray((chance + 1e-12) / (1 - chance + 1e-12))


def _class_prior(layout: Layout, belief: Array, classes: int) -> Array:
    """[candidates]: its class's share of the other tasks."""
    counts = (group_sums(layout.truth, belief) - belief + 1) * layout.named
    prior = counts / (belief @ layout.named - group_sums(layout.task, belief * layout.named) + classes)
    return np.asarray(np.where(layout.named, prior, np.maximum(1 - group_sums(layout.task, prior), 1e-12)))


def _expected_answers(
    layout: Layout, answers: Answers, belief: Array, honest: Array, checked: Array, classes: int
) -> Array:
    """[pairs]: the chance of its answer given its candidate, from the crowd's matrix and the worker's skill."""
    right, honest = belief[layout.chosen], honest * checked
    accuracy = (honest @ right + CLASS_PRIOR * FIRST_ACCURACY) / (honest.sum() + CLASS_PRIOR)
    named = belief * layout.named
    voices = np.bincount(layout.chosen, honest, len(belief))
    seen = named * group_sums(layout.task, voices)
    row = group_sums(layout.truth, seen) - seen
    pull = CLASS_PRIOR + np.maximum(row, honest.sum() / classes)
    row += pull
    diagonal = (group_sums(layout.truth, named * voices) - named * voices + pull * accuracy) / row
    crowd = group_sums(layout.crowd_cell, named[layout.candidate] * honest[layout.answer])
    crowd -= named[layout.candidate] * voices[layout.chosen][layout.answer]
    crowd = (crowd + (pull * (1 - accuracy) / max(classes - 1, 1))[layout.candidate]) / row[layout.candidate]

    diagonal = diagonal[layout.candidate]
    usual = np.bincount(layout.answer, belief[layout.candidate] * diagonal)
    hits, usual_hits = (group_sums(answers.worker, share) - share for share in (right * checked, usual * checked))
    tasks, prior_hits = group_sums(answers.worker, checked) - checked + SKILL_PRIOR, SKILL_PRIOR * accuracy
    tilt = _odds((hits + prior_hits) / tasks) / _odds((usual_hits + prior_hits) / tasks)
    crowd[layout.agreeing] = diagonal[layout.agreeing] * tilt
    return np.asarray(crowd / (diagonal * tilt[layout.answer] + 1 - diagonal))
