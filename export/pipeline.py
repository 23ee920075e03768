"""`export`: from a model and labelled images to a bundle."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from sightcheck.export.class_lists import read_classes
from sightcheck.export.class_names import told_apart
from sightcheck.export.dataset import Sources
from sightcheck.export.evaluation import fingerprints
from sightcheck.export.exporter import Fitted
from sightcheck.export.fitting.near_duplicates import effective_count
from sightcheck.export.graphs.bf16 import require_bf16
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.options import BEST, FitOptions, HeadOptions, InputOptions, ModelConfig, Progress
from sightcheck.export.probe import make_probe
from sightcheck.export.registry import TASK_OPTIONS, exporter_for
from sightcheck.export.unlabelled import fit_unlabelled, require_no_use_of_labels
from sightcheck.export.wrapping import wrap_as_stated
from sightcheck.export.writer import require_writable, tables_graph, write_folder
from sightcheck.kernels.pictures import BRIGHTNESS, SHARPNESS
from sightcheck.runtime.backends.profiles import load_profile
from sightcheck.runtime.backends.start import choose_backend
from sightcheck.runtime.bundle import probe
from sightcheck.runtime.bundle.files import MODEL_FILE, TABLES_FILE, TENSORRT_EXTRA, content_hash, extra_file
from sightcheck.runtime.bundle.manifest import FORMAT, MANIFEST_FILE, Manifest, Measured
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.rules import AllowedClasses, Rules, read_rules
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.session.options import ModelOptions
from sightcheck.runtime.tasks.registry import TASKS

log = logging.getLogger(__name__)


def export_bundle(
    model: Path, data: Sources, unlabelled: Sequence[str], out: Path, options: FitOptions, progress: Progress
) -> Manifest:
    if bool(data) == bool(unlabelled):
        raise SightcheckError(
            "Give either --data with labelled images, or --unlabelled with a folder, video or camera."
        )
    if engine := None if options.engine is None else load_profile(options.engine).only("tensorrt"):
        choose_backend(engine)  # refused before the long work
    if options.precision == "bf16":
        require_bf16()
    graph, config = wrap_as_stated(
        model, InputOptions.within(options), options.model_config, HeadOptions.within(options)
    )
    require_writable(out, model)
    classes = (
        read_classes(options.classes, graph.classes or None) if options.classes else _name_classes(graph, config, data)
    )
    rules = read_rules(options.rules) if options.rules else Rules()
    _require_suited(options, rules, graph.task)
    exporter = exporter_for(graph.task)
    if unlabelled:
        require_no_use_of_labels(options, TASK_OPTIONS[graph.task])
        if rules.boxes:
            raise SightcheckError(f"The limits on boxes in {options.rules} need labels: remove them, or give --data.")
        fitted, classes = fit_unlabelled(exporter, graph, unlabelled, classes, config, options, progress)
        AllowedClasses(rules, classes)
    else:
        graph, classes = exporter.settle(graph, data, classes, config, options, progress)
        AllowedClasses(rules, classes)  # a misspelt class is refused now, not on the device
        fitted = exporter.fit(graph, data, classes, options, progress)

    graph, files = fitted.graph, _files(fitted)
    manifest = Manifest(
        format=FORMAT,
        model=model.stem,
        task=graph.task,
        sha256={file: content_hash(content) for file, content in files.items()},
        classes=classes,
        preprocessing=graph.preprocessing,
        taps=graph.taps,
        rules=rules,
        measured=_measured(fitted),
        precision=options.precision,
        outputs={
            output.name: [side.dim_value for side in output.type.tensor_type.shape.dim[1:]]
            for output in onnx.load_from_string(graph.content).graph.output
        },
        **fitted.records,
    )
    # State, approved conditions and audits go by the version, so the hash keeps two bundles of one name apart.
    manifest = manifest.model_copy(update={"model": f"{options.name or model.stem}-{version_of(manifest)}"})
    write_folder(out, files | {MANIFEST_FILE: manifest.model_dump_json(indent=1).encode()})
    try:
        if engine:  # loading builds it into this machine's cache
            LoadedModel.open(out, ModelOptions(), profile=engine)
    except SightcheckError as error:
        raise SightcheckError(f"The bundle {out} was written, but has no working engine. {error}") from None
    return manifest


def version_of(manifest: Manifest) -> str:
    """A hash of all that decides a bundle's answers, as canonical JSON.

    Fields at their defaults are left out, so that a release that adds one renames no model.
    """
    fields = manifest.model_dump(mode="json", exclude={"format", "model", "taps", "outputs"}, exclude_defaults=True)
    fields["measured"] = fields["measured"].get("watched")  # the rest is advice, or follows from the hashed tables
    return content_hash(json.dumps(fields, sort_keys=True, separators=(",", ":")).encode())[:8]


def _name_classes(graph: Graph, config: ModelConfig, data: Sources) -> list[str]:
    names, origin = (graph.names, "the model's graph") if graph.names else (config.names or [], config.origin)
    own = told_apart(names) if names and graph.has_classes(len(names)) else None  # one sigmoid has a single name
    classes = exporter_for(graph.task).name_classes(data, own, graph) if data else own or []
    if classes is own:
        log.info("Read from %s: %d class names", origin, len(classes))
    elif own:
        log.warning("%s does not use the class names in %s, so its own are taken, in sorted order.", data, origin)
    return classes


def _require_suited(options: FitOptions, rules: Rules, task: str) -> None:
    if rules.boxes and not exporter_for(task).has_boxes:
        raise SightcheckError(f"{options.rules} limits boxes, and a {TASKS[task].noun} has none: remove those rules.")
    if options.calibrator not in (None, *(names := (*exporter_for(task).calibrators, BEST))):
        raise SightcheckError(f"--calibrator is {options.calibrator!r}: choose {', '.join(names)}.")
    for other, group in TASK_OPTIONS.items():
        for option in group.declared():
            is_foreign = not hasattr(TASK_OPTIONS[task], option.name) and option.name not in group.ignored_elsewhere
            if is_foreign and getattr(options, option.name) not in (option.default, [], {}):
                raise SightcheckError(
                    f"--{option.name.replace('_', '-')} is for {TASKS[other].noun}s, and the model is a "
                    f"{TASKS[task].noun}: leave it out."
                )


def _files(fitted: Fitted) -> dict[str, bytes]:
    graph, prints = fitted.graph, fingerprints.take_fingerprints(fitted.calibration.image_stats)
    other_forms = {TENSORRT_EXTRA: graph.conversion.tensorrt} if graph.conversion.tensorrt else {}
    extras = {**fitted.extras, fingerprints.EXTRA: tables_graph(prints), **other_forms}
    extras[probe.EXTRA] = tables_graph(make_probe(graph))
    files = {MODEL_FILE: graph.content, TABLES_FILE: tables_graph(fitted.tables)}
    return files | {extra_file(extra): content for extra, content in extras.items()}


def _measured(fitted: Fitted) -> Measured:
    (_, _, image_stats, scenes), conversion = fitted.calibration, fitted.graph.conversion
    brightness, sharpness = np.quantile(image_stats[:, [BRIGHTNESS, SHARPNESS]], [0.01, 0.99], axis=0).T
    return Measured(
        images=len(scenes),
        distinct_images=round(effective_count(scenes)),
        brightness=tuple(brightness),
        sharpness=tuple(sharpness),
        advice=fitted.advice + conversion.advice,
        accuracy_lost=conversion.accuracy_lost,
        **fitted.measured,
    )
