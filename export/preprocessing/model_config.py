"""Reads what a model's metadata, or the config files beside it, say of it."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
from pydantic import ValidationError

from sightcheck.export.graphs.graph import UserModel
from sightcheck.export.graphs.inputs import ImageInput
from sightcheck.export.options import InputOptions, ModelConfig
from sightcheck.export.preprocessing.hugging_face import is_hugging_face, read_config, read_processor, read_side_limits
from sightcheck.export.preprocessing.timm import is_timm, read_timm
from sightcheck.export.preprocessing.ultralytics import ORIGIN, Conventions, read_ultralytics
from sightcheck.runtime.common.errors import SightcheckError, brief, first_problem
from sightcheck.runtime.common.text_files import read_text
from sightcheck.runtime.frames.resize import STRETCH, Framing

log = logging.getLogger(__name__)

CONFIG_FILE, PROCESSOR_FILE = "config.json", "preprocessor_config.json"
MAX_CONFIG_MEGABYTES = 16
UNREADABLE = (SightcheckError, ValueError, LookupError, TypeError, SyntaxError, ArithmeticError, RecursionError)
NOTHING = ModelConfig("", InputOptions())


def read_model_config(model: UserModel, size: tuple[int, int] | None, conventions: Conventions) -> ModelConfig:
    """`size` is the user's, for a model whose own is open. The metadata wins over the files."""
    try:
        config = read_ultralytics({entry.key: entry.value for entry in model.proto.metadata_props}, conventions)
    except UNREADABLE as error:
        config = _ignored(ORIGIN, error)
    if config and config.refusal:
        raise SightcheckError(f"{model.path} {config.refusal}")
    image = model.image
    config = config or _read_files(model.path, image.size if all(image.size) else size)
    # A multi-label model that was exported at another size is still one.
    if difference := _other_width(config, model.graph) or (None if config.refusal else _other_size(config, image)):
        warn_of_mismatch(config, difference)
        return NOTHING
    return replace(config, settings=InputOptions()) if config.refusal and all(image.size) else config


def framing_of(settings: InputOptions, rounds_down: bool = False) -> Framing:
    resize = settings.resize or ("short-side" if settings.crop else STRETCH.resize)
    framing = Framing(resize, settings.crop or STRETCH.crop, settings.interpolation or STRETCH.interpolation)
    return replace(framing, rounds_down=rounds_down and not framing.keeps_all)


def _read_files(model: Path, size: tuple[int, int] | None) -> ModelConfig:
    folder = model.parent
    if folder.absolute().name == "onnx" and not (folder / CONFIG_FILE).exists():  # as on the Hugging Face Hub
        folder = folder.absolute().parent
    fields, processor = (_read_json(folder / name) for name in (CONFIG_FILE, PROCESSOR_FILE))
    config, origin = NOTHING, str(folder / CONFIG_FILE)
    try:
        if is_timm(fields):
            refusal = read_config(fields, origin).refusal  # Transformers can wrap a timm model
            return replace(read_timm(fields, origin, size), refusal=refusal)
        if is_hugging_face(fields):
            config = read_config(fields, origin)
    except UNREADABLE as error:
        return _ignored(origin, error)
    if not processor:
        return config
    try:
        origin = f"{origin} and {PROCESSOR_FILE}" if config.origin else str(folder / PROCESSOR_FILE)
        settings, limits = read_processor(processor, fields), read_side_limits(processor)
        if limits:  # a bundle has one size
            settings = replace(settings, size=size or settings.size, resize="stretch")
        return replace(config, origin=origin, settings=settings, rounds_down=True, side_limits=None if size else limits)
    except UNREADABLE as error:
        _ignored(folder / PROCESSOR_FILE, error)
        return config


def _read_json(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(read_text(path, MAX_CONFIG_MEGABYTES)) if path.is_file() else None
    except UNREADABLE as error:
        fields = _ignored(path, error)
    return fields if isinstance(fields, dict) else {}


def _ignored(origin: Path | str, error: Exception) -> ModelConfig:
    """A file that cannot be read is no error, since the flags can say it all and the search finds the usual cases."""
    problem = first_problem(error) if isinstance(error, ValidationError) else brief(error)
    log.warning("Ignoring %s (%s): give the preprocessing by flags.", origin, problem)
    return NOTHING


def _other_size(config: ModelConfig, image: ImageInput) -> str | None:
    size = config.settings.size
    if size and any(fixed not in (0, side) for fixed, side in zip(image.size, size, strict=True)):
        return f"takes {size[0]} by {size[1]} pixels, and the model {image.size[0]} by {image.size[1]}"
    return None


def _other_width(config: ModelConfig, graph: onnx.GraphProto) -> str | None:
    weights = [*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)]
    if config.width and not any(config.width in tensor.dims for tensor in weights):
        return f"has a layer of {config.width} features, which the model lacks"
    return None


def warn_of_mismatch(config: ModelConfig, difference: str) -> None:
    flags = replace(config.settings, size=None).as_flags()
    remedy = f" If its preprocessing is right all the same, give {flags}" if flags else ""
    log.warning("Ignoring %s, which seems to be of another model: that one %s.%s", config.origin, difference, remedy)
