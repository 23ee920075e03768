"""How much of each worker's work is guessing, judged by how well the other workers predict their answers.

A worker of competence c attends to that share of the tasks, and otherwise answers by habit. Competence is about
Cohen's kappa against the truth: 0 for random and uniform spammers alike. Its spread over the crowd is learned too.
"""

import numpy as np

from sightcheck.fleet.audits.arrays import Array, group_sums, groups

COMPETENCES = np.linspace(0, 0.96, 9)
SPAM = COMPETENCES < 0.2
PRIOR_CROWD = np.where(SPAM, 0.25, 1.0)
"""[competences]: the prior, in workers. It decides while there are few."""
HABIT_PRIORS = np.array([[4.0], [64.0], [4096.0]])
"""How many answers the crowd's habits count for in a worker's. The one that predicts that worker best is used."""


def habits(worker: Array, label: Array) -> Array:
    """[answers]: how often its worker gives that label on their other tasks."""
    popular = (group_sums(label) + 1) / (len(label) + label.max() + 1)
    own = group_sums(groups(worker, label)) - 1
    options = (own + HABIT_PRIORS * popular) / (group_sums(worker) - 1 + HABIT_PRIORS)
    best = np.argmax([np.bincount(worker, np.log(option)) for option in options], axis=0)
    return np.asarray(options[best[worker], np.arange(len(worker))])


def weigh_competences(worker: Array, support: Array, habit: Array) -> Array:
    """[workers, competences]: the chance of each. `support` [answers] is the others' belief that each is right."""
    fit = np.stack([np.bincount(worker, np.log(c * support + (1 - c) * habit)) for c in COMPETENCES], 1)
    fit, crowd = np.exp(fit - fit.max(1, keepdims=True)), PRIOR_CROWD
    for _ in range(10):
        crowd = PRIOR_CROWD + crowd * ((1 / (fit @ crowd)) @ fit)
    return np.asarray(fit * crowd / (fit @ crowd)[:, None])
