"""Tries the usual kinds of preprocessing on the calibration images, since a wrong one only shows as lower accuracy.

The search is by successive halving: each round takes three times the images, and only the most promising candidates go
on. The winner is named if it is clearly better, and its own neighbours are then tried in turn.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import onnx
from scipy.special import softmax

from sightcheck.export.dataset import Dataset
from sightcheck.export.fitting.checks import MIN_KAPPA, kappa
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.options import IMAGENET_MEAN, IMAGENET_STD, InputOptions, Progress
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES, LOGITS
from sightcheck.runtime.backends.onnx_session import open_session
from sightcheck.runtime.bundle.manifest import Preprocessing
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.threads import in_order, usable_cores

COLOURS = [
    InputOptions(mean=IMAGENET_MEAN, std=IMAGENET_STD),
    InputOptions(mean=(0, 0, 0), std=(1, 1, 1)),
    InputOptions(mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5)),
    InputOptions(rescale=1, mean=(0, 0, 0), std=(1, 1, 1)),
]
CAFFE = InputOptions(rescale=1, mean=(123.68, 116.779, 103.939), std=(1, 1, 1), bgr=True)
MNIST = InputOptions(mean=(0.1307,) * 3, std=(0.3081,) * 3)

FIRST_ROUND_MULTIPLICATIONS, FIRST_ROUND = 3e10, (8, 32)
MOST_IMAGES, MOST_BYTES = 600, 100e6
LEAST_GAIN, STOPPING_GAIN = 0.02, 0.1
PROMISING, CLEAR = 1.0, 3.0
"""Least gains, in standard errors over the images."""
LOST, LEAST_SKILL = 0.5, 0.3
"""Under the first skill, two things may be wrong at once. Under the second, a preprocessing does not fit."""
STAGE = "Trying other preprocessing"


class ImageScores(NamedTuple):
    """How a model fared on one image. Stacked, each array gains a first axis of images."""

    marks: Array
    """[2]: the share of the image's answers that are right, and the mean probability of the truth."""
    labels: Array
    predictions: Array
    """These two are [classes]: each class's share of the image's labels, and of its answers."""

    @property
    def accuracy(self) -> float:
        return float(self.marks[:, 0].mean())

    @property
    def skill(self) -> float:
        """A model that is fed nonsense gives one answer, which scores well if that class is common."""
        return kappa(self.accuracy, float(self.labels.mean(0) @ self.predictions.mean(0)))


def score_logits(logits: Array, truth: Array) -> ImageScores | None:
    """`logits` are [classes, ...] and `truth` is [...]. A label beyond the classes is left out."""
    if not (labelled := np.flatnonzero(truth < len(logits))).size:
        return None
    logits, truth = logits.reshape(len(logits), -1)[:, labelled], truth.ravel()[labelled]
    logits = np.nan_to_num(logits, posinf=0, neginf=0)
    predicted, probability = logits.argmax(0), softmax(logits, 0)[truth, np.arange(truth.size)]
    shares = (np.bincount(each, minlength=len(logits)) / each.size for each in (truth, predicted))
    return ImageScores(np.array([np.mean(predicted == truth), probability.mean()]), *shares)


class SearchHooks(NamedTuple):
    """A task's part in the search."""

    score: Callable[[Array, Any], ImageScores | None]
    """Takes one image's logits, and its dataset's `truth`."""
    framings: Sequence[InputOptions] = ()
    """The ways to resize and crop that are worth a try."""


def search_preprocessing(
    graph: Graph, dataset: Dataset, hooks: SearchHooks, flags: InputOptions, progress: Progress
) -> list[str]:
    """Advice, if other flags are clearly better. A large gain stops export, unless the user chose the colours."""
    search, best = _SuccessiveHalving(graph, dataset, hooks), InputOptions()
    progress(STAGE, 0, search.most)
    while winner := search.run(best):
        best = winner
    # Grey or dull pictures hardly show the channel order, and a swap that won by luck would spoil colourful frames.
    unswapped = replace(best, bgr=None)
    if best != unswapped and best.mean != CAFFE.mean and not search.is_clearly_better(best, unswapped):
        best = unswapped
    progress(STAGE, search.most, search.most)
    if not best.given:
        return []
    before, after = (search.scores(settings, search.most) for settings in (InputOptions(), best))
    if after.skill < LEAST_SKILL:
        return []
    without = " and without --rescale" if flags.rescale and best.sets_colours and not best.rescale else ""
    advice = (
        f"The preprocessing seems wrong: on {len(after.marks)} images the accuracy is {before.accuracy:.1%}, "
        f"and {after.accuracy:.1%} with {best.as_flags()}{without}. Export with those flags"
    )
    if after.accuracy - before.accuracy >= STOPPING_GAIN and not flags.sets_colours:
        own = InputOptions(mean=graph.preprocessing.mean, std=graph.preprocessing.std)
        way_out = f", or keep it as it is with {own.as_flags()}" if before.skill >= MIN_KAPPA else ""
        raise SightcheckError(f"{advice}{way_out}.")
    return [f"{advice}."]


class _SuccessiveHalving:
    """Candidates are flags on top of the graph's own preprocessing."""

    def __init__(self, graph: Graph, dataset: Dataset, hooks: SearchHooks) -> None:
        self._graph, self._hooks, count = graph, hooks, len(dataset.paths)
        self._rows = np.random.default_rng(0).permutation(count).tolist()
        self.most = min(count, MOST_IMAGES, max(20, int(MOST_BYTES / np.prod(graph.preprocessing.shape))))
        own = graph.preprocessing
        self._read = cache(lambda row, framing: dataset.example(row, own.model_copy(update=vars(framing))))
        self._scores: dict[Preprocessing, list[ImageScores | None]] = {}
        self._beaten: set[Preprocessing] = set()
        model = onnx.load_from_string(graph.content)
        graph.image.open_constants(model.graph, own)
        self._session = open_session(model.SerializeToString())

    def run(self, leader: InputOptions) -> InputOptions | None:
        """The neighbour that is clearly better, if there is one."""
        size = int(np.clip(FIRST_ROUND_MULTIPLICATIONS / max(self._graph.multiplications, 1), *FIRST_ROUND))
        size = first = min(size, self.most)
        if len((own := self.scores(leader, size)).marks) < 2:
            return None
        self._beaten.add(self._applied(leader))
        distinct = {self._applied(each): each for each in reversed(self._neighbours(leader, own.skill < LOST))}
        candidates = [each for applied, each in reversed(distinct.items()) if applied not in self._beaten]
        while candidates:
            own, others = self.scores(leader, size), {each: self.scores(each, size) for each in candidates}
            gains = {each: others[each].marks - own.marks for each in candidates}
            if size > first or size == self.most:
                candidates = [each for each in candidates if others[each].skill > own.skill]
            if size == self.most:
                clear = [each for each in candidates if self.is_clearly_better(each, leader)]
                return max(clear, key=lambda each: others[each].accuracy, default=None)
            candidates = sorted(candidates, key=lambda each: -gains[each].mean())[: (len(candidates) + 1) // 2]
            least = -PROMISING if size == first else PROMISING
            candidates = [each for each in candidates if _z_scores(gains[each]).max() >= least]
            size = min(3 * size, self.most)
        return None

    def is_clearly_better(self, one: InputOptions, other: InputOptions) -> bool:
        ours, theirs = self.scores(one, self.most), self.scores(other, self.most)
        return ours.accuracy >= theirs.accuracy + LEAST_GAIN and _z_scores(ours.marks - theirs.marks)[0] >= CLEAR

    def _neighbours(self, leader: InputOptions, is_lost: bool) -> list[InputOptions]:
        image, swapped = self._graph.image, not self._applied(leader).bgr
        colours = [] if image.takes_bytes else [*COLOURS, CAFFE if image.channels == 3 else MNIST]
        neighbours = [replace(leader, **({"rescale": None} | each.given)) for each in colours]
        if image.channels == 3:
            neighbours += [replace(each, bgr=swapped) for each in [leader, *(neighbours if is_lost else [])]]
        return neighbours + [replace(leader, resize=each.resize, crop=each.crop) for each in self._hooks.framings]

    def _applied(self, flags: InputOptions) -> Preprocessing:
        changes: dict[str, object] = {} if flags.bgr is None else {"bgr": flags.bgr}
        if flags.sets_colours:
            changes["mean"], changes["std"] = flags.colours()
        if flags.resize:
            changes |= {"resize": flags.resize, "crop": flags.crop or 1}
        return self._graph.preprocessing.model_copy(update=changes)

    def scores(self, flags: InputOptions, size: int) -> ImageScores:
        """The stacked scores of the readable images among the first `size`."""
        known = self._scores.setdefault(applied := self._applied(flags), [])
        known += in_order(partial(self._score, applied), self._rows[len(known) : size], usable_cores())
        found = [score for score in known[:size] if score]
        return ImageScores(*(np.array([score[part] for score in found]) for part in range(len(ImageScores._fields))))

    def _score(self, preprocessing: Preprocessing, row: int) -> ImageScores | None:
        if not (pair := self._read(row, preprocessing.framing)):
            return None
        inputs = {IMAGES: pair[0][None]} | self._graph.image.constants(preprocessing)
        return self._hooks.score(self._session.run([LOGITS], inputs)[0][0], pair[1])


def _z_scores(gains: Array) -> Array:
    """The sum of each column of [images, 2], in standard errors. For right and wrong, that is McNemar's test."""
    return np.asarray(gains.sum(0) / (np.sqrt(np.sum(gains**2, axis=0)) + 1e-9))
