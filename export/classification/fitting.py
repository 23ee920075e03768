"""From a classifier's graph and labelled images to all that its bundle holds."""

from functools import partial
from typing import Any, cast

import numpy as np

from sightcheck.export.classification import checks
from sightcheck.export.classification.class_tables import TableFitter
from sightcheck.export.classification.dataset import read_dataset
from sightcheck.export.classification.graph import ClassifierGraph
from sightcheck.export.classification.inference import LabelledOutputs, MetaSet, infer_dataset, infer_metaset
from sightcheck.export.classification.metaset import plan_streams
from sightcheck.export.classification.methods.companions import wrap_companions
from sightcheck.export.classification.methods.fitting import fit_methods
from sightcheck.export.classification.methods.live import DefaultFit
from sightcheck.export.classification.methods.reclassify import reclassify
from sightcheck.export.classification.mix import LiveMix, draw_evenly
from sightcheck.export.classification.options import ClassifierOptions
from sightcheck.export.classification.reading import advise_of_several_labels, advise_of_threshold, require_own_answers
from sightcheck.export.classification.replay import replay, replay_metaset
from sightcheck.export.classification.reversals import fit_reversals
from sightcheck.export.classification.tree import MAX_IMAGES, fit_tree
from sightcheck.export.dataset import Dataset, Sources, even_rows
from sightcheck.export.exporter import Fitted
from sightcheck.export.fitting.checks import require_scenes
from sightcheck.export.fitting.judge import discount_outliers, fit_bias, fit_judge, leave_out, probabilities
from sightcheck.export.fitting.metaset import cost_of_frame
from sightcheck.export.fitting.near_duplicates import effective_count
from sightcheck.export.fitting.reference import fit_axes, fit_reference
from sightcheck.export.fitting.slight_shift import infer_features, least_shift
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.graphs.precision import convert
from sightcheck.export.options import FitOptions, InputOptions, Progress
from sightcheck.export.preprocessing.search import SearchHooks, score_logits, search_preprocessing
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.context import SHRINKAGE, ClassTables
from sightcheck.kernels.invariants import Tree
from sightcheck.kernels.judge import Judge
from sightcheck.kernels.signals import GATE_SIGNALS
from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.bundle.tables import Tables
from sightcheck.runtime.stats.interval import ErrorModel

REFERENCE_IMAGES = 5000
PENALTY = 80.0
BIAS_SHARE = 0.7
"""Of the variance that left-out streams show. They are shorter than a window, and harsher than most faults."""
OWN_MARGIN = 0.25
"""In standard deviations of a signal, for the calibration images in other orders."""
SEARCH = SearchHooks(
    score_logits, [InputOptions(resize="stretch"), *(InputOptions(resize="short-side", crop=c) for c in (1, 0.875))]
)


def fit_classifier(
    graph: Graph, data: Sources, classes: list[str], all_options: FitOptions, progress: Progress
) -> Fitted:
    options = ClassifierOptions.within(all_options)
    mix, dataset = LiveMix(options, classes), Dataset.joined([read_dataset(source, classes) for source in data])
    mix.rare(dataset.labels)  # a slip is refused before the long work
    training_set = read_dataset(options.train_data, classes).thinned(MAX_IMAGES) if options.train_data else None
    companions = wrap_companions(options.companions or (), graph)
    options.require_enough(len(dataset.paths))
    require_own_answers(wrapped := cast(ClassifierGraph, graph), dataset.paths, options)
    hints = search_preprocessing(graph, dataset, SEARCH, options, progress)
    if options.reclassify:
        graph, dataset = reclassify(graph, dataset, options.calibrator or "", progress)

    def accuracy(form: Graph, stage: str) -> float:
        return float(infer_dataset(form, dataset, stage, progress, False).right.mean())

    graph = convert(graph, dataset, options, accuracy)
    clean = training = infer_dataset(graph, dataset, "Inferring calibration images", progress, keep_images=True)
    checks.require_one_label_each(clean, dataset.paths)
    hints += advise_of_threshold(wrapped, clean)
    checks.require_sound(clean, classes, hints)
    hints += advise_of_several_labels(wrapped, clean)
    require_scenes(clean.scenes)
    options.require_enough(round(effective_count(clean.scenes)))
    if training_set:
        training = infer_dataset(graph, training_set, "Inferring training images", progress, options.wants("icos"))
    weights = mix.weights(clean.labels)
    kept_weights = None if weights is None else weights[clean.kept_rows]
    streams = plan_streams(clean.labels[clean.kept_rows], cost_of_frame(graph), options.effort, kept_weights)
    meta = infer_metaset(backend := graph.backend(), clean, streams, progress)

    fitter, frames = TableFitter(clean, meta), len(meta.rows)
    tables, error = _fit_tables(graph, backend, clean, meta, fitter, fit_tree(training), weights, progress)
    reversals, if_reversed = fit_reversals(backend, clean, fitter, tables.judge, frames, progress)
    tables = tables._replace(task=tables.task._replace(reversals=reversals))
    default = DefaultFit(graph, clean, training, tables, fitter, frames)
    extras, methods = fit_methods(options, default, companions, progress)
    measured: dict[str, Any] = {"temperature": fitter.temperature, "meta_frames": frames, "left_out_error": error}
    measured["if_reversed"] = if_reversed
    measured |= (of_mix := mix.measure(clean, fitter.temperature))
    advice = hints + checks.advise(clean, classes, error) + mix.advise(of_mix["watched"])
    return Fitted(graph, tables, clean.features, advice, measured, {"methods": methods}, extras)


def _fit_tables(
    graph: Graph,
    backend: Backend,
    clean: LabelledOutputs,
    meta: MetaSet,
    fitter: TableFitter,
    tree: Tree,
    weights: Array | None,
    progress: Progress,
) -> tuple[Tables, float]:
    """The tables, and the error that was measured on left-out edit families."""
    scaler, features, image_stats, scenes = clean.features
    fit, embeddings = partial(fit_judge, gates=GATE_SIGNALS, penalty=PENALTY), features[:, scaler.early :]
    streams = discount_outliers(replay_metaset(clean, meta, fitter, progress), fit)
    rows = np.random.default_rng(0).permutation(even_rows(len(features), REFERENCE_IMAGES))
    readings, _ = replay(clean.outputs, rows, fitter.folds[rows], scaler, fitter.cross_fitted(0))
    final, residuals = fitter.final(), readings.residual
    judge = _spanning(fit(streams), clean, np.sort(rows), final)
    axes = fit_axes(embeddings, residuals, np.stack([stream.residual for stream in streams]))
    shares: Array = np.bincount(clean.outputs.logits.argmax(1), weights, clean.outputs.logits.shape[1])
    if weights is None:
        shares, distinct = shares / len(features), effective_count(scenes[rows])
    else:
        drawn, distinct = draw_evenly(weights[rows], REFERENCE_IMAGES), effective_count(scenes, weights)
        image_stats, embeddings, residuals = image_stats[rows[drawn]], embeddings[rows[drawn]], residuals[drawn]
    slight = least_shift(graph, backend, clean.kept_images, partial(infer_features, scaler), axes)
    reference = fit_reference(image_stats, shares, embeddings, residuals, axes, distinct, slight)
    bias_weights, left_out_error = fit_bias(leave_out(streams, fit), 1, axes, reference)
    usual = _usual_probability(probabilities(readings.signals, judge), readings.prediction, len(shares))
    error_model = ErrorModel(BIAS_SHARE * bias_weights, checks.unchecked_variance(clean), usual_probability=usual)
    return Tables(scaler, final, judge, tree, axes, reference, error_model), left_out_error


def _spanning(judge: Judge, clean: LabelledOutputs, rows: Array, tables: ClassTables) -> Judge:
    """Its bounds widened to hold these calibration images, by class and by scene. Tables know their own too well."""
    by_scene = np.random.default_rng(0).permutation(clean.scenes.max() + 1)[clean.scenes[rows]].argsort(kind="stable")
    frames, scaler = np.append(rows, rows[by_scene]), clean.features.scaler
    signals = replay(clean.outputs, frames, np.zeros_like(frames), scaler, [tables])[0].signals
    margin = OWN_MARGIN * judge.scale
    ends = np.vstack([judge.bounds, signals.min(0) - margin, signals.max(0) + margin])
    return judge._replace(bounds=np.array([ends.min(0), ends.max(0)]))


def _usual_probability(probability: Array, prediction: Array, classes: int) -> Array:
    """[classes]: the mean for each prediction. That of a rare one shrinks towards the overall mean."""
    sums = np.bincount(prediction, probability, classes) + SHRINKAGE * probability.mean()
    return np.asarray(sums / (np.bincount(prediction, minlength=classes) + SHRINKAGE))
