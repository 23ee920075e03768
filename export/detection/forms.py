"""The forms in which detectors give their boxes, and which of them a model's outputs could have.

Shapes and ranges rule most forms out. Only labelled images tell the rest apart.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import permutations, product
from typing import Literal, NamedTuple

import numpy as np

from sightcheck.export.options import IMAGENET_MEAN, IMAGENET_STD, InputOptions
from sightcheck.kernels.arrays import Array

Coding = Literal["centre", "corners", "corners, y first", "cells"]
"""Centre and size; left, top, right, bottom; top, left, bottom, right; or offsets from a grid, as in YOLOX."""
Size = tuple[int, int]

STRIDES = (8, 16, 32), (8, 16, 32, 64)
MAX_CLASSES, MAX_QUERIES = 4096, 1000
NO_SUPPRESSION = 1.0
LIST_COLUMNS = (6, 0, 4, 5), (6, 0, 5, 4), (7, 1, 6, 5), (7, 1, 5, 6), (6, 2, 1, 0)
"""A list's width, and where it has the box, the score and the class: in Ultralytics, YOLOv7, YOLO-NAS and Paddle."""
ROUNDING = 0.01
"""How far a quantised score may lie outside 0 to 1."""

UNIT = InputOptions(mean=(0, 0, 0), std=(1, 1, 1), bgr=False)
LEVELS_BGR = InputOptions(rescale=1, mean=(0, 0, 0), std=(1, 1, 1), bgr=True)
IMAGENET = InputOptions(mean=IMAGENET_MEAN, std=IMAGENET_STD, bgr=False)


class Field(NamedTuple):
    """Some of the numbers that an output has for each candidate."""

    output: str
    width: int
    """How many the output has for each."""
    is_by_candidate: bool
    """The output is [candidates, width], and not the reverse."""
    first: int = 0


@dataclass(frozen=True)
class Form:
    boxes: Field
    scores: Field
    coding: Coding = "centre"
    is_normalised: bool = False
    """Its boxes run from 0 to 1, and not in the input's pixels."""
    score_count: int = 0
    """Of each candidate. 0 for a list of finished boxes, each with one score and the id of its class."""
    activation: Literal["Sigmoid", "Softmax"] | None = None
    commonest: int | None = None
    """The score that is the highest of most candidates, before the activation. A background's is."""
    objectness: Field | None = None
    ids: Field | None = None
    count: str | None = None
    """The output that says how much of a list is in use."""
    candidates: int | None = None
    """None where their number may change with the picture."""
    has_queries: bool = False
    """Its candidates are a transformer's, which do not repeat each other."""
    has_more: bool = False
    """The model also gives masks or keypoints."""

    @property
    def overlap(self) -> float:
        """That of the form's own library."""
        return NO_SUPPRESSION if self.ids or self.has_queries else 0.45 if self.objectness else 0.7

    @property
    def usual_input(self) -> InputOptions:
        """How the form's own library prepares a picture."""
        if self.coding == "cells":
            return replace(LEVELS_BGR, resize="letterbox-corner")
        is_yolo = self.boxes.output == self.scores.output and not self.has_queries
        return replace(IMAGENET if self.activation == "Softmax" else UNIT, resize="letterbox" if is_yolo else "stretch")

    def describe(self) -> str:
        if self.ids:
            kind = "a list of finished boxes"
        elif self.has_queries:
            kind = f"{self.candidates} queries, as from {'DETR' if self.activation == 'Softmax' else 'RT-DETR'}"
        elif self.coding == "cells":
            return f"{self.candidates:,} cells that are not decoded, as from YOLOX"
        elif self.objectness:
            kind = f"{self.candidates:,} candidates with objectness, as from YOLOv5"
        else:
            kind = f"{self.candidates:,} candidates with a score for each class, as from YOLOv8 and YOLO11"
        return f"{kind} ({self.coding}, {'from 0 to 1' if self.is_normalised else 'in pixels'})"


def grid_of(candidates: int | None, size: Size) -> Array | None:
    """[3, candidates]: the column, row and stride of each, if there is one for each cell of YOLOX's grids."""
    for strides in STRIDES:
        shapes = [(-(-size[0] // stride), -(-size[1] // stride)) for stride in strides]
        if sum(rows * columns for rows, columns in shapes) == candidates:
            levels = (np.insert(np.indices(shape)[::-1], 2, at, 0) for shape, at in zip(shapes, strides, strict=True))
            return np.hstack([level.reshape(3, -1) for level in levels]).astype(np.float32)
    return None


def possible_forms(outputs: Mapping[str, Array], size: Size, chooses_boxes: bool, attends: bool) -> list[Form]:
    """The likeliest first. `outputs` are for any one picture. A graph that `attends` has a transformer's layers."""
    if outputs.keys() >= {"logits", "pred_boxes"}:  # Transformers' names, beside which it gives inner layers
        outputs = {name: array for name, array in outputs.items() if name in ("logits", "pred_boxes", "pred_masks")}
    tables = [*_tables(outputs, size)]
    forms = [*_lists_in_one(tables), *_lists_apart(outputs), *_heads_in_one(tables), *_heads_apart(tables)]
    has_maps = any(array.ndim > 3 and min(array.shape[-2:]) > 4 for array in outputs.values())
    found: list[Form] = []
    for form in forms:
        form = replace(form, has_more=form.has_more or has_maps, candidates=None if chooses_boxes else form.candidates)
        if form.candidates or form.ids:
            found += _codings(form, size, attends)
    return found


def _codings(form: Form, size: Size, attends: bool) -> Iterator[Form]:
    codings: list[Coding] = ["corners", "corners, y first", "centre"] if form.ids else ["centre", "corners"]
    for coding, is_normalised in product(codings, (False, True)):
        has_queries = attends and is_normalised and (form.candidates or 0) <= MAX_QUERIES
        yield replace(form, coding=coding, is_normalised=is_normalised, has_queries=has_queries)
    if not form.ids and grid_of(form.candidates, size) is not None:
        yield replace(form, coding="cells")


Table = tuple[Field, Array]
"""A whole output, as [candidates, width]."""


def _tables(outputs: Mapping[str, Array], size: Size) -> Iterator[Table]:
    for name, array in outputs.items():
        if array.ndim == 4 and array.shape[2] == 1:  # as some YOLOv4 converters leave it
            array = array[:, :, 0]
        table = array[0] if array.ndim == 3 and len(array) == 1 else array
        if table.ndim == 2 and table.shape != size and array.dtype.kind == "f":
            ways = [(Field(name, table.shape[1], True), table), (Field(name, len(table), False), table.T)]
            yield from sorted(ways, key=lambda way: way[0].width)


def _are_scores(values: Array) -> bool:
    return bool(((values >= -ROUNDING) & (values <= 1 + ROUNDING)).all())


def _are_ids(values: Array) -> bool:
    return bool(((values >= -1) & (values == values.round())).all())


def _lists_in_one(tables: list[Table]) -> Iterator[Form]:
    for field, table in tables:
        for width, box, score, class_id in LIST_COLUMNS:
            has_more = field.width > width and box == 0
            if field.is_by_candidate and (field.width == width or has_more):
                boxes, scores, ids = (field._replace(first=first) for first in (box, score, class_id))
                if _are_scores(table[:, score]) and _are_ids(table[:, class_id]):
                    yield Form(boxes, scores, ids=ids, candidates=len(table) or None, has_more=has_more)


def _lists_apart(outputs: Mapping[str, Array]) -> Iterator[Form]:
    """TensorFlow's and torchvision's form. Converters lose the outputs' names and order.

    MMDetection's keeps each score after its box.
    """
    for boxes, table in outputs.items():
        if table.ndim in (2, 3) and (width := table.shape[-1]) in (4, 5):
            rows = [name for name, row in outputs.items() if row.squeeze().shape == table[..., 0].squeeze().shape]
            columns = {
                Field(name, 1, True): outputs[name] for name in rows if outputs[name].size == table.size // width
            }
            count = next((name for name, each in outputs.items() if each.size == 1 and name not in rows), None)
            own_scores = {Field(boxes, width, True, 4): table[..., 4]} if width == 5 else columns
            for (scores, values), (ids, numbers) in product(own_scores.items(), columns.items()):
                if scores != ids and values.dtype.kind == "f" and _are_scores(values) and _are_ids(numbers):
                    yield Form(Field(boxes, width, True), scores, ids=ids, count=count)


def _heads_in_one(tables: list[Table]) -> Iterator[Form]:
    """A box, then scores. The first number after them that is no score belongs to a mask or a keypoint."""
    for field, table in tables:
        if 4 < field.width <= 5 + MAX_CLASSES and len(table) > 1:
            scores = next((index for index, row in enumerate(table.T[4:]) if not _are_scores(row)), field.width - 4)
            form = Form(field, field._replace(first=4), candidates=len(table), has_more=4 + scores < field.width)
            if scores:
                yield replace(form, score_count=scores)
            if scores > 1:
                yield replace(form, objectness=form.scores, scores=field._replace(first=5), score_count=scores - 1)


def _heads_apart(tables: list[Table]) -> Iterator[Form]:
    for (boxes, corners), (scores, table) in permutations(tables, 2):
        if boxes.width == 4 and boxes.output != scores.output and len(corners) == len(table) > 1:
            form = Form(boxes, scores, score_count=scores.width, candidates=len(table))
            if _are_scores(table):
                yield form
            elif scores.is_by_candidate:
                form = replace(form, commonest=int(np.bincount(table.argmax(1)).argmax()))
                yield from (replace(form, activation=activation) for activation in ("Softmax", "Sigmoid"))
