"""From a classifier's graph and labelled images to all that its bundle holds."""

from typing import cast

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
from sightcheck.export.classification.reading import advise_of_reading, require_own_answers
from sightcheck.export.classification.replay import replay, replay_metaset
from sightcheck.export.classification.tree import MAX_IMAGES, fit_tree
from sightcheck.export.dataset import Dataset, Sources, even_rows
from sightcheck.export.exporter import Fitted
from sightcheck.export.fitting.checks import require_scenes
from sightcheck.export.fitting.judge import fit_bias, fit_judge, leave_out
from sightcheck.export.fitting.metaset import cost_of_frame
from sightcheck.export.fitting.near_duplicates import effective_count
from sightcheck.export.fitting.reference import fit_axes, fit_reference
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.graphs.precision import convert
from sightcheck.export.options import FitOptions, InputOptions, Progress
from sightcheck.export.preprocessing.search import SearchHooks, score_logits, search_preprocessing
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.invariants import Tree
from sightcheck.runtime.bundle.tables import Tables
from sightcheck.runtime.stats.interval import ErrorModel

REFERENCE_IMAGES = 5000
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
    require_own_answers(wrapped := cast(ClassifierGraph, graph), dataset, options)
    hints = search_preprocessing(graph, dataset, SEARCH, options, progress)
    if options.reclassify:
        graph, dataset = reclassify(graph, dataset, options.calibrator or "", progress)

    def accuracy(form: Graph, stage: str) -> float:
        return float(infer_dataset(form, dataset, stage, progress, False).right.mean())

    graph = convert(graph, dataset, options, accuracy)
    clean = training = infer_dataset(graph, dataset, "Inferring calibration images", progress, keep_images=True)
    checks.require_one_label_each(clean, dataset.paths)
    hints += [] if options.reclassify else advise_of_reading(wrapped, clean)
    checks.require_sound(clean, classes, hints)
    require_scenes(clean.scenes)
    options.require_enough(round(effective_count(clean.scenes)))
    if training_set:
        training = infer_dataset(graph, training_set, "Inferring training images", progress, options.wants("icos"))
    weights = mix.weights(clean.labels)
    kept_weights = None if weights is None else weights[clean.kept_rows]
    streams = plan_streams(clean.labels[clean.kept_rows], cost_of_frame(graph), options.effort, kept_weights)
    meta = infer_metaset(graph.backend(), clean, streams, progress)

    fitter, frames = TableFitter(clean, meta), len(meta.rows)
    tables, error = _fit_tables(clean, meta, fitter, fit_tree(training), weights, progress)
    default = DefaultFit(graph, clean, training, tables, fitter, frames)
    extras, methods = fit_methods(options, default, companions, progress)
    measured = {"temperature": fitter.temperature, "meta_frames": frames, "left_out_error": error}
    measured |= (of_mix := mix.measure(clean, fitter.temperature))
    advice = hints + checks.advise(clean, classes, error) + mix.advise(of_mix["watched"])
    return Fitted(graph, tables, clean.features, advice, measured, {"methods": methods}, extras)


def _fit_tables(
    clean: LabelledOutputs, meta: MetaSet, fitter: TableFitter, tree: Tree, weights: Array | None, progress: Progress
) -> tuple[Tables, float]:
    """The tables, and the error that was measured on left-out edit families."""
    scaler, features, image_stats, scenes = clean.features
    streams, embeddings = replay_metaset(clean, meta, fitter, progress), features[:, scaler.early :]
    rows = even_rows(len(features), REFERENCE_IMAGES)
    residuals = replay(clean.outputs, rows, fitter.folds[rows], scaler, fitter.cross_fitted(0))[0].residual
    axes = fit_axes(embeddings, residuals, np.stack([stream.residual for stream in streams]))
    shares: Array = np.bincount(clean.outputs.logits.argmax(1), weights, clean.outputs.logits.shape[1])
    if weights is None:
        shares, distinct = shares / len(features), effective_count(scenes[rows])
    else:
        drawn, distinct = draw_evenly(weights[rows], REFERENCE_IMAGES), effective_count(scenes, weights)
        image_stats, embeddings, residuals = image_stats[rows[drawn]], embeddings[rows[drawn]], residuals[drawn]
    reference = fit_reference(image_stats, shares, embeddings, residuals, axes, distinct)
    bias_weights, left_out_error = fit_bias(leave_out(streams, fit_judge), 1, axes, reference)
    error_model = ErrorModel(bias_weights, checks.unchecked_variance(clean))
    return Tables(scaler, fitter.final(), fit_judge(streams), tree, axes, reference, error_model), left_out_error
