"""From a segmenter's graph and labelled images to all that its bundle holds."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
from threadpoolctl import threadpool_limits

from sightcheck.export.classification.class_tables import FOLDS
from sightcheck.export.classification.inference import Progress
from sightcheck.export.fitting import checks
from sightcheck.export.fitting.features import features_of, fit_scaler
from sightcheck.export.fitting.fitted import Fitted, measure
from sightcheck.export.fitting.judge import fit_bias, leave_out
from sightcheck.export.fitting.near_duplicates import effective_count, find_scenes
from sightcheck.export.fitting.reference import fit_axes, fit_reference
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.graphs.precision import Converter
from sightcheck.export.preprocessing.search import search_preprocessing
from sightcheck.export.preprocessing.stated import Settings
from sightcheck.export.segmentation.calibrators import Pixels, fit_calibrators, held_out_nll
from sightcheck.export.segmentation.dataset import MaskedSet, read_masked_set
from sightcheck.export.segmentation.graph import project_cells
from sightcheck.export.segmentation.inference import Clean, infer_clean, infer_metaset, read_pair, read_pairs
from sightcheck.export.segmentation.metaset import folds_of, plan_streams
from sightcheck.export.segmentation.oracle import (
    fit_anchor,
    fit_point_judge,
    fit_usual,
    measure_scatter,
    replay_metaset,
    residuals_of,
)
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.invariants import NO_CLASS, Tree
from sightcheck.kernels.maps import Upsampling
from sightcheck.kernels.temperatures import one_temperature
from sightcheck.runtime.backends.base import IMAGES
from sightcheck.runtime.backends.onnx_session import open_session
from sightcheck.runtime.bundle.tables import Tables
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.threads import usable_cores
from sightcheck.runtime.stats.interval import ErrorModel
from sightcheck.runtime.tasks.segmentation.map_maker import CELLS, MapMaker
from sightcheck.runtime.tasks.segmentation.scorer import SegmenterTables, closeness
from sightcheck.runtime.tasks.segmentation.task import Segmentation

MAX_IMAGES, PILOT_IMAGES = 2000, 100
SCENE_STEP = 0.25
"""As a share of a classifier's. Distinct views have one layout, such as sky over road, and yet new pixels."""
SILENT_TREE = Tree(np.zeros(1, np.int64), np.zeros(1), np.full((1, 2), -1), np.full(1, NO_CLASS))


def _with_projected_cells(graph: Graph, dataset: MaskedSet) -> Graph:
    session = open_session(graph.content, usable_cores())
    pairs = read_pairs(dataset.thinned(PILOT_IMAGES), graph)
    cells = [session.run([CELLS], {IMAGES: image[None]})[0][0] for image, _ in pairs]
    if len(cells) < checks.MIN_IMAGES:
        raise SightcheckError(
            f"{dataset.source} has {len(cells)} readable images with labels: give at least {checks.MIN_IMAGES}."
        )
    sample = np.nan_to_num(np.hstack([frame.reshape(len(frame), -1) for frame in cells]).T, posinf=0, neginf=0)
    return replace(graph, content=project_cells(graph.content, sample))


def fit_segmenter(
    graph: Graph,
    data: Path,
    classes: list[str],
    flags: Settings,
    calibrator: str | None,
    converter: Converter,
    effort: float,
    progress: Progress,
) -> Fitted:
    """Unless `calibrator` names another, the one with the best held-out likelihood is used."""
    dataset, upsampling = read_masked_set(data).thinned(MAX_IMAGES), cast(Upsampling, graph.upsampling)
    mapping = MapMaker(one_temperature(1, sum(graph.tap_widths)), upsampling)

    def accuracy(content: bytes, stage: str) -> float:
        scored = infer_clean(
            graph, graph.backend(content, mapping), dataset, lambda _, *counts: progress(stage, *counts)
        )
        return cast(float, scored.confusion.accuracy)

    doubts = search_preprocessing(
        graph, len(dataset.images), lambda row, _: read_pair(dataset, graph, row), flags, progress
    )
    graph = converter.convert(_with_projected_cells(graph, dataset), dataset.images, accuracy)
    backend = graph.backend(mapping=mapping)
    clean = infer_clean(graph, backend, dataset, progress)
    checks.require_sound_pixels(clean.confusion.counts, doubts)
    taps, image_stats = (
        np.stack([frame.taps for frame in clean.frames]),
        np.stack([frame.image_stats for frame in clean.frames]),
    )
    one_class = np.zeros(len(taps), np.intp)
    scenes = find_scenes(taps, image_stats, one_class, graph.early_features)
    checks.require_scenes(scenes[clean.kept_rows])
    image_folds = folds_of(scenes, clean.kept_rows)
    kept_folds = image_folds[clean.kept_rows]
    size = graph.preprocessing.height * graph.preprocessing.width
    streams = plan_streams(kept_folds, graph.multiplications, size, effort)
    seen = infer_metaset(backend, clean, streams, progress)
    del backend

    images, edited = len(clean.frames), [frame for frames in seen for frame in frames]
    folds = np.repeat([kept_folds[stream.rows[0]] for stream in streams], list(map(len, seen)))
    with threadpool_limits(1):  # the matrices are small, and several networks train at once
        progress("Fitting the calibrators", 0, 1)
        pixels = Pixels(clean.frames + edited, np.arange(images + len(edited)) < images)
        losses = held_out_nll(pixels, np.append(image_folds, folds))
        calibrator = calibrator if calibrator in losses else min(losses, key=losses.__getitem__)
        calibrators = fit_calibrators(pixels, np.ones(len(pixels.taps), bool))
        del pixels
        progress("Fitting the calibrators", 1, 1)
        usual = fit_usual(clean.frames, clean.confusion.counts.sum(1))
        rows_by_fold = [clean.kept_rows[kept_folds == fold] for fold in range(FOLDS)]
        kept = [[clean.frames[row] for row in rows] for rows in rows_by_fold]
        replayed, clean_folds, network = replay_metaset(streams, seen, folds, kept, usual, progress)

    scaler = fit_scaler(taps, image_stats, one_class, scenes, graph.early_features)
    scaler = scaler._replace(scene_step=SCENE_STEP * scaler.scene_step)
    embeddings = features_of(taps, scaler)[:, scaler.early :]
    residuals, distances = residuals_of(clean.frames, usual)
    axes = fit_axes(embeddings, residuals, np.stack([stream.residual for stream in replayed]))
    shares = np.mean([frame.points.shares for frame in clean.frames], axis=0)
    reference = fit_reference(image_stats, shares, embeddings, residuals, axes)
    reference = reference._replace(images=round(effective_count(scenes)))
    left_out = leave_out(replayed, fit_point_judge)
    scatter = measure_scatter(left_out)
    bias_weights, left_out_error = fit_bias(left_out, scatter, axes, reference)

    rare_cell, rare_frame = (float(np.quantile(d, 0.99)) + 1e-6 for d in (distances, np.mean(residuals**2, axis=1)))
    judge = fit_point_judge(replayed)
    anchor = fit_anchor(clean_folds, closeness(residuals[np.concatenate(rows_by_fold)], rare_frame), judge)
    own = SegmenterTables(calibrators, upsampling, usual, network, rare_cell, rare_frame, anchor)
    error_model = ErrorModel(bias_weights, 0.0, scatter)
    tables = Tables(scaler, own, judge, SILENT_TREE, axes, reference, error_model)
    errors = images * (1 - cast(float, clean.confusion.accuracy))
    advice = doubts + _advise(clean, scenes, classes)
    measured = measure(
        image_stats, scenes, errors, float(calibrators.temperature.levels[0]), len(edited), left_out_error, advice
    )
    record = {"calibrator": calibrator, "held_out_nll": losses, "miou": clean.confusion.miou}
    return Fitted(graph, tables, measured, image_stats, segmentation=Segmentation.model_validate(record))


def _advise(clean: Clean, scenes: Array, classes: list[str]) -> list[str]:
    advice = checks.advise_of_repeats(scenes) + checks.advise_of_missing(clean.confusion.counts.sum(1), classes)
    if effective_count(scenes) < PILOT_IMAGES:
        advice.append(
            f"More calibration images would help: try {2 * PILOT_IMAGES}, from all the places that you cover."
        )
    return advice
