"""From a segmenter's graph and labelled images to all that its bundle holds."""

from dataclasses import replace
from typing import cast

import numpy as np
from threadpoolctl import threadpool_limits

from sightcheck.export.dataset import Sources
from sightcheck.export.exporter import Fitted
from sightcheck.export.fitting import checks
from sightcheck.export.fitting.features import fit_features
from sightcheck.export.fitting.judge import fit_bias, leave_out
from sightcheck.export.fitting.metaset import FOLDS, cost_of_frame
from sightcheck.export.fitting.near_duplicates import effective_count
from sightcheck.export.fitting.reference import fit_axes, fit_reference
from sightcheck.export.fitting.slight_shift import least_shift
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.graphs.precision import convert
from sightcheck.export.options import FitOptions, Progress
from sightcheck.export.preprocessing.search import ImageScores, SearchHooks, score_logits, search_preprocessing
from sightcheck.export.segmentation import oracle
from sightcheck.export.segmentation.calibrators import PixelSamples, fit_calibrators, held_out_nll
from sightcheck.export.segmentation.dataset import MaskedSet, read_masked_set
from sightcheck.export.segmentation.graph import project_cells
from sightcheck.export.segmentation.inference import infer_clean, infer_metaset, infer_unlabelled, read_pairs
from sightcheck.export.segmentation.metaset import folds_of, plan_streams
from sightcheck.export.segmentation.pixel_metrics import require_two_classes
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.invariants import SILENT_TREE
from sightcheck.runtime.backends.base import IMAGES
from sightcheck.runtime.backends.onnx_session import open_session
from sightcheck.runtime.bundle.tables import Tables
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.threads import usable_cores
from sightcheck.runtime.stats.interval import ErrorModel
from sightcheck.runtime.tasks.segmentation.map_maker import CELLS, MapMaker
from sightcheck.runtime.tasks.segmentation.scorer import SegmenterTables, closeness, middles
from sightcheck.runtime.tasks.segmentation.task import SegmentationTask

MAX_IMAGES, PILOT_IMAGES = 2000, 100
SCENE_STEP = 0.25
"""The share of the fitted step that is used. Distinct views have one layout, such as sky over road, yet new pixels."""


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


def _score_at_own_size(logits: Array, mask: Array) -> ImageScores | None:
    return score_logits(logits, mask[np.ix_(*map(middles, logits.shape[1:], mask.shape))])


def fit_segmenter(graph: Graph, data: Sources, classes: list[str], options: FitOptions, progress: Progress) -> Fitted:
    """Unless the options name another calibrator, the one with the best held-out likelihood is used."""
    dataset = MaskedSet.joined([read_masked_set(source, classes) for source in data]).thinned(MAX_IMAGES)

    def accuracy(form: Graph, stage: str) -> float:
        return cast(float, infer_clean(form, dataset, stage, progress).confusion.accuracy)

    hints = search_preprocessing(graph, dataset, SearchHooks(_score_at_own_size), options, progress)
    graph = convert(_with_projected_cells(graph, dataset), dataset, options, accuracy)
    clean = infer_clean(graph, dataset, "Inferring calibration images", progress)
    right, counts = cast(float, clean.confusion.accuracy), clean.confusion.counts
    require_two_classes(by_class := counts.sum(1))
    checks.require_skill(right, by_class, counts.sum(0), "pixels", "the masks' numbers, or --reduce-labels", hints)
    taps, image_stats = map(np.stack, zip(*((frame.taps, frame.image_stats) for frame in clean.frames), strict=True))
    calibration = fit_features(taps, image_stats, np.zeros(len(taps), np.intp), graph.early_features)
    scaler, features, _, scenes = calibration
    checks.require_scenes(scenes[clean.kept_rows])
    image_folds = folds_of(scenes, clean.kept_rows)
    kept_folds = image_folds[clean.kept_rows]
    streams = plan_streams(kept_folds, cost_of_frame(graph), options.effort)
    samples = infer_metaset(backend := graph.backend(), clean, streams, progress)

    images, edited = len(clean.frames), [frame for frames in samples for frame in frames]
    folds = np.repeat([kept_folds[stream.rows[0]] for stream in streams], list(map(len, samples)))
    with threadpool_limits(1):  # the matrices are small, and several networks train at once
        progress("Fitting the calibrators", 0, 1)
        pixels = PixelSamples(clean.frames + edited, np.arange(images + len(edited)) < images)
        losses = held_out_nll(pixels, np.append(image_folds, folds))
        calibrator = options.calibrator if options.calibrator in losses else min(losses, key=losses.__getitem__)
        calibrators = fit_calibrators(pixels, np.ones(len(pixels.taps), bool))
        del pixels
        progress("Fitting the calibrators", 1, 1)
        statistics = oracle.fit_class_statistics(clean.frames, by_class)
        rows_by_fold = [clean.kept_rows[kept_folds == fold] for fold in range(FOLDS)]
        kept = [[clean.frames[row] for row in rows] for rows in rows_by_fold]
        replayed, clean_folds, network = oracle.replay_metaset(streams, samples, folds, kept, statistics, progress)

    scaler = scaler._replace(scene_step=SCENE_STEP * scaler.scene_step)
    embeddings, distinct = features[:, scaler.early :], effective_count(scenes)
    residuals, distances = oracle.residuals_of(clean.frames, statistics)
    axes = fit_axes(embeddings, residuals, np.stack([stream.residual for stream in replayed]))
    shares = np.mean([frame.points.shares for frame in clean.frames], axis=0)
    slight = least_shift(
        graph,
        backend,
        clean.kept_images,
        lambda on, some: oracle.residuals_of(infer_unlabelled(on, some), statistics)[0],
        axes,
    )
    reference = fit_reference(image_stats, shares, embeddings, residuals, axes, distinct, slight)
    left_out = leave_out(replayed, oracle.fit_point_judge)
    scatter = oracle.measure_scatter(left_out)
    bias_weights, left_out_error = fit_bias(left_out, scatter, axes, reference)

    rare_cell, rare_frame = (float(np.quantile(d, 0.99)) + 1e-6 for d in (distances, np.mean(residuals**2, axis=1)))
    judge = oracle.fit_point_judge(replayed)
    anchor = oracle.fit_anchor(clean_folds, closeness(residuals[np.concatenate(rows_by_fold)], rare_frame), judge)
    upsampling = cast(MapMaker, graph.post_processor).upsampling
    own = SegmenterTables(calibrators, upsampling, statistics, network, rare_cell, rare_frame, anchor)
    tables = Tables(scaler, own, judge, SILENT_TREE, axes, reference, ErrorModel(bias_weights, 0.0, scatter))

    advice = hints + checks.advise_of_repeats(scenes) + checks.advise_of_missing(by_class, classes)
    if distinct < PILOT_IMAGES:
        advice += [f"More calibration images would help: try {2 * PILOT_IMAGES}, from all the places that you cover."]
    measured = {"errors": images * (1 - right), "meta_frames": len(edited), "left_out_error": left_out_error}
    measured["temperature"] = float(calibrators.temperature.levels[0])
    record = {"calibrator": calibrator, "held_out_nll": losses, "miou": clean.confusion.miou}
    return Fitted(graph, tables, calibration, advice, measured, {SegmentationTask.name: record})
