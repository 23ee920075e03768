"""Finds a detector's form, its numbering of classes and its preprocessing, by what fits the labels.

A few images choose among all the forms and kinds of colour. More then settle the close calls, in which the habit of the
form's own library stands unless something else is clearly better.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper

from sightcheck.export.detection.box_metrics import taken_for
from sightcheck.export.detection.forms import IMAGENET, LEVELS_BGR, UNIT, Form
from sightcheck.export.detection.graph import OpenGraph
from sightcheck.export.detection.head import add_head
from sightcheck.export.detection.labels import BoxSet
from sightcheck.export.detection.numbering import Numbering
from sightcheck.export.graphs.builder import Builder
from sightcheck.export.graphs.layers import prune
from sightcheck.export.options import InputOptions, Progress
from sightcheck.export.preprocessing.search import CAFFE
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.boxes import SCORE, Suppression, empty_detections, find_boxes
from sightcheck.runtime.backends.base import IMAGES, LOGITS
from sightcheck.runtime.backends.onnx_session import open_session
from sightcheck.runtime.bundle.manifest import Preprocessing
from sightcheck.runtime.common.box_matching import CLASS, IGNORED, match_boxes
from sightcheck.runtime.common.threads import in_order, usable_cores
from sightcheck.runtime.frames.image_files import decode
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.tasks.detection.box_finder import boxes_in_frame

SIGNED = InputOptions(mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5), bgr=False)
COLOURS = UNIT, LEVELS_BGR, IMAGENET, SIGNED, CAFFE
FIRST_IMAGES, MOST_IMAGES = 10, 60
IMAGES_A_CLASS, MOST_ANSWERED = 10, 300
"""For the check of the classes' order."""
FAINTEST, MOST_BOXES = 0.05, 100
CLOSE_CALL, MOST_CLOSE_CALLS = 0.1, 8
LEAST_GAIN, CLEAR = 0.05, 3.0
"""Of F1, and in standard errors over the images."""
STAGE = "Finding the form and the preprocessing"


class Interpretation(NamedTuple):
    """One way to read a model's outputs."""

    form: Form
    numbering: Numbering


class Showing(NamedTuple):
    """How a reading fared on some images, at the threshold that suits it best. The arrays are [images]."""

    right: Array
    reported: Array
    objects: Array

    @property
    def f1(self) -> float:
        return float(2 * self.right.sum() / max(self.reported.sum() + self.objects.sum(), 1))

    def clearly_beats(self, other: "Showing") -> bool:
        gains = 2 * (self.right - other.right) - other.f1 * (self.reported - other.reported)
        return self.f1 >= other.f1 + LEAST_GAIN and gains.sum() >= CLEAR * np.sqrt(np.sum(gains**2))


class Choice(NamedTuple):
    reading: Interpretation
    preprocessing: Preprocessing
    f1: float


Framed = tuple[Image, tuple[int, ...]]
"""A picture as the model's input, and its own shape."""


class BoxReader:
    """Runs the model once for a picture, and reads its outputs in several ways."""

    def __init__(self, graph: OpenGraph) -> None:
        self._graph, self._session = graph, _with_open_constants(graph)
        self._heads = cache(partial(_head_session, graph))

    def preprocessing(self, stated: InputOptions, settings: InputOptions) -> Preprocessing:
        """The `settings`, apart from what is `stated`."""
        changes: dict[str, Any] = {} if stated.resize else {"resize": settings.resize}
        if not (self._graph.image.takes_bytes or stated.sets_colours):
            changes["mean"], changes["std"] = settings.colours()
        if stated.bgr is None and self._graph.image.channels == 3:
            changes["bgr"] = settings.bgr
        return self._graph.preprocessing.model_copy(update=changes)

    @staticmethod
    def framed(picture: Image, preprocessing: Preprocessing) -> Framed:
        preprocessing.framing.fit_into(image := np.empty(preprocessing.shape, np.uint8), picture)
        return image, picture.shape

    def boxes(
        self,
        picture: Framed,
        preprocessing: Preprocessing,
        readings: list[Interpretation],
        scored: list[Array],
        faintest: float = FAINTEST,
    ) -> Iterator[Array]:
        """For each reading, in the picture's own pixels. `scored` says of each of its classes whether it counts."""
        names, inputs = list(self._graph.model.outputs), self._graph.image.constants(preprocessing)
        outputs = dict(zip(names, self._session.run(names, inputs | {IMAGES: picture[0][None]}), strict=True))
        for reading, is_scored in zip(readings, scored, strict=True):
            found = empty_detections(heads := self._heads(reading).run([LOGITS], outputs)[0], MOST_BOXES)
            find_boxes(heads, Suppression(is_scored, faintest, reading.form.overlap), found)
            yield boxes_in_frame(found, 0, preprocessing.framing, picture[1], preprocessing.shape)


class FormSearch:
    def __init__(self, graph: OpenGraph, readings: list[Interpretation], sets: dict[tuple[str, ...], BoxSet]) -> None:
        """`sets` has the same labelled images for each list of class names."""
        self._graph, self._readings, self._sets = graph, readings, sets
        self._any_set = sets[readings[0].numbering.names]
        self._rows, self._reader, self._picture = _telling_rows(self._any_set), BoxReader(graph), cache(self._read)

    def choose(self, stated: InputOptions, progress: Progress) -> Choice:
        """What the flags or the model's files have `stated` is kept."""
        progress(STAGE, 0, 2)
        all_colours = COLOURS[:1] if self._graph.image.takes_bytes or stated.sets_colours else COLOURS
        firsts = {
            (colours, reading): showing.f1
            for colours in all_colours
            for reading, showing in self._try(
                stated, replace(colours, resize="letterbox"), self._readings, FIRST_IMAGES
            )
        }
        colours, _ = max(firsts, key=firsts.__getitem__)
        ranked = sorted(self._readings, key=lambda reading: -firsts[colours, reading])[:MOST_CLOSE_CALLS]
        close = [reading for reading in ranked if firsts[colours, reading] >= firsts[colours, ranked[0]] - CLOSE_CALL]
        progress(STAGE, 1, 2)

        settings = replace(colours, resize=close[0].form.usual_input.resize)
        count = MOST_IMAGES if len(close) > 1 else FIRST_IMAGES
        reading, showing = max(self._try(stated, settings, close, count), key=lambda pair: pair[1].f1)
        settings = reading.form.usual_input
        if not (stated.sets_colours and stated.size):  # a library that says this much follows its own habits
            judge = cache(lambda each: self._try_one(stated, each, reading))
            for rivals in _rivals(colours, reading.form):
                best = max(rivals(settings), key=lambda each: judge(each).f1)
                settings = best if judge(best).clearly_beats(judge(settings)) else settings
            showing = judge(settings)
        progress(STAGE, 2, 2)
        return Choice(reading, self._reader.preprocessing(stated, settings), showing.f1)

    def answers(self, choice: Choice) -> Array:
        """[2, objects]: of those that a box of any class lies on, the labelled class and that of the best such box."""
        dataset = self._sets[choice.reading.numbering.names]
        if len(dataset.scored) == 1:  # no other class's boxes are read
            return np.zeros((2, 0), int)

        def pair(row: int) -> list[tuple[float, float]]:
            if not (picture := self._read(row, choice.preprocessing.resize)):
                return []
            (boxes,) = self._reader.boxes(picture, choice.preprocessing, [choice.reading], [dataset.is_scored])
            return taken_for(boxes, dataset.labels[row])

        count = min(max(MOST_IMAGES, IMAGES_A_CLASS * len(dataset.scored)), MOST_ANSWERED)
        pairs = chain(*in_order(pair, self._rows[:count], usable_cores()))
        return np.array(list(pairs), int).reshape(-1, 2).T

    def _try_one(self, stated: InputOptions, settings: InputOptions, reading: Interpretation) -> Showing:
        return next(self._try(stated, settings, [reading], MOST_IMAGES))[1]

    def _try(
        self, stated: InputOptions, settings: InputOptions, readings: list[Interpretation], count: int
    ) -> Iterator[tuple[Interpretation, Showing]]:
        mark = partial(self._mark, self._reader.preprocessing(stated, settings), readings)
        by_image = [marks for marks in in_order(mark, self._rows[:count], usable_cores()) if marks]
        for index, reading in enumerate(readings):
            yield reading, _at_best_threshold([marks[index] for marks in by_image])

    def _read(self, row: int, resize: str) -> Framed | None:
        picture, own = decode(self._any_set.paths[row]), self._graph.preprocessing.model_copy(update={"resize": resize})
        return None if picture is None else self._reader.framed(picture, own)

    def _mark(
        self, preprocessing: Preprocessing, readings: list[Interpretation], row: int
    ) -> list[tuple[Array, Array, int]]:
        """For each reading: the boxes' scores, whether each is right, and the number of objects."""
        if not (picture := self._picture(row, preprocessing.resize)):
            return []
        sets, marked = [self._sets[reading.numbering.names] for reading in readings], []
        scored = [dataset.is_scored for dataset in sets]
        for dataset, boxes in zip(sets, self._reader.boxes(picture, preprocessing, readings, scored), strict=True):
            right, counted, _ = match_boxes(boxes, labels := dataset.labels[row])
            marked.append((boxes[counted, SCORE], right[counted], int(np.sum(labels[:, IGNORED] == 0))))
        return marked


def _rivals(best_at_first: InputOptions, form: Form) -> Iterator[Any]:
    """Each takes the settings so far, and gives some that differ from them in one respect."""
    yield lambda own: [replace(best_at_first, resize=own.resize)]
    yield lambda own: [replace(own, bgr=not own.bgr)]
    if form.coding != "cells":
        yield lambda own: [replace(own, resize="letterbox" if own.resize == "stretch" else "stretch")]


def _telling_rows(dataset: BoxSet) -> list[int]:
    """Rows with objects, class by class in turn, so that the first few show how the classes are numbered."""
    by_class: dict[float, list[int]] = {}
    for row in np.random.default_rng(0).permutation(len(dataset.paths)).tolist():
        labels = dataset.labels[row]
        for index in set(labels[labels[:, IGNORED] == 0, CLASS].tolist()):
            by_class.setdefault(index, []).append(row)
    turns = zip_longest(*sorted(by_class.values(), key=len, reverse=True))
    return [row for row in dict.fromkeys(chain(*turns)) if row is not None]


def _at_best_threshold(marked: Sequence[tuple[Array, Array, int]]) -> Showing:
    scores, marks = (np.concatenate([[], *(image[part] for image in marked)]) for part in (0, 1))
    objects, order = np.array([image[2] for image in marked]), np.argsort(-scores, kind="stable")
    f1 = np.cumsum(marks[order]) / (np.arange(1, len(order) + 1) + objects.sum())
    kept = order[: f1.argmax() + 1] if len(order) else order
    images = np.repeat(np.arange(len(marked)), [len(image[0]) for image in marked])[kept]
    return Showing(np.bincount(images, marks[kept], len(marked)), np.bincount(images, None, len(marked)), objects)


def _with_open_constants(graph: OpenGraph) -> Any:
    """A session that gives the model's own outputs for one image, and takes the preprocessing's constants."""
    model = onnx.ModelProto()
    model.CopyFrom(graph.model.proto)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in graph.model.outputs)
    prune(model.graph)
    graph.image.open_constants(model.graph, graph.preprocessing)
    return open_session(model.SerializeToString())


def _head_session(graph: OpenGraph, reading: Interpretation) -> Any:
    """A session that takes the model's own outputs, and gives the head."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for name, array in graph.model.outputs.items()
    ]
    body = helper.make_graph([], "head", inputs, [helper.make_tensor_value_info(LOGITS, TensorProto.FLOAT, None)])
    add_head(Builder(body), *reading, graph.preprocessing.shape[:2])
    return open_session(
        helper.make_model(body, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    )
