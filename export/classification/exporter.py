"""What export, `evaluate` and `doctor` ask of classifiers."""

from dataclasses import replace
from typing import cast

from sightcheck.export import specimens
from sightcheck.export.classification.dataset import anomaly_classes, classes_from_labels, has_names_of_its_own
from sightcheck.export.classification.fitting import fit_classifier
from sightcheck.export.classification.graph import ClassifierGraph, ScoreKind, wrap_classifier
from sightcheck.export.classification.marker import ClassMarker
from sightcheck.export.classification.mix import describe_watched
from sightcheck.export.classification.reading import require_own_answers
from sightcheck.export.dataset import Sources
from sightcheck.export.exporter import Exporter, Unjudged
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.options import FitOptions, InputOptions, ModelConfig
from sightcheck.export.preprocessing.model_config import framing_of
from sightcheck.runtime.backends.base import LOGITS
from sightcheck.runtime.bundle.files import extra_file
from sightcheck.runtime.bundle.manifest import HandOff, Manifest
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.messages.choices import CALIBRATORS, ESTIMATORS
from sightcheck.runtime.tasks.unlabelled_classification import Uncalibrated


def _as_ultralytics(size: tuple[int, int] | None) -> InputOptions:
    plain = InputOptions(size=size, resize="short-side", interpolation="bilinear", mean=(0, 0, 0), std=(1, 1, 1))
    return replace(plain, resize="stretch") if size and size[0] != size[1] else plain


def _suit_input(config: ModelConfig, flags: InputOptions) -> InputOptions:
    if flags.reduce_labels:
        raise SightcheckError("--reduce-labels is for a segmenter's masks: leave it out for a classifier.")
    if framing_of(flags).pads:
        raise SightcheckError(f"--resize {flags.resize} is for detectors: choose stretch or short-side.")
    return replace(config.settings, reduce_labels=None)


def _name_classes(data: Sources, own: list[str] | None, graph: Graph) -> list[str]:
    if not own and cast(ClassifierGraph, graph).scores is ScoreKind.ANOMALY and (classes := anomaly_classes(data)):
        return classes
    return own if own and not has_names_of_its_own(data, own) else classes_from_labels(data, graph.classes)


def _describe(manifest: Manifest) -> dict[str, str]:
    measured, methods = manifest.measured, manifest.methods
    top = f"{measured.accuracy:.1%} on {measured.images:,} images, of the top class only"
    lines = {"Accuracy": f"{top}; temperature {measured.temperature:.2f}"}
    if accuracies := [f"{cause} {accuracy:.0%}" for cause, accuracy in measured.if_reversed.items()]:
        lines["If reversed"] = f"accuracy falls, which a device will test for: {', '.join(accuracies)}"
    if measured.mix:
        lines["Class mix"] = "as stated, which weighs the accuracy"
    lines["Watched"] = describe_watched(measured.watched)
    if estimators := [name for name in ESTIMATORS if extra_file(name) in manifest.sha256]:
        lines["Estimators"] = ", ".join(estimators + ["cro"] * bool(methods.companions))
    if methods.companions:
        lines["Companions"] = "right on {:.1%} and {:.1%}".format(*methods.companions)
    if methods.reclassified_by:
        lines["Reclassified"] = f"by {methods.reclassified_by} scaling, which took half of the images"
    if methods.calibration:
        lines["Calibrator"] = f"{methods.calibrator}. On held-out folds:"
        lines |= {f"  {name}": f"ECE {of.ece:.2%}, Brier {of.brier:.4f}" for name, of in methods.calibration.items()}
    if methods.hand_off:
        lines["Hand-off"] = _describe_hand_off(methods.hand_off)
    return lines


def _describe_hand_off(hand_off: HandOff) -> str:
    if hand_off.threshold is None:
        return (
            f"EVERY FRAME WILL BE REVIEWED. These images prove an error of {hand_off.bound:.1%} on the surest frames, "
            f"not {hand_off.tolerance:.1%}: raise --tolerance, or add images."
        )
    return (
        f"keeps {hand_off.kept:.1%} of these images, those with a probability from {hand_off.threshold:.3f}; "
        f"their error is at most {hand_off.bound:.2%}, with 95% confidence"
    )


def _without_labels(
    graph: Graph, pictures: list[Image], names: list[str], _: ModelConfig, options: FitOptions
) -> Unjudged:
    require_own_answers(cast(ClassifierGraph, graph), pictures, options)
    return Unjudged(graph, names, lambda features: Uncalibrated(1.0), [])


EXPORTER = Exporter(
    wrap=wrap_classifier,
    output_form="a classifier's [images, classes]",
    ultralytics={"classify": _as_ultralytics},
    suit_input=_suit_input,
    calibrators=CALIBRATORS,
    name_classes=_name_classes,
    fit=fit_classifier,
    without_labels=_without_labels,
    describe=_describe,
    marker=ClassMarker,
    specimen=lambda: (specimens.graph({LOGITS: "pooled"}), None),
)
