"""Finds a detector's form without labels. Read rightly, its boxes on a mirrored picture are the mirrored boxes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from sightcheck.export.dataset import even_rows
from sightcheck.export.detection.forms import NO_SUPPRESSION
from sightcheck.export.detection.graph import OpenGraph
from sightcheck.export.detection.numbering import COCO, possible_numberings
from sightcheck.export.detection.options import DetectorOptions
from sightcheck.export.detection.search import BoxReader, Interpretation
from sightcheck.export.detection.settle import in_usual_proportions
from sightcheck.export.exporter import Unjudged
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.options import FitOptions, InputOptions, ModelConfig
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.boxes import CLASS, SCORE, Suppression
from sightcheck.runtime.common.box_matching import match_boxes
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.tasks.detection.box_finder import BoxFinder
from sightcheck.runtime.tasks.detection.unlabelled import ReportedBoxes

PICTURES, BEST_BOXES, FAINTEST = 8, 10, 0.002
LEAST_SIDE, MOST_AREA = 0.005, 0.9
"""Shares of the picture. Boxes read at a wrong scale shrink to a corner or fill the frame, which mirrors well too."""
LEAST_AGREEMENT = 0.2


def settle_without_labels(
    wrapped: Graph, pictures: list[Image], names: list[str], config: ModelConfig, all_options: FitOptions
) -> Unjudged:
    graph, options = cast(OpenGraph, wrapped), DetectorOptions.within(all_options)
    if config.side_limits:
        graph = in_usual_proportions(graph, [picture.shape[1::-1] for picture in pictures], config)
    assumed = tuple(names or COCO)
    readings = [
        Interpretation(form, numbering)
        for form in graph.forms
        for numbering in possible_numberings(form, assumed)
        if names or not form.ids  # a list of finished boxes does not show how many classes there are
    ]
    if not readings:
        raise SightcheckError(
            f"{graph.model.path} gives {graph.model.describe_outputs()}: give --classes all the model's classes, "
            "one name a line, in output order."
        )
    reader, sample = BoxReader(graph), [pictures[row] for row in even_rows(len(pictures), PICTURES)]
    agreements = dict(_agreements(reader, readings, sample, config.settings))
    form, numbering = reading = max(readings, key=agreements.__getitem__)
    if agreements[reading] < LEAST_AGREEMENT:
        raise SightcheckError(
            f"Read in any known form, {graph.model.path} finds nothing in these pictures that it also finds in their "
            "mirror images. Give pictures with some of its objects in them, and check any --mean and --std."
        )
    overlap = form.overlap if form.overlap == NO_SUPPRESSION or options.overlap is None else float(options.overlap)
    suppression = Suppression(np.ones(len(assumed), bool), float(np.float32(options.least_score())), overlap)
    closed = graph.closed(form, numbering, reader.preprocessing(config.settings, form.usual_input))
    advice = [f"The outputs are read as {form.describe()}, with classes {numbering.describe()}."]
    advice += ["The model does not name its classes, and they are taken for COCO's."] * (not names)
    finished = replace(closed, post_processor=BoxFinder(suppression))
    return Unjudged(finished, list(assumed), lambda features: ReportedBoxes(suppression), advice)


def _agreements(
    reader: BoxReader, readings: list[Interpretation], pictures: list[Image], stated: InputOptions
) -> Iterator[tuple[Interpretation, float]]:
    """For each reading, the share of its boxes' scores that the mirror images bear out."""
    for settings in dict.fromkeys(reading.form.usual_input for reading in readings):
        own = [reading for reading in readings if reading.form.usual_input == settings]
        preprocessing, sums = reader.preprocessing(stated, settings), np.zeros((len(own), 2))
        scored = [np.ones(len(reading.numbering.names), bool) for reading in own]
        for picture in pictures:
            plain, mirrored = (
                reader.boxes(reader.framed(each, preprocessing), preprocessing, own, scored, FAINTEST)
                for each in (picture, np.ascontiguousarray(picture[:, ::-1]))
            )
            sums += [_borne_out(*pair, picture.shape) for pair in zip(plain, mirrored, strict=True)]
        yield from zip(own, (sums[:, 0] / np.maximum(sums[:, 1], FAINTEST)).tolist(), strict=True)


def _borne_out(plain: Array, mirrored: Array, shape: tuple[int, ...]) -> tuple[float, float]:
    """The summed scores of those best boxes that have a mirror image, and of all the best."""
    height, width = shape[:2]
    plain, (left, top, right, bottom) = plain[:BEST_BOXES], mirrored[:, :4].T
    shares = (plain[:, 2:4] - plain[:, :2]) / (width, height)
    is_an_object = (shares.min(1, initial=1) > LEAST_SIDE) & (shares.prod(1) < MOST_AREA)
    labels = np.column_stack([width - right, top, width - left, bottom, mirrored[:, CLASS], np.zeros(len(mirrored))])
    return float(plain[match_boxes(plain, labels)[0] & is_an_object, SCORE].sum()), float(plain[:, SCORE].sum())
