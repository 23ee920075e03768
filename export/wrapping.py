"""Finds a model's task and wraps it: as the flags say, and where they are silent, as the model's own files say."""

import logging
from dataclasses import replace
from pathlib import Path

from sightcheck.export.graphs.graph import Graph, UserModel
from sightcheck.export.options import HeadOptions, InputOptions, ModelConfig
from sightcheck.export.preprocessing.model_config import NOTHING, framing_of, read_model_config, warn_of_mismatch
from sightcheck.export.registry import exporter_for, exporters
from sightcheck.runtime.common.errors import SightcheckError

log = logging.getLogger(__name__)


def wrap_as_stated(
    path: Path, flags: InputOptions, read_files: bool, chosen: HeadOptions | None = None
) -> tuple[Graph, ModelConfig]:
    """The graph, and what the model's files say of it, with the settings that they and the flags come to."""
    model, conventions = (
        UserModel(path, chosen),
        {name: how for each in exporters() for name, how in each.ultralytics.items()},
    )
    config = read_model_config(model, flags.size, conventions) if read_files else NOTHING
    graph = wrap_model(model, replace(config.settings.left_by(flags), **flags.given))
    if config.outputs and not graph.has_classes(max(config.outputs, 2)):
        warn_of_mismatch(config, f"has {config.outputs} classes, and the model {graph.classes}")
        config, graph = NOTHING, wrap_model(UserModel(path, chosen), flags)
    if config.refusal:
        raise SightcheckError(f"{path} {config.refusal}")

    taken = exporter_for(graph.task).suit_input(replace(config, settings=config.settings.left_by(flags)), flags)
    if graph.image.takes_bytes:
        taken = replace(taken, rescale=None, mean=None, std=None)
    if taken.given:
        log.info("Read from %s: %s", config.origin, taken.as_flags())
    settings = replace(taken, **flags.given)
    on_host = vars(framing_of(settings, config.rounds_down)) | {"reduce_labels": bool(settings.reduce_labels)}
    graph = replace(graph, preprocessing=graph.preprocessing.model_copy(update=on_host))
    return graph, replace(config, settings=settings)


def wrap_model(model: UserModel, settings: InputOptions) -> Graph:
    """The graph of the first task that recognises the model's outputs."""
    model.add_input(settings)
    for exporter in exporters():
        if graph := exporter.wrap(model):
            return graph
    forms = ", nor ".join(each.output_form for each in exporters())
    several = " If one of several heads is, choose it with --output." * (len(model.outputs) > 1)
    raise SightcheckError(
        f"{model.path} gives {model.describe_outputs()}, which is not supported: it is not {forms}.{several}"
    )
