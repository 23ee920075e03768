"""Reads the metadata that Ultralytics writes into an ONNX file, as Python literals."""

import ast
from collections.abc import Callable, Mapping

from pydantic import TypeAdapter

from sightcheck.export.options import InputOptions, ModelConfig

ORIGIN = "the model's metadata"
REFUSALS = {"obb": "gives turned boxes, which are not supported: give a detector whose boxes are upright."}


Conventions = Mapping[str, Callable[[tuple[int, int] | None], InputOptions]]
"""By Ultralytics' name for a task, how it prepares pictures for a model of a given size."""


def read_ultralytics(metadata: dict[str, str], conventions: Conventions) -> ModelConfig | None:
    if "names" not in metadata or not metadata.keys() & {"task", "stride"}:
        return None
    if (task := metadata.get("task", "")) in REFUSALS:
        return ModelConfig(ORIGIN, InputOptions(), refusal=f"is an Ultralytics {task} model, and {REFUSALS[task]}")
    listed = ast.literal_eval(metadata["names"])
    numbered = TypeAdapter(dict[int, str | int]).validate_python(
        dict(enumerate(listed)) if isinstance(listed, list) else listed
    )
    names, settings = [str(name) for _, name in sorted(numbered.items())], InputOptions()
    if task in conventions:  # YOLOv5 names no task, and normalises in another way
        size = None
        if "imgsz" in metadata:
            sides = ast.literal_eval(metadata["imgsz"])
            size = TypeAdapter(tuple[int, int]).validate_python((sides, sides) if isinstance(sides, int) else sides)
        settings = conventions[task](size)
    return ModelConfig(ORIGIN, settings, names, outputs=len(names))
