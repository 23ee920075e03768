"""Follows each of a model's outputs back to its scores. An output may be a label that was decided from those."""

import logging
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sightcheck.export.graphs.layers import Layers
from sightcheck.export.graphs.outputs import REPACKAGINGS, behind
from sightcheck.export.options import HeadOptions
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES

log = logging.getLogger(__name__)

LOOKUPS = {"ArrayFeatureExtractor": 1, "Gather": 1, "LabelEncoder": 0, "CategoryMapper": 0, "Where": 0, "Not": 0}
"""These turn a decision into a label, each with the input that holds the decision."""
COMPARISONS = {"Greater": (1, False), "GreaterOrEqual": (1, True), "Less": (-1, False), "LessOrEqual": (-1, True)}


class ThresholdTest(NamedTuple):
    limit: str
    """The tensor that holds the threshold."""
    side: int
    """1 if the answer is yes above it, and -1 if below."""
    inclusive: bool


class Head(NamedTuple):
    scores: str
    layers: frozenset[str]
    """Those with weights that lead to it."""
    is_label: bool = False
    comparison: ThresholdTest | None = None
    names: list[str] | None = None
    """The classes, where the graph turns numbers into them."""


class Heads:
    """A model's heads, by output, and the user's choice among them. `arrays` holds their scores for one image."""

    def __init__(self, heads: dict[str, Head], arrays: dict[str, Array], chosen: HeadOptions) -> None:
        self._all, self._arrays, self._chosen = heads, arrays, chosen
        self._named = named = [heads[name] for name in chosen.output] or list(heads.values())
        self.kept = {  # a label stays with the scores that it comes from
            name: head
            for name, head in heads.items()
            if head in named or (head.is_label and any(self._are_alike(head, other) for other in named))
        }

    def _are_alike(self, one: Head, other: Head) -> bool:
        return one.layers == other.layers and np.size(self._arrays[one.scores]) == np.size(self._arrays[other.scores])

    def _of(self, scores: str) -> Head:
        return next(head for head in self.kept.values() if head.scores == scores)

    def comparison(self, scores: str) -> ThresholdTest | None:
        """Of several, such as one to warn and one to reject, that of the chosen output."""
        heads = *self._named, *self.kept.values()
        return next((head.comparison for head in heads if head.scores == scores and head.comparison), None)

    def suits_threshold(self, scores: str) -> bool:
        """Of two forms of one score, the model's threshold fits the one that it compares, and the user's an output."""
        return bool(self.comparison(scores)) if self._chosen.threshold is None else scores in self.kept

    def labels(self, scores: str) -> list[str]:
        """The outputs that give the model's own answer, from the same layers as these scores."""
        own, found = self._of(scores), []
        for name, head in self._all.items():
            array = self._arrays[head.scores]
            is_one = isinstance(array, np.ndarray) and array.size == 1
            is_decision = is_one and (head.is_label or array.dtype.kind != "f")
            if (head.is_label and self._are_alike(head, own)) or (is_decision and head.layers == own.layers):
                found.append(name)
        return found

    def class_names(self, scores: str) -> list[str] | None:
        own = self._of(scores)
        return next((head.names for head in self._all.values() if head.names and self._are_alike(head, own)), None)

    def warn_of_dropped(self, pruned: onnx.GraphProto) -> None:
        made = {name for node in pruned.node for name in node.output}
        if dropped := [name for name, head in self.kept.items() if not head.layers <= made]:
            used = ", ".join(name for name in self.kept if name not in dropped)
            log.warning("Watching the output %s, and not %s. Choose with --output NAME.", used, " or ".join(dropped))


def read_heads(graph: onnx.GraphProto) -> dict[str, Head]:
    """By output."""
    heads = {output.name: _read_head(graph, output.name) for output in graph.output}
    makers = [behind(graph, name, REPACKAGINGS) for name in heads]
    if makers and all(maker.op_type == "TopK" and maker == makers[0] for maker in makers):  # the best few classes
        return {name: head._replace(scores=makers[0].input[0]) for name, head in heads.items()}
    return heads


def _read_head(graph: onnx.GraphProto, output: str) -> Head:
    layers, maker = Layers(graph, IMAGES, output), behind(graph, output, REPACKAGINGS)
    head = Head(output, frozenset(layer.output[0] for layer in layers.weighted))
    if maker.op_type in ("QuantizeLinear", "ZipMap"):
        return head._replace(scores=maker.input[0], names=_names(graph, maker))
    names, is_negated = None, False
    while maker.op_type in LOOKUPS and layers.from_pixels(maker) == [LOOKUPS[maker.op_type]]:
        names, is_negated = names or _names(graph, maker), is_negated ^ (maker.op_type == "Not")
        maker = behind(graph, maker.input[LOOKUPS[maker.op_type]], REPACKAGINGS)
    if maker.op_type == "ArgMax":  # which also shows that sigmoids before it stand for one label
        sigmoid = behind(graph, maker.input[0], REPACKAGINGS)
        scores = (sigmoid if sigmoid.op_type == "Sigmoid" else maker).input[0]
        return head._replace(scores=scores, is_label=True, names=names)
    if maker.op_type in COMPARISONS and len(places := layers.from_pixels(maker)) == 1:
        (side, inclusive), place = COMPARISONS[maker.op_type], places[0]
        side *= -1 if place ^ is_negated else 1
        comparison = ThresholdTest(maker.input[1 - place], side, inclusive ^ is_negated)
        return head._replace(scores=maker.input[place], is_label=True, comparison=comparison, names=names)
    return head


def _names(graph: onnx.GraphProto, node: onnx.NodeProto) -> list[str] | None:
    """The labels that a node gives for the numbers from 0. None if they are just those numbers."""
    given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    labels = given.get("classlabels_strings") or given.get("classlabels_int64s") or []
    for numbers, texts in ("keys_int64s", "values_strings"), ("cats_int64s", "cats_strings"):
        if numbers in given and texts in given:
            labels = [text for _, text in sorted(zip(given[numbers], given[texts], strict=False))]
    if LOOKUPS.get(node.op_type) == 1:
        tables = [tensor for tensor in graph.initializer if tensor.name == node.input[0]]
        tables += [
            each.attribute[0].t for each in graph.node if each.op_type == "Constant" and node.input[0] in each.output
        ]
        labels = [
            label for table in tables if table.data_type for label in numpy_helper.to_array(table).ravel().tolist()
        ]
    names = [label.decode(errors="replace") if isinstance(label, bytes) else str(label) for label in labels]
    return None if names == list(map(str, range(len(names)))) else names
