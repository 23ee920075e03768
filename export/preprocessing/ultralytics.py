"""Reads the metadata that Ultralytics writes into an ONNX file, as Python literals."""

import ast

from pydantic import TypeAdapter

from sightcheck.export.graphs.outputs import NO_DETECTORS
from sightcheck.export.preprocessing.stated import Settings, Stated
from sightcheck.runtime.frames.resize import Resize

ORIGIN = "the model's metadata"
DETECTORS = {"detect", "segment", "pose", "obb"}


def read_ultralytics(metadata: dict[str, str]) -> Stated | None:
    if "names" not in metadata or not metadata.keys() & {"task", "stride"}:
        return None
    if (task := metadata.get("task")) in DETECTORS:
        return Stated(ORIGIN, Settings(), refusal=f"is an Ultralytics {task} model. {NO_DETECTORS}")
    listed = ast.literal_eval(metadata["names"])
    numbered = TypeAdapter(dict[int, str | int]).validate_python(
        dict(enumerate(listed)) if isinstance(listed, list) else listed
    )
    names, settings = [str(name) for _, name in sorted(numbered.items())], Settings()
    if task == "classify":  # YOLOv5 names no task, and normalises in another way
        size = None
        if "imgsz" in metadata:
            sides = ast.literal_eval(metadata["imgsz"])
            size = TypeAdapter(tuple[int, int]).validate_python((sides, sides) if isinstance(sides, int) else sides)
        resize: Resize = "stretch" if size and size[0] != size[1] else "short-side"
        settings = Settings(size, resize, interpolation="bilinear", mean=(0, 0, 0), std=(1, 1, 1))
    return Stated(ORIGIN, settings, names, outputs=len(names))
