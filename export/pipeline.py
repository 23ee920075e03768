"""`export`: from a model and labelled images to a bundle."""

from pathlib import Path

import numpy as np

from sightcheck.export import checks
from sightcheck.export.class_tables import TableFitter
from sightcheck.export.dataset import classes_from_folders, even_rows, read_classes, read_dataset
from sightcheck.export.evaluation import fingerprints
from sightcheck.export.features import features_of, fit_standard
from sightcheck.export.graph import Colour, Graph, wrap_model
from sightcheck.export.inference import Labelled, MetaSet, Progress, infer_dataset, infer_metaset
from sightcheck.export.judge import fit_bias, fit_judge
from sightcheck.export.metaset import plan_streams
from sightcheck.export.methods.companions import wrap_companions
from sightcheck.export.methods.fitting import Material, fit_methods
from sightcheck.export.methods.options import MethodOptions
from sightcheck.export.methods.reclassify import reclassify
from sightcheck.export.reference import fit_axes, fit_reference
from sightcheck.export.replay import replay, replay_metaset
from sightcheck.export.tree import MAX_IMAGES, fit_tree
from sightcheck.export.writer import require_writable, tables_graph, write_folder
from sightcheck.kernels.invariants import Tree
from sightcheck.kernels.pictures import BRIGHTNESS, SHARPNESS
from sightcheck.runtime.backend import Backend
from sightcheck.runtime.bundle import (
    FORMAT,
    MANIFEST_FILE,
    MODEL_FILE,
    TABLES_FILE,
    Manifest,
    Measured,
    Tables,
    content_hash,
    extra_file,
)
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.estimator import ErrorModel
from sightcheck.runtime.methods.record import Methods
from sightcheck.runtime.rules import AllowedClasses, Rules, read_rules

MIN_EFFORT, MAX_EFFORT = 0.05, 10
REFERENCE_IMAGES = 5000


def export_bundle(
    model: Path,
    data: Path,
    out: Path,
    *,
    classes_file: Path | None,
    mean: Colour,
    std: Colour,
    size: tuple[int, int] | None,
    train_data: Path | None,
    rules_file: Path | None,
    effort: float,
    methods: MethodOptions,
    progress: Progress,
) -> Manifest:
    if not MIN_EFFORT <= effort <= MAX_EFFORT:
        raise SightcheckError(f"--effort is {effort}: choose from {MIN_EFFORT} to {MAX_EFFORT}.")
    graph = wrap_model(model, mean, std, size)
    require_writable(out, model)
    classes = read_classes(classes_file, graph.classes) if classes_file else classes_from_folders(data, graph.classes)
    rules = read_rules(rules_file) if rules_file else Rules()
    AllowedClasses(rules, classes)  # a misspelt class is refused now, not on the device
    dataset = read_dataset(data, classes)
    training_set = read_dataset(train_data, classes).thinned(MAX_IMAGES) if train_data else None
    companions = wrap_companions(methods.companions or (), graph, size)
    if methods.reclassify:
        graph, dataset = reclassify(graph, dataset, methods.calibrator, progress)
    methods.require_enough(len(dataset.paths))

    backend = Backend(graph.content, threads=1)
    clean = training = infer_dataset(backend, dataset, "Inferring calibration images", progress, keep_images=True)
    checks.require_sound(clean, classes)
    if training_set:
        training = infer_dataset(backend, training_set, "Inferring training images", progress, methods.wants("icos"))
    pixels = graph.preprocessing.height * graph.preprocessing.width
    streams = plan_streams(clean.labels[clean.kept_rows], graph.multiplications, pixels, effort)
    meta = infer_metaset(backend, clean, streams, progress)
    del backend

    tree = fit_tree(training, graph.early_features)
    tables, left_out_error, fitter = fit_tables(clean, meta, tree, graph.early_features, progress)
    brightness, sharpness = np.quantile(clean.outputs.looks[:, [BRIGHTNESS, SHARPNESS]], [0.01, 0.99], axis=0).T
    measured = Measured(
        images=len(clean.labels),
        errors=int((~clean.right).sum()),
        temperature=tables.classes.temperature,
        meta_frames=len(meta.rows),
        left_out_error=left_out_error,
        brightness=tuple(brightness),
        sharpness=tuple(sharpness),
        advice=checks.advise(clean, classes, left_out_error),
    )
    material = Material(graph, companions, clean, training, tables, fitter, len(meta.rows))
    extras, record = fit_methods(methods, material, progress)
    extras |= {fingerprints.EXTRA: tables_graph(fingerprints.take_fingerprints(clean.outputs.looks))}
    return _write(out, model.stem, graph, tables, extras, classes, rules, measured, record)


def fit_tables(
    clean: Labelled, meta: MetaSet, tree: Tree, early: int, progress: Progress
) -> tuple[Tables, float, TableFitter]:
    """The tables, the error measured on left-out edit families, and what cross-fits the class tables."""
    standard = fit_standard(clean, early)
    features = features_of(clean.outputs.taps, standard)
    fitter = TableFitter(clean, features, meta, features_of(meta.outputs.taps, standard), early)
    streams = replay_metaset(clean, meta, standard, fitter, progress)

    rows = even_rows(len(features), REFERENCE_IMAGES)
    residuals = replay(clean.outputs, rows, fitter.folds[rows], standard, fitter.cross_fitted(0))[0].residual
    axes = fit_axes(features[:, early:], residuals, streams)
    reference = fit_reference(clean, features[:, early:], residuals, axes)
    bias_weights, left_out_error = fit_bias(streams, axes, reference)
    tables = Tables(
        standard=standard,
        classes=fitter.final(),
        judge=fit_judge(streams),
        tree=tree,
        axes=axes,
        reference=reference,
        error_model=ErrorModel(bias_weights, checks.unchecked_variance(clean)),
    )
    return tables, left_out_error, fitter


def _write(
    out: Path,
    name: str,
    graph: Graph,
    tables: Tables,
    extras: dict[str, bytes],
    classes: list[str],
    rules: Rules,
    measured: Measured,
    methods: Methods,
) -> Manifest:
    files = {MODEL_FILE: graph.content, TABLES_FILE: tables_graph(tables)}
    files |= {extra_file(extra): content for extra, content in extras.items()}
    hashes = {file: content_hash(content) for file, content in files.items()}
    version = content_hash(repr((hashes, classes, rules.model_dump(), methods.model_dump())).encode())[:8]
    manifest = Manifest(
        format=FORMAT,
        model=f"{name}-{version}",
        sha256=hashes,
        classes=classes,
        preprocessing=graph.preprocessing,
        taps=graph.taps,
        rules=rules,
        measured=measured,
        methods=methods,
    )
    write_folder(out, files | {MANIFEST_FILE: manifest.model_dump_json(indent=1).encode()})
    return manifest
