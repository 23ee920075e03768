"""`export`: from a model and labelled images to a bundle."""

import logging
from pathlib import Path

import onnx

from sightcheck.export.classification.class_names import told_apart
from sightcheck.export.classification.fitting import fit_classifier
from sightcheck.export.classification.inference import Progress
from sightcheck.export.classification.mix import LiveMix
from sightcheck.export.classification.options import MethodOptions
from sightcheck.export.dataset import classes_from_folders, has_names_of_its_own, read_classes
from sightcheck.export.evaluation import fingerprints
from sightcheck.export.fitting.fitted import Fitted
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.graphs.precision import Converter
from sightcheck.export.preprocessing.stated import Settings, Stated
from sightcheck.export.probe import make_probe
from sightcheck.export.segmentation.fitting import fit_segmenter
from sightcheck.export.wrapping import wrap_as_stated
from sightcheck.export.writer import require_writable, tables_graph, write_folder
from sightcheck.runtime.bundle import probe
from sightcheck.runtime.bundle.files import MODEL_FILE, TABLES_FILE, TENSORRT_EXTRA, content_hash, extra_file
from sightcheck.runtime.bundle.manifest import FORMAT, MANIFEST_FILE, Manifest
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.rules import AllowedClasses, Rules, read_rules

log = logging.getLogger(__name__)

MIN_EFFORT, MAX_EFFORT = 0.05, 10


def export_bundle(
    model: Path,
    data: Path,
    out: Path,
    *,
    classes_file: Path | None,
    flags: Settings,
    model_config: bool,
    train_data: Path | None,
    rules_file: Path | None,
    effort: float,
    methods: MethodOptions,
    converter: Converter,
    progress: Progress,
    mix: LiveMix,
) -> Manifest:
    if not MIN_EFFORT <= effort <= MAX_EFFORT:
        raise SightcheckError(f"--effort is {effort}: choose from {MIN_EFFORT} to {MAX_EFFORT}.")
    graph, stated = wrap_as_stated(model, flags, model_config)
    require_writable(out, model)
    classes = _name_classes(graph, classes_file, stated, data)
    rules = read_rules(rules_file) if rules_file else Rules()
    AllowedClasses(rules, classes)  # a misspelt class is refused now, not on the device
    methods.require_suited(graph.upsampling is not None, train_data)
    if graph.upsampling and mix:
        raise SightcheckError("--mix and --watch are for classifiers: leave them out for a segmenter.")
    if graph.upsampling:
        fitted = fit_segmenter(graph, data, classes, flags, methods.calibrator, converter, effort, progress)
    else:
        fitted = fit_classifier(graph, data, classes, train_data, flags, methods, converter, effort, progress, mix)
    return _write(out, model.stem, fitted, classes, rules)


def _name_classes(graph: Graph, classes_file: Path | None, stated: Stated, data: Path) -> list[str]:
    if classes_file:
        return read_classes(classes_file, graph.classes)
    if stated.names and len(stated.names) == graph.classes:  # one sigmoid has a single name
        names = told_apart(stated.names)
        if graph.upsampling or not has_names_of_its_own(data, names):
            log.info("Read from %s: %d class names", stated.origin, len(names))
            return names
        log.warning(
            "%s does not use the class names in %s, so its own are taken, in sorted order.", data, stated.origin
        )
    return list(map(str, range(graph.classes))) if graph.upsampling else classes_from_folders(data, graph.classes)


def _write(out: Path, name: str, fitted: Fitted, classes: list[str], rules: Rules) -> Manifest:
    extras = fitted.extras | {fingerprints.EXTRA: tables_graph(fingerprints.take_fingerprints(fitted.image_stats))}
    conversion = fitted.graph.conversion
    other_forms = {TENSORRT_EXTRA: conversion.tensorrt} if conversion.tensorrt else {}
    extras |= other_forms | {probe.EXTRA: tables_graph(make_probe(fitted.graph.content, other_forms.values()))}
    converted = {"accuracy_lost": conversion.accuracy_lost, "advice": fitted.measured.advice + conversion.advice}
    files = {MODEL_FILE: fitted.graph.content, TABLES_FILE: tables_graph(fitted.tables)}
    files |= {extra_file(extra): content for extra, content in extras.items()}
    hashes = {file: content_hash(content) for file, content in files.items()}
    framing = fitted.graph.preprocessing.framing
    identity = hashes, classes, framing, rules, fitted.methods, fitted.segmentation, *fitted.measured.watched
    version = content_hash(repr(identity).encode())[:8]
    manifest = Manifest(
        format=FORMAT,
        model=f"{name}-{version}",
        task="segmentation" if fitted.segmentation else "classification",
        sha256=hashes,
        classes=classes,
        preprocessing=fitted.graph.preprocessing,
        taps=fitted.graph.taps,
        rules=rules,
        measured=fitted.measured.model_copy(update=converted),
        precision=conversion.precision,
        methods=fitted.methods,
        segmentation=fitted.segmentation,
        outputs={
            output.name: [side.dim_value for side in output.type.tensor_type.shape.dim[1:]]
            for output in onnx.load_from_string(fitted.graph.content).graph.output
        },
    )
    write_folder(out, files | {MANIFEST_FILE: manifest.model_dump_json(indent=1).encode()})
    return manifest
