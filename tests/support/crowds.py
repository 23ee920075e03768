"""Simulated workers."""

import numpy as np

from sightcheck.fleet.audits.layout import Answers


def simulated_crowd(cares, tasks, classes, per_task, seed=0, uniform=(), shares=None):
    """A worker answers rightly with the chance `care`, and otherwise at random, or always 0 if among `uniform`."""
    rng, cares = np.random.default_rng(seed), np.array(cares)
    truth = rng.choice(classes, tasks, p=shares)
    task = np.repeat(np.arange(tasks), per_task)
    worker = rng.random((tasks, len(cares))).argsort(1)[:, :per_task].ravel()
    guess = np.where(np.isin(worker, uniform), 0, rng.integers(classes, size=len(task)))
    label = np.where(rng.random(len(task)) < cares[worker], truth[task], guess)
    return Answers(task, np.unique(worker, return_inverse=True)[1], label), truth
