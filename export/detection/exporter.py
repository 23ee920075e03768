"""What export, `evaluate` and `doctor` ask of detectors."""

import logging
from dataclasses import replace
from typing import cast

from sightcheck.export.detection.fitting import fit_detector
from sightcheck.export.detection.graph import wrap_detector
from sightcheck.export.detection.marker import BoxMarker
from sightcheck.export.detection.settle import settle_detector
from sightcheck.export.detection.specimens import for_boxes, specimen
from sightcheck.export.detection.unlabelled import settle_without_labels
from sightcheck.export.exporter import Exporter
from sightcheck.export.options import InputOptions, ModelConfig
from sightcheck.export.preprocessing.model_config import framing_of
from sightcheck.export.specimens import FRAMES
from sightcheck.kernels.boxes import find_boxes
from sightcheck.runtime.bundle.manifest import Manifest
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.tasks.detection.task import Detection

log = logging.getLogger(__name__)

MOST_NAMED = 6


def _as_ultralytics(size: tuple[int, int] | None) -> InputOptions:
    """Its YOLO letterboxes and its RT-DETR stretches, so that is left to the form."""
    return InputOptions(size=size, mean=(0, 0, 0), std=(1, 1, 1))


def _suit_input(config: ModelConfig, flags: InputOptions) -> InputOptions:
    if flags.reduce_labels:
        raise SightcheckError("--reduce-labels is for a segmenter's masks: leave it out for a detector.")
    if not framing_of(flags).keeps_all:
        raise SightcheckError("A detector sees the whole frame: leave out --crop, and --resize short-side.")
    if framing_of(config.settings).keeps_all:
        return replace(config.settings, reduce_labels=None)
    log.warning("A detector sees the whole frame, so the crop of %s is left out.", config.origin)
    return replace(config.settings, resize=None, crop=None, reduce_labels=None)


def _describe(manifest: Manifest) -> dict[str, str]:
    measured, own = manifest.measured, cast(Detection, manifest.detection)
    suppression = "the model's own suppression" if own.overlap == 1 else f"suppression at an IoU of {own.overlap:g}"
    named = ", ".join(own.scored[:MOST_NAMED]) + " and more" * (len(own.scored) > MOST_NAMED)
    lines = {
        "Accuracy": (
            f"F1 {measured.accuracy:.1%}, precision {own.precision:.1%} and recall {own.recall:.1%}, "
            f"on {measured.images:,} images with {own.objects:,} objects"
        ),
        "Form": own.form,
        "Boxes": f"from a score of {own.threshold:g}, after {suppression}",
    }
    if len(own.scored) < len(manifest.classes):
        lines["Classes"] = f"only the {len(own.scored)} that the labels list are reported and scored: {named}"
    return lines


EXPORTER = Exporter(
    wrap=wrap_detector,
    output_form="a detector's boxes and scores in a known form",
    ultralytics=dict.fromkeys(("detect", "segment", "pose"), _as_ultralytics),
    suit_input=_suit_input,
    calibrators=(),
    has_boxes=True,
    name_classes=lambda data, own, graph: own or [],
    settle=settle_detector,
    fit=fit_detector,
    without_labels=settle_without_labels,
    describe=_describe,
    marker=BoxMarker,
    specimen=specimen,
    kernels={find_boxes: lambda: [for_boxes(FRAMES, 3, 70, overlap) for overlap in (1.0, 0.5)]},
)
