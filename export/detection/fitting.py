"""From a detector's graph and labelled images to all that its bundle holds."""

from functools import partial
from typing import cast

import numpy as np
from threadpoolctl import threadpool_limits

from sightcheck.export.dataset import Sources
from sightcheck.export.detection.inference import MarkedFrame, infer_clean, infer_metaset
from sightcheck.export.detection.metaset import plan_clean_streams, plan_streams
from sightcheck.export.detection.options import DetectorOptions
from sightcheck.export.detection.oracle import MarkedStream, count_distinct, fit_oracle, true_counts
from sightcheck.export.detection.settle import MIN_OBJECTS, DetectorGraph
from sightcheck.export.exporter import Fitted
from sightcheck.export.fitting import checks
from sightcheck.export.fitting.features import features_of, fit_features
from sightcheck.export.fitting.metaset import FOLDS, cost_of_frame
from sightcheck.export.fitting.near_duplicates import effective_count
from sightcheck.export.fitting.reference import fit_axes, fit_reference
from sightcheck.export.fitting.slight_shift import infer_features, least_shift
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.graphs.precision import convert
from sightcheck.export.options import FitOptions, Progress
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.box_counts import OBSERVED_OBJECTS, BoxTables, UsualFrame
from sightcheck.kernels.invariants import SILENT_TREE
from sightcheck.runtime.bundle.tables import Tables
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.rules import BoxLimits, Rules, read_rules
from sightcheck.runtime.stats.interval import ErrorModel
from sightcheck.runtime.tasks.detection.box_finder import BoxFinder
from sightcheck.runtime.tasks.detection.figures import ratios_of
from sightcheck.runtime.tasks.detection.task import Detection, DetectionTask

MAX_IMAGES, ENOUGH_OBJECTS = 2000, 200


def fit_detector(settled: Graph, data: Sources, classes: list[str], flags: FitOptions, progress: Progress) -> Fitted:
    options, form = DetectorOptions.within(flags), cast(DetectorGraph, settled).form
    dataset, threshold = (
        cast(DetectorGraph, settled).dataset.thinned(MAX_IMAGES),
        float(np.float32(options.least_score())),
    )
    limits = _limits(read_rules(options.rules) if options.rules else Rules(), classes)

    def figures(frames: list[MarkedFrame]) -> tuple[float, float, float]:
        return ratios_of(*true_counts(frames, threshold).sum(0))

    graph = convert(
        settled, dataset, options, lambda form, stage: figures(infer_clean(form, dataset, stage, progress)[0])[0]
    )
    clean, examples = infer_clean(graph, dataset, "Inferring calibration images", progress)
    (f1, precision, recall), objects = figures(clean), np.array([len(frame.objects) for frame in clean])
    if (found := round(recall * objects.sum())) < MIN_OBJECTS // 2:
        raise SightcheckError(
            f"From a score of {threshold:g}, the model finds {found} of the {objects.sum()} objects in {data}, "
            "which is too few to learn from: lower --threshold, or add images."
        )
    taps, image_stats = np.stack([frame.taps for frame in clean]), np.stack([frame.image_stats for frame in clean])
    scaler, features, _, scenes = calibration = fit_features(
        taps, image_stats, np.zeros(len(taps), np.intp), graph.early_features
    )
    kept = [clean[row] for row in examples]
    folds = np.arange(len(kept)) * FOLDS // len(kept)  # neighbours in name order are often one place
    plans = plan_streams(folds, objects[list(examples)], cost_of_frame(graph), options.effort)
    edited = infer_metaset(backend := graph.backend(), list(examples.values()), plans, progress)
    streams = [
        MarkedStream(plan, folds[plan.rows[0]], frames)
        for plan, frames in zip(plans, edited, strict=True)
        if len(frames) == len(plan.rows)
    ]
    unedited = plan_clean_streams(folds, objects[list(examples)], len(plans))
    streams += [MarkedStream(plan, folds[plan.rows[0]], [kept[row] for row in plan.rows]) for plan in unedited]

    with threadpool_limits(1):  # the matrices are small, and their sums then do not depend on the cores
        progress("Fitting the oracle", 0, 1)
        oracle = fit_oracle(streams, kept, folds, threshold)
        moves = [features_of(np.stack([frame.taps for frame in stream.frames]), scaler).mean(0) for stream in streams]
        embeddings, distinct = features[:, scaler.early :], effective_count(scenes)
        axes = fit_axes(embeddings, features, np.stack(moves))
        slight = least_shift(
            graph, backend, [each.picture for each in examples.values()], partial(infer_features, scaler), axes
        )
        reference = fit_reference(image_stats, np.zeros(len(classes)), embeddings, features, axes, distinct, slight)
        progress("Fitting the oracle", 1, 1)

    by_class = np.bincount(np.concatenate([frame.objects for frame in clean]), minlength=len(classes))
    suppression = cast(BoxFinder, graph.post_processor).suppression
    own = BoxTables(
        suppression=suppression,
        threshold=threshold,
        survival=oracle.survival,
        usual=UsualFrame(oracle.usual_context, by_class / len(clean), np.median(image_stats, axis=0)),
        ghosts=oracle.ghosts,
        unseen=oracle.unseen,
        limits=limits,
        bias_variance=oracle.bias_variance,
        distinct_objects=count_distinct(clean),
    )
    error_model = ErrorModel(np.zeros(0), 0.0, 1 / OBSERVED_OBJECTS)
    tables = Tables(scaler, own, oracle.judge, SILENT_TREE, axes, reference, error_model)

    scored = [classes[index] for index in dataset.scored]
    advice = checks.advise_of_repeats(scenes) + checks.advise_of_missing(by_class[dataset.scored], scored)
    if form.has_more:
        advice.append("The model also gives masks or keypoints. Only its boxes are reported and watched.")
    if objects.sum() < ENOUGH_OBJECTS:
        advice.append(
            f"More labelled objects would help: try {2 * ENOUGH_OBJECTS}, from all the places that you cover."
        )
    measured = {"errors": len(clean) * (1 - f1), "temperature": 1.0, "meta_frames": sum(map(len, edited))}
    record = Detection(
        form=form.describe(),
        threshold=options.least_score(),
        overlap=suppression.overlap,
        scored=scored,
        objects=int(objects.sum()),
        precision=precision,
        recall=recall,
    )
    return Fitted(
        graph,
        tables,
        calibration,
        advice,
        measured | {"left_out_error": oracle.left_out_error},
        {DetectionTask.name: record},
    )


def _limits(rules: Rules, classes: list[str]) -> Array:
    if unknown := sorted(rules.boxes.keys() - set(classes)):
        raise SightcheckError(f"The rule boxes.{unknown[0]} names no class: spell it as in the class list.")
    return np.array([rules.boxes.get(name, BoxLimits()).ranges for name in classes], float)
