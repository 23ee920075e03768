"""What export, `evaluate` and `doctor` ask of segmenters."""

import logging
from dataclasses import replace
from typing import cast

import numpy as np

from sightcheck.export.exporter import Exporter, Unjudged
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.options import InputOptions, ModelConfig
from sightcheck.export.preprocessing.model_config import framing_of
from sightcheck.export.segmentation.dataset import name_classes
from sightcheck.export.segmentation.fitting import fit_segmenter
from sightcheck.export.segmentation.graph import wrap_segmenter
from sightcheck.export.segmentation.marker import PixelMarker
from sightcheck.export.segmentation.specimens import for_maps, mapping
from sightcheck.export.specimens import FRAMES, graph
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.maps import map_frames
from sightcheck.runtime.backends.base import LOGITS
from sightcheck.runtime.bundle.manifest import Manifest
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.messages.choices import PIXEL_CALIBRATORS
from sightcheck.runtime.tasks.segmentation.map_maker import CELLS, MapMaker
from sightcheck.runtime.tasks.segmentation.task import Segmentation
from sightcheck.runtime.tasks.segmentation.unlabelled import UncalibratedMaps

log = logging.getLogger(__name__)


def _suit_input(config: ModelConfig, flags: InputOptions) -> InputOptions:
    if framing_of(flags).resize != "stretch" or framing_of(flags).crop < 1:
        raise SightcheckError("A segmenter's mask covers the whole frame: leave out --crop and --resize.")
    if not framing_of(config.settings).keeps_all:
        log.warning("A segmenter's mask covers the whole frame, so the crop of %s is left out.", config.origin)
    return replace(config.settings, resize=None, crop=None)


def _describe(manifest: Manifest) -> dict[str, str]:
    measured, own = manifest.measured, cast(Segmentation, manifest.segmentation)
    losses = ", ".join(f"{name} {loss:.3f}" for name, loss in own.held_out_nll.items())
    return {
        "Accuracy": f"{measured.accuracy:.1%} of pixels and mIoU {own.miou:.1%}, on {measured.images:,} images",
        "Calibrator": f"{own.calibrator}. Held-out negative log-likelihood: {losses}",
    }


def _without_labels(graph: Graph, pictures: list[Image], names: list[str], *_: object) -> Unjudged:
    def tables(features: Array) -> UncalibratedMaps:
        rare_frame = float(np.quantile(np.mean(features**2, axis=1), 0.99)) + 1e-6
        return UncalibratedMaps(*cast(MapMaker, graph.post_processor), rare_frame)

    return Unjudged(graph, names, tables, [])


EXPORTER = Exporter(
    wrap=wrap_segmenter,
    output_form="a segmenter's one [images, classes, height, width]",
    suit_input=_suit_input,
    calibrators=PIXEL_CALIBRATORS,
    name_classes=lambda data, own, graph: own or name_classes(data, graph.classes),
    fit=fit_segmenter,
    without_labels=_without_labels,
    describe=_describe,
    marker=PixelMarker,
    specimen=lambda: (graph({LOGITS: "scores", CELLS: "cells"}), mapping(local=True)),
    kernels={map_frames: lambda: [for_maps(local, FRAMES, 7, (13, 21), (50, 81)) for local in (False, True)]},
)
