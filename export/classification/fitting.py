"""From a classifier's graph and labelled images to all that its bundle holds."""

from pathlib import Path

import numpy as np

from sightcheck.export.classification.class_tables import TableFitter
from sightcheck.export.classification.inference import Labelled, MetaSet, Progress, infer_dataset, infer_metaset
from sightcheck.export.classification.methods.companions import wrap_companions
from sightcheck.export.classification.methods.fitting import Material, fit_methods
from sightcheck.export.classification.methods.reclassify import reclassify
from sightcheck.export.classification.mix import LiveMix, draw_evenly
from sightcheck.export.classification.options import MethodOptions
from sightcheck.export.classification.replay import replay, replay_metaset
from sightcheck.export.classification.tree import MAX_IMAGES, fit_tree
from sightcheck.export.dataset import even_rows, read_dataset
from sightcheck.export.fitting import checks
from sightcheck.export.fitting.features import features_of, fit_scaler
from sightcheck.export.fitting.fitted import Fitted, measure
from sightcheck.export.fitting.judge import fit_bias, fit_judge, leave_out
from sightcheck.export.fitting.metaset import plan_streams
from sightcheck.export.fitting.near_duplicates import effective_count
from sightcheck.export.fitting.reference import fit_axes, fit_reference
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.graphs.precision import Converter
from sightcheck.export.preprocessing.search import labelled_reader, search_preprocessing
from sightcheck.export.preprocessing.stated import Settings
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.invariants import Tree
from sightcheck.runtime.bundle.tables import Tables
from sightcheck.runtime.stats.interval import ErrorModel

REFERENCE_IMAGES = 5000


def fit_classifier(
    graph: Graph,
    data: Path,
    classes: list[str],
    train_data: Path | None,
    flags: Settings,
    methods: MethodOptions,
    converter: Converter,
    effort: float,
    progress: Progress,
    mix: LiveMix,
) -> Fitted:
    dataset = read_dataset(data, classes)
    mix.rare(dataset.labels, classes)  # a slip is refused before the long work
    training_set = read_dataset(train_data, classes).thinned(MAX_IMAGES) if train_data else None
    companions = wrap_companions(methods.companions or (), graph)
    methods.require_enough(len(dataset.paths))
    doubts = search_preprocessing(graph, len(dataset.paths), labelled_reader(graph, dataset), flags, progress)
    if methods.reclassify:
        graph, dataset = reclassify(graph, dataset, methods.calibrator or "", progress)

    def accuracy(content: bytes, stage: str) -> float:
        return float(infer_dataset(graph.backend(content), dataset, stage, progress, False).right.mean())

    graph = converter.convert(graph, dataset.paths, accuracy)
    backend = graph.backend()
    clean = infer_dataset(backend, dataset, "Inferring calibration images", progress, keep_images=True)
    checks.require_one_label_each(clean, dataset.paths)
    checks.require_sound(clean, classes, doubts)
    clean = training = clean.grouped(graph.early_features)
    checks.require_scenes(clean.scenes)
    methods.require_enough(round(effective_count(clean.scenes)))
    if training_set:
        training = infer_dataset(backend, training_set, "Inferring training images", progress, methods.wants("icos"))
        training = training.grouped(graph.early_features)
    pixels = graph.preprocessing.height * graph.preprocessing.width
    weights = mix.weights(clean.labels, classes)
    kept_weights = None if weights is None else weights[clean.kept_rows]
    streams = plan_streams(clean.labels[clean.kept_rows], graph.multiplications, pixels, effort, kept_weights)
    meta = infer_metaset(backend, clean, streams, progress)
    del backend

    tree = fit_tree(training, graph.early_features)
    tables, left_out_error, fitter = fit_tables(clean, meta, tree, graph.early_features, progress, weights)
    image_stats, advice = clean.outputs.image_stats, doubts + checks.advise(clean, classes, left_out_error)
    errors = int((~clean.right).sum())
    measured = measure(image_stats, clean.scenes, errors, fitter.temperature, len(meta.rows), left_out_error, advice)
    material = Material(graph, companions, clean, training, tables, fitter, len(meta.rows))
    return Fitted(
        graph, tables, mix.amend(measured, clean, classes), image_stats, *fit_methods(methods, material, progress)
    )


def fit_tables(
    clean: Labelled, meta: MetaSet, tree: Tree, early: int, progress: Progress, weights: Array | None = None
) -> tuple[Tables, float, TableFitter]:
    """The tables, the error measured on left-out edit families, and what cross-fits the class tables."""
    scaler = fit_scaler(clean.outputs.taps, clean.outputs.image_stats, clean.labels, clean.scenes, early)
    features = features_of(clean.outputs.taps, scaler)
    fitter = TableFitter(clean, features, meta, features_of(meta.outputs.taps, scaler), early)
    streams = replay_metaset(clean, meta, scaler, fitter, progress)

    rows = even_rows(len(features), REFERENCE_IMAGES)
    residuals = replay(clean.outputs, rows, fitter.folds[rows], scaler, fitter.cross_fitted(0))[0].residual
    axes = fit_axes(features[:, early:], residuals, np.stack([stream.residual for stream in streams]))
    shares = np.bincount(clean.outputs.logits.argmax(1), weights, clean.outputs.logits.shape[1])
    if weights is None:
        reference = fit_reference(
            clean.outputs.image_stats, shares / len(features), features[:, early:], residuals, axes
        )
        distinct = effective_count(clean.scenes[rows])
    else:
        drawn = draw_evenly(weights[rows], REFERENCE_IMAGES)
        image_stats, embeddings = clean.outputs.image_stats[rows[drawn]], features[rows[drawn], early:]
        reference = fit_reference(image_stats, shares, embeddings, residuals[drawn], axes)
        distinct = effective_count(clean.scenes, weights)
    reference = reference._replace(images=round(distinct))
    bias_weights, left_out_error = fit_bias(leave_out(streams, fit_judge), 1, axes, reference)
    tables = Tables(
        scaler=scaler,
        task=fitter.final(),
        judge=fit_judge(streams),
        tree=tree,
        axes=axes,
        reference=reference,
        error_model=ErrorModel(bias_weights, checks.unchecked_variance(clean)),
    )
    return tables, left_out_error, fitter
