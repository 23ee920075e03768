"""Fits whatever the options ask for, and nothing else."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from sightcheck.export.classification.class_tables import TableFitter
from sightcheck.export.classification.inference import Labelled, Progress
from sightcheck.export.classification.methods.calibrators import FITS, best_calibrator, held_out
from sightcheck.export.classification.methods.companions import measure_companion
from sightcheck.export.classification.methods.hand_off import fit_hand_off
from sightcheck.export.classification.methods.live import fit_live
from sightcheck.export.classification.methods.selfchecker import fit_selfchecker
from sightcheck.export.classification.options import BEST, MethodOptions
from sightcheck.export.classification.replay import replay
from sightcheck.export.dataset import even_rows
from sightcheck.export.fitting.judge import probabilities
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.writer import tables_graph
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.bundle.method_records import HandOff, HeldOut, Methods
from sightcheck.runtime.bundle.tables import Tables
from sightcheck.runtime.messages.method_names import CALIBRATORS, COMPANIONS, LIVE_ESTIMATORS
from sightcheck.runtime.methods.calibrators import Temperature, confidence_of
from sightcheck.runtime.methods.confidence import MeanConfidence, ThresholdedConfidence

MAX_CALIBRATED_LOGITS = 5_000_000


@dataclass(frozen=True)
class Material:
    """What the default's export leaves to fit from."""

    graph: Graph
    companions: dict[Path, Graph]
    clean: Labelled
    training: Labelled
    """`clean` itself, without --train-data."""
    tables: Tables
    fitter: TableFitter
    meta_frames: int


def fit_methods(options: MethodOptions, material: Material, progress: Progress) -> tuple[dict[str, bytes], Methods]:
    """The bundle's extras, and the manifest's record of them."""
    extras = dict(zip(COMPANIONS, (graph.content for graph in material.companions.values()), strict=False))
    accuracies = [measure_companion(path, graph, material.clean) for path, graph in material.companions.items()]
    extras |= {name: tables_graph(tables) for name, tables in _estimators(options, material, progress)}

    chosen = "temperature" if options.reclassify else options.calibrator or "temperature"
    calibration: dict[str, HeldOut] = {}
    if options.compare or chosen != "temperature":
        names = list(CALIBRATORS) if options.compare or chosen == BEST else ["temperature", chosen]
        rows = even_rows(len(material.clean.labels), MAX_CALIBRATED_LOGITS // material.graph.classes)
        logits, labels = material.clean.outputs.logits[rows], material.clean.labels[rows]
        for name in "raw", *names:
            progress("Comparing calibrators", len(calibration), len(names))
            calibration[name] = held_out(name, logits, labels, material.fitter.folds[rows])
        if chosen == BEST:
            wrong_scenes = set(material.clean.scenes[rows][logits.argmax(1) != labels])
            chosen = best_calibrator(calibration, errors=len(wrong_scenes))
        for name in names[1:]:
            if options.compare or name == chosen:
                extras[name] = tables_graph(cast(NamedTuple, FITS[name](logits, labels)))
    record = {
        "calibrator": chosen,
        "calibration": calibration,
        "reclassified_by": options.calibrator if options.reclassify else None,
        "hand_off": _hand_off(material, options.tolerance) if options.tolerance else None,
        "companions": accuracies,
    }
    return extras, Methods.model_validate(record)


def _estimators(options: MethodOptions, material: Material, progress: Progress) -> Iterator[tuple[str, NamedTuple]]:
    clean, training, graph = material.clean, material.training, material.graph
    if any(map(options.wants, LIVE_ESTIMATORS)):
        backend = CpuBackend(graph.content, threads=1)
        yield from fit_live(backend, clean, training, material.tables, material.meta_frames, options, progress)
    if options.wants("selfchecker"):
        yield "selfchecker", fit_selfchecker(clean, training, graph.tap_widths)
    if options.wants("average-confidence"):
        yield "average-confidence", MeanConfidence(0.0)
    if options.wants("doc") or options.wants("atc"):
        confidence = confidence_of(Temperature(material.fitter.temperature), clean.outputs.logits)
        if options.wants("doc"):
            yield "doc", MeanConfidence(clean.right.mean() - confidence.mean())
        if options.wants("atc"):
            yield "atc", ThresholdedConfidence(np.quantile(confidence, 1 - clean.right.mean()))


def _hand_off(material: Material, tolerance: float) -> HandOff:
    """From the oracle's probabilities for the calibration images, shuffled, each read with tables fitted without it."""
    clean, fitter, tables = material.clean, material.fitter, material.tables
    rows = np.random.default_rng(0).permutation(len(clean.labels))
    readings, _ = replay(clean.outputs, rows, fitter.folds[rows], tables.scaler, fitter.cross_fitted(0))
    return fit_hand_off(probabilities(readings.signals, tables.judge), clean.right[rows], clean.scenes[rows], tolerance)
