"""Wraps a model as the flags say, and where they are silent, as its metadata or the config files beside it say."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
from pydantic import ValidationError

from sightcheck.export.graphs.graph import Graph, load_model, wrap_model
from sightcheck.export.graphs.inputs import ImageInput, image_input
from sightcheck.export.graphs.outputs import refuse_boxes
from sightcheck.export.preprocessing.hugging_face import is_hugging_face, read_config, read_processor
from sightcheck.export.preprocessing.stated import Settings, Stated
from sightcheck.export.preprocessing.timm import is_timm, read_timm
from sightcheck.export.preprocessing.ultralytics import ORIGIN, read_ultralytics
from sightcheck.runtime.common.errors import SightcheckError, brief, first_problem
from sightcheck.runtime.common.text_files import read_text

log = logging.getLogger(__name__)

CONFIG_FILE, PROCESSOR_FILE = "config.json", "preprocessor_config.json"
MAX_CONFIG_MEGABYTES = 16
UNREADABLE = (SightcheckError, ValueError, LookupError, TypeError, SyntaxError, ArithmeticError, RecursionError)
NOTHING = Stated("", Settings())


def wrap_as_stated(path: Path, flags: Settings, read_files: bool) -> tuple[Graph, Stated]:
    """The graph, and what was taken from the model's files."""
    stated = _read_stated(path, flags) if read_files else NOTHING
    graph = _wrap(path, stated.settings.left_by(flags), flags)
    if stated.outputs and max(stated.outputs, 2) != graph.classes:
        _warn_of_stranger(stated, f"has {stated.outputs} classes, and the model {graph.classes}")
        stated, graph = NOTHING, _wrap(path, Settings(), flags)
    if stated.refusal:
        raise SightcheckError(f"{path} {stated.refusal}")

    taken = stated.settings.left_by(flags)
    if graph.upsampling:
        if not flags.framing.keeps_all:
            raise SightcheckError("A segmenter's mask covers the whole frame: leave out --crop and --resize.")
        if not taken.framing.keeps_all:
            log.warning("A segmenter's mask covers the whole frame, so the crop of %s is left out.", stated.origin)
        taken = replace(taken, resize=None, crop=None)
    elif flags.reduce_labels:
        raise SightcheckError("--reduce-labels is for a segmenter's masks: leave it out for a classifier.")
    if graph.image.takes_bytes:
        taken = replace(taken, rescale=None, mean=None, std=None)
    if taken.given:
        log.info("Read from %s: %s", stated.origin, taken.as_flags())
    chosen = replace(taken, **flags.given)
    framing = replace(chosen.framing, rounds_down=stated.rounds_down and not chosen.framing.keeps_all)
    rest = vars(framing) | {"reduce_labels": bool(graph.upsampling and chosen.reduce_labels)}
    graph = replace(graph, preprocessing=graph.preprocessing.model_copy(update=rest))
    return graph, replace(stated, settings=taken)


def _wrap(path: Path, stated: Settings, flags: Settings) -> Graph:
    chosen = replace(stated, **flags.given)
    return wrap_model(path, *chosen.colours(), chosen.size, bool(chosen.bgr))


def _read_stated(path: Path, flags: Settings) -> Stated:
    model = load_model(path)
    try:
        stated = read_ultralytics({entry.key: entry.value for entry in model.metadata_props})
    except UNREADABLE as error:
        stated = _ignored(ORIGIN, error)
    if stated and stated.refusal:
        raise SightcheckError(f"{path} {stated.refusal}")
    refuse_boxes(model.graph, path)
    image = image_input(model.graph, path)
    stated = stated or _read_files(path, image.size if all(image.size) else flags.size)
    # A multi-label model that was exported at another size is still one.
    if difference := _other_width(stated, model.graph) or (None if stated.refusal else _other_size(stated, image)):
        _warn_of_stranger(stated, difference)
        return NOTHING
    return replace(stated, settings=Settings()) if stated.refusal and all(image.size) else stated


def _read_files(model: Path, size: tuple[int, int] | None) -> Stated:
    folder = model.parent
    if folder.absolute().name == "onnx" and not (folder / CONFIG_FILE).exists():  # as on the Hugging Face Hub
        folder = folder.absolute().parent
    config, processor = (_read_json(folder / name) for name in (CONFIG_FILE, PROCESSOR_FILE))
    stated, origin = NOTHING, str(folder / CONFIG_FILE)
    try:
        if is_timm(config):
            refusal = read_config(config, origin).refusal  # Transformers can wrap a timm model
            return replace(read_timm(config, origin, size), refusal=refusal)
        if is_hugging_face(config):
            stated = read_config(config, origin)
    except UNREADABLE as error:
        return _ignored(origin, error)
    if not processor:
        return stated
    try:
        origin = f"{origin} and {PROCESSOR_FILE}" if stated.origin else str(folder / PROCESSOR_FILE)
        return replace(stated, origin=origin, settings=read_processor(processor, config), rounds_down=True)
    except UNREADABLE as error:
        _ignored(folder / PROCESSOR_FILE, error)
        return stated


def _read_json(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(read_text(path, MAX_CONFIG_MEGABYTES)) if path.is_file() else None
    except UNREADABLE as error:
        fields = _ignored(path, error)
    return fields if isinstance(fields, dict) else {}


def _ignored(origin: Path | str, error: Exception) -> Stated:
    """No error, since the flags can say it all, and the search finds the usual cases."""
    problem = first_problem(error) if isinstance(error, ValidationError) else brief(error)
    log.warning("Ignoring %s (%s): give the preprocessing by flags.", origin, problem)
    return NOTHING


def _other_size(stated: Stated, image: ImageInput) -> str | None:
    size = stated.settings.size
    if size and any(fixed not in (0, side) for fixed, side in zip(image.size, size, strict=True)):
        return f"takes {size[0]} by {size[1]} pixels, and the model {image.size[0]} by {image.size[1]}"
    return None


def _other_width(stated: Stated, graph: onnx.GraphProto) -> str | None:
    weights = [*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)]
    if stated.width and not any(stated.width in tensor.dims for tensor in weights):
        return f"has a layer of {stated.width} features, which the model lacks"
    return None


def _warn_of_stranger(stated: Stated, difference: str) -> None:
    flags = replace(stated.settings, size=None).as_flags()
    remedy = f" If its preprocessing is right all the same, give {flags}" if flags else ""
    log.warning("Ignoring %s, which seems to be of another model: that one %s.%s", stated.origin, difference, remedy)
