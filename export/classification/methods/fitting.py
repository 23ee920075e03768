"""Fits whatever the options ask for, and nothing else."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from sightcheck.export.classification.methods.calibrators import FITS, best_calibrator, held_out
from sightcheck.export.classification.methods.companions import measure_companion
from sightcheck.export.classification.methods.hand_off import fit_hand_off
from sightcheck.export.classification.methods.live import DefaultFit, fit_live
from sightcheck.export.classification.methods.selfchecker import fit_selfchecker
from sightcheck.export.classification.options import ClassifierOptions
from sightcheck.export.classification.replay import replay
from sightcheck.export.dataset import even_rows
from sightcheck.export.fitting.judge import probabilities
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.options import BEST, Progress
from sightcheck.export.writer import tables_graph
from sightcheck.runtime.bundle.manifest import HandOff, HeldOut, Methods
from sightcheck.runtime.messages.choices import CALIBRATORS, COMPANIONS, LIVE_ESTIMATORS
from sightcheck.runtime.methods.base import MeanConfidence, ThresholdedConfidence
from sightcheck.runtime.methods.calibrators import Temperature, confidence_of

MAX_CALIBRATED_LOGITS = 5_000_000


def fit_methods(
    options: ClassifierOptions, fit: DefaultFit, companions: dict[Path, Graph], progress: Progress
) -> tuple[dict[str, bytes], Methods]:
    """The bundle's extras, and the manifest's record of them."""
    extras = dict(zip(COMPANIONS, (graph.content for graph in companions.values()), strict=False))
    accuracies = [measure_companion(path, graph, fit.clean) for path, graph in companions.items()]
    extras |= {name: tables_graph(tables) for name, tables in _estimators(options, fit, progress)}

    chosen = "temperature" if options.reclassify else options.calibrator or "temperature"
    calibration: dict[str, HeldOut] = {}
    if options.compare or chosen != "temperature":
        names = list(CALIBRATORS) if options.compare or chosen == BEST else ["temperature", chosen]
        rows = even_rows(len(fit.clean.labels), MAX_CALIBRATED_LOGITS // fit.graph.classes)
        logits, labels = fit.clean.outputs.logits[rows], fit.clean.labels[rows]
        for name in "raw", *names:
            progress("Comparing calibrators", len(calibration), len(names))
            calibration[name] = held_out(name, logits, labels, fit.fitter.folds[rows])
        if chosen == BEST:
            wrong_scenes = set(fit.clean.scenes[rows][logits.argmax(1) != labels])
            chosen = best_calibrator(calibration, errors=len(wrong_scenes))
        for name in names[1:]:
            if options.compare or name == chosen:
                extras[name] = tables_graph(cast(NamedTuple, FITS[name](logits, labels)))
    record = {
        "calibrator": chosen,
        "calibration": calibration,
        "reclassified_by": options.calibrator if options.reclassify else None,
        "hand_off": _hand_off(fit, options.tolerance) if options.tolerance else None,
        "companions": accuracies,
    }
    return extras, Methods.model_validate(record)


def _estimators(options: ClassifierOptions, fit: DefaultFit, progress: Progress) -> Iterator[tuple[str, NamedTuple]]:
    clean, training, graph = fit.clean, fit.training, fit.graph
    if any(map(options.wants, LIVE_ESTIMATORS)):
        yield from fit_live(fit, options, progress)
    if options.wants("selfchecker"):
        yield "selfchecker", fit_selfchecker(clean, training, graph.tap_widths)
    if options.wants("average-confidence"):
        yield "average-confidence", MeanConfidence(0.0)
    if options.wants("doc") or options.wants("atc"):
        confidence = confidence_of(Temperature(fit.fitter.temperature), clean.outputs.logits)
        if options.wants("doc"):
            yield "doc", MeanConfidence(clean.right.mean() - confidence.mean())
        if options.wants("atc"):
            yield "atc", ThresholdedConfidence(np.quantile(confidence, 1 - clean.right.mean()))


def _hand_off(fit: DefaultFit, tolerance: float) -> HandOff:
    """The threshold rests on the shuffled calibration images, each read with tables that were fitted without it."""
    clean, fitter, tables = fit.clean, fit.fitter, fit.tables
    rows = np.random.default_rng(0).permutation(len(clean.labels))
    readings, _ = replay(clean.outputs, rows, fitter.folds[rows], tables.scaler, fitter.cross_fitted(0))
    return fit_hand_off(probabilities(readings.signals, tables.judge), clean.right[rows], clean.scenes[rows], tolerance)
