"""Adds the nodes that turn any form of output into the one head that a device reads."""

import numpy as np
from onnx import TensorProto

from sightcheck.export.detection.forms import Coding, Field, Form, Size, grid_of
from sightcheck.export.detection.numbering import Numbering
from sightcheck.export.graphs.builder import Builder
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.boxes import FIRST_SCORE
from sightcheck.runtime.backends.base import LOGITS

LIST_LENGTH = 1000
"""A list whose length changes is cut or padded to this."""
FROM_CORNERS = np.array([[0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [-1, 0, 1, 0], [0, -1, 0, 1]])
TO_CENTRE: dict[Coding, Array] = {
    "centre": np.eye(4),
    "corners": FROM_CORNERS,
    "corners, y first": FROM_CORNERS[:, [1, 0, 3, 2]],
}
ONE = np.array(1, np.float32)


def add_head(builder: Builder, form: Form, numbering: Numbering, size: Size) -> tuple[int, int]:
    """Makes the graph's logits, and gives one frame's shape of them."""
    head, ids = _HeadBuilder(builder, form), np.array(numbering.ids)
    is_ready = form.coding == "centre" and not (form.is_normalised or form.ids or form.objectness)
    if is_ready and form.scores == form.boxes._replace(first=FIRST_SCORE):
        builder.add("Identity", head.rows(form.boxes, np.arange(FIRST_SCORE + len(ids))), output=LOGITS)
    else:
        builder.add("Concat", head.boxes(size), head.scores(ids), output=LOGITS, axis=1)
    return FIRST_SCORE + len(ids), head.candidates


class _HeadBuilder:
    """Its tensors are float32 [frames, rows, candidates]."""

    def __init__(self, builder: Builder, form: Form) -> None:
        self._add, self._form, self.candidates = builder.add, form, form.candidates or LIST_LENGTH
        self._outputs: dict[str, str] = {}

    def rows(self, field: Field, rows: Array) -> str:
        """`rows` count from the field's first."""
        if field.output not in self._outputs:
            self._outputs[field.output] = self._whole(field)
        whole = self._outputs[field.output]
        is_all = np.array_equal(field.first + rows, np.arange(field.width))
        return whole if is_all else self._add("Gather", whole, field.first + rows.astype(np.int64), axis=1)

    def _whole(self, field: Field) -> str:
        add, shape = self._add, [self.candidates, field.width][:: 1 if field.is_by_candidate else -1]
        tensor = add("Cast", field.output, to=TensorProto.FLOAT)
        if not self._form.candidates:  # such a graph takes one frame at a time
            length = self.candidates * field.width
            tensor = add("Concat", add("Reshape", tensor, np.array([-1])), np.zeros(length, np.float32), axis=0)
            tensor = add("Gather", tensor, np.arange(length, dtype=np.int64))
        tensor = add("Reshape", tensor, np.array([-1, *shape]))
        if self._form.activation and field == self._form.scores:
            tensor = add("Softmax", tensor, axis=2) if self._form.activation == "Softmax" else add("Sigmoid", tensor)
        return add("Transpose", tensor, perm=[0, 2, 1]) if field.is_by_candidate else tensor

    def boxes(self, size: Size) -> str:
        add, form = self._add, self._form
        if form.coding == "cells" and (grid := grid_of(form.candidates, size)) is not None:
            offsets, extents = (self.rows(form.boxes, np.array(rows)) for rows in ([0, 1], [2, 3]))
            return add("Mul", add("Concat", add("Add", offsets, grid[:2]), add("Exp", extents), axis=1), grid[2])
        scale = np.tile(size[::-1], 2)[:, None] if form.is_normalised else 1
        weights = (scale * TO_CENTRE[form.coding]).astype(np.float32)
        # No MatMul, which bf16 would round to several pixels. Each row of the weights has at most two that count.
        places = np.argsort(-abs(weights), axis=1, kind="stable")[:, :2].T
        terms = (add("Mul", self.rows(form.boxes, rows), weights[range(4), rows][:, None]) for rows in places)
        return add("Add", *terms)

    def scores(self, ids: Array) -> str:
        add, form, only = self._add, self._form, np.arange(1)
        if not form.ids:
            scores = self.rows(form.scores, ids)
            return add("Mul", scores, self.rows(form.objectness, only)) if form.objectness else scores
        score = self.rows(form.scores, only)
        if form.count:
            count = add("Reshape", add("Cast", form.count, to=TensorProto.FLOAT), np.array([-1, 1, 1]))
            is_spare = add("Relu", add("Sub", np.arange(1, self.candidates + 1, dtype=np.float32), count))
            score = add("Mul", score, add("Relu", add("Sub", ONE, is_spare)))
        distance = add("Abs", add("Sub", self.rows(form.ids, only), ids[:, None].astype(np.float32)))
        return add("Mul", add("Relu", add("Sub", ONE, distance)), score)
