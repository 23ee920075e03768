"""Closes a detector's graph, once labelled images have shown how to read it."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from sightcheck.export.class_order import describe_wrong_order
from sightcheck.export.dataset import Sources
from sightcheck.export.detection.forms import NO_SUPPRESSION, Form
from sightcheck.export.detection.graph import OpenGraph, wrap_detector
from sightcheck.export.detection.labels import BoxSet, read_box_set
from sightcheck.export.detection.numbering import COCO, possible_numberings
from sightcheck.export.detection.options import DetectorOptions
from sightcheck.export.detection.search import FormSearch, Interpretation
from sightcheck.export.fitting.checks import MIN_IMAGES
from sightcheck.export.graphs.graph import Graph, UserModel
from sightcheck.export.options import FitOptions, ModelConfig, Progress
from sightcheck.kernels.boxes import Suppression
from sightcheck.runtime.common.box_matching import IGNORED
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.tasks.detection.box_finder import BoxFinder

log = logging.getLogger(__name__)

MIN_OBJECTS = 20
LEAST_F1 = 0.2
"""Boxes that are read in a wrong way stay well under this."""
FAINTEST, FAINTEST_SHARE = 0.03, 0.3
"""Boxes under the threshold tell of objects that were missed. They are kept down to this score, or this share of it."""


@dataclass(frozen=True, kw_only=True)
class DetectorGraph(Graph):
    form: Form
    dataset: BoxSet
    """The labelled images, numbered as the model's classes."""


def settle_detector(
    wrapped: Graph, data: Sources, names: list[str], config: ModelConfig, all_options: FitOptions, progress: Progress
) -> tuple[Graph, list[str]]:
    graph, options = cast(OpenGraph, wrapped), DetectorOptions.within(all_options)
    threshold = options.least_score()
    dataset = BoxSet.joined([read_box_set(source) for source in data])
    objects = sum(int(np.sum(labels[:, IGNORED] == 0)) for labels in dataset.labels)
    if len(dataset.paths) < MIN_IMAGES or objects < MIN_OBJECTS:
        raise SightcheckError(
            f"{data} has {len(dataset.paths)} readable images with {objects} labelled objects: give at least "
            f"{MIN_IMAGES} images and {MIN_OBJECTS} objects, and a few hundred if you can."
        )
    stated = config.settings
    if config.side_limits:
        graph = in_usual_proportions(graph, dataset.sizes.values(), config)
    sets = {tuple(names): dataset.numbered_as(names)} if names else _guess_names(dataset)
    readings = [
        Interpretation(form, numbering)
        for each in sets
        for form in graph.forms
        for numbering in possible_numberings(form, each)
    ]
    if not readings:
        raise SightcheckError(_describe_mismatch(graph, names, dataset))
    search = FormSearch(graph, readings, sets)
    (form, numbering), preprocessing, f1 = choice = search.choose(stated, progress)
    labels, answers = search.answers(choice)
    if wrong := describe_wrong_order(labels, answers, list(numbering.names), "objects"):
        raise SightcheckError(wrong)
    if f1 < LEAST_F1:
        given = f" with {replace(stated, size=None).as_flags()}" if stated.sets_colours or stated.resize else ""
        raise SightcheckError(
            f"{graph.model.path} gives {graph.model.describe_outputs()}. Read in any known form{given}, its boxes do "
            f"not fit the labels of {data} (the best F1 is {f1:.1%}): check the labels, the order of --classes, and "
            "any --mean and --std."
        )
    log.info("Found by the labels: %s, with classes %s", form.describe(), numbering.describe())
    if form.overlap == NO_SUPPRESSION and options.overlap is not None:
        log.info("The model suppresses its own boxes, so --overlap is not used.")
    overlap = form.overlap if form.overlap == NO_SUPPRESSION or options.overlap is None else float(options.overlap)
    dataset, faintest = sets[numbering.names], min(FAINTEST, FAINTEST_SHARE * threshold)
    finder = BoxFinder(Suppression(dataset.is_scored, faintest, overlap))
    closed = replace(graph.closed(form, numbering, preprocessing), post_processor=finder)
    return DetectorGraph(**vars(closed), form=form, dataset=dataset), list(numbering.names)


def in_usual_proportions(graph: OpenGraph, sizes: Iterable[Sequence[int]], config: ModelConfig) -> OpenGraph:
    """At the size that the model's library would give a picture of the images' median proportions."""
    short, longest = config.side_limits or (0, 0)
    sides = sorted(sizes, key=lambda size: size[0] / size[1])
    usual = np.array(sides[len(sides) // 2][::-1])
    height, width = (usual * min(short / usual.min(), longest / usual.max()) + 1e-6).astype(int).tolist()
    (model := UserModel(graph.model.path, graph.model.chosen)).add_input(replace(config.settings, size=(height, width)))
    preprocessing = graph.preprocessing.model_copy(update={"height": height, "width": width})
    return replace(cast(OpenGraph, wrap_detector(model)), preprocessing=preprocessing)


def _guess_names(dataset: BoxSet) -> dict[tuple[str, ...], BoxSet]:
    """A model without names may have the labels' classes, in their order or sorted. Or it may have COCO's."""
    sets = {}
    for names in dataset.classes, sorted(dataset.classes), list(COCO):
        try:
            sets[tuple(names)] = dataset.numbered_as(names)
        except SightcheckError:
            continue
    return sets


def _describe_mismatch(graph: OpenGraph, names: list[str], dataset: BoxSet) -> str:
    counts = " or ".join(map(str, sorted({form.score_count for form in graph.forms if form.score_count})[:2]))
    listed = f"the class list has {len(names)}" if names else f"{dataset.source} lists {len(dataset.classes)}"
    return (
        f"{graph.model.path} gives {graph.model.describe_outputs()}, which is scores for {counts} classes, but "
        f"{listed}: give --classes all the model's classes, one name a line, in output order."
    )
