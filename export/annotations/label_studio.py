"""Label Studio's exports: JSON, JSON-MIN, CSV and TSV."""

import csv
import json
import logging
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sightcheck.export.annotations.files import DataFolder
from sightcheck.export.annotations.marks import (
    MAX_MEGABYTES,
    MAX_PIXELS,
    Annotations,
    Marks,
    Shape,
    ellipse,
    rectangle,
    require_finite,
    turned,
)
from sightcheck.export.annotations.parsing import MALFORMED, problem, read_json
from sightcheck.export.annotations.uploads import path_in
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.csv_files import open_csv
from sightcheck.runtime.common.errors import SightcheckError, brief
from sightcheck.runtime.frames.image_files import is_image

log = logging.getLogger(__name__)

JSON_SIGNATURE = re.compile(
    rb'\A[^\[{]*\[\s*\{(?=.*?"(data|annotation_id)"\s*:).*?"(annotations|completions|annotation_id)"\s*:', re.DOTALL
)
CSV_SIGNATURE = re.compile(rb"\A(?=.{0,2000}?\bannotation.id\b).{0,2000}?\blead.time\b", re.DOTALL | re.IGNORECASE)
BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement", "history"}
CHOICE_COLUMNS = ("choice", "choices", "label", "class", "category")


class StudioAnswer(NamedTuple):
    """One person's labels for a task."""

    rank: tuple[bool, str]
    """Whether it is marked as the ground truth, and when it was saved."""
    values: list[Any]


class LabellingTask(NamedTuple):
    place: str
    address: str
    """Its image's."""
    answers: list[StudioAnswer]


def read_json_file(file: Path, folder: DataFolder) -> Annotations:
    return _read(file, folder, ((f"Entry {n}", entry) for n, entry in enumerate(read_json(file, MAX_MEGABYTES), 1)))


def read_csv_file(file: Path, folder: DataFolder) -> Annotations:
    csv.field_size_limit(MAX_MEGABYTES << 20)  # one cell holds all of an image's shapes
    if not (table := open_csv(file, lambda row: "annotation_id" in map(_key, row))):
        raise SightcheckError(f"{file} has no header with `annotation_id`: export it from Label Studio again.")
    columns = table.read({_key(heading): column for column, heading in enumerate(table.header) if heading}, True)
    rows = ({name: _decoded(cells[row]) for name, cells in columns.cells.items()} for row in range(len(columns.lines)))
    return _read(file, folder, zip((f"Line {line}" for line in columns.lines), rows, strict=True))


def _key(heading: str) -> str:
    return re.sub("[ -]", "_", heading)


def _decoded(cell: str) -> Any:
    try:
        return json.loads(cell) if cell[:1] in ("[", "{") else cell
    except (ValueError, RecursionError):
        return [None] if re.match(r'\[?\{"', cell) else cell  # shapes that were cut short are refused later


def _read(file: Path, folder: DataFolder, entries: Iterable[tuple[str, Any]]) -> Annotations:
    tasks, images = dict[str, LabellingTask](), dict[Path, Marks]()
    place = "The start"
    try:
        for place, entry in entries:
            task = _full_task(place, entry) if isinstance(entry.get("data"), dict) else _flat_task(place, entry)
            tasks.setdefault(task.address, task._replace(answers=[])).answers.extend(task.answers)
        for place, address, answers in (task for task in tasks.values() if task.answers):
            if (image := folder.image(path_in(address), place, file)) in images:
                raise problem(place, file, f"names {image} a second time: give the images that were uploaded")
            images[image] = _marks(place, max(answers, key=lambda answer: answer.rank).values)
    except MALFORMED as error:
        raise problem(place, file, f"cannot be read ({brief(error)}): export it from Label Studio again") from None
    if len(images) < len(tasks):
        log.warning("Skipped %d tasks of %s that nobody has labelled.", len(tasks) - len(images), file)
    if several := sum(len(task.answers) > 1 for task in tasks.values()):
        log.info("%d tasks of %s have several annotations: taking the ground truth, or the newest.", several, file)
    return Annotations(file, folder.root, images)


def _rank(annotation: dict[str, Any]) -> tuple[bool, str]:
    return bool(annotation.get("ground_truth")), str(annotation.get("updated_at") or annotation.get("created_at") or "")


def _full_task(place: str, entry: dict[str, Any]) -> LabellingTask:
    answers = []
    for annotation in entry.get("annotations") or entry.get("completions") or []:
        if not (annotation.get("was_cancelled") or annotation.get("skipped")):
            # Relations have no value.
            results = [result for result in annotation.get("result") or [] if "value" in result]
            answers.append(StudioAnswer(_rank(annotation), [result | result["value"] for result in results]))
    return LabellingTask(place, _address(entry["data"]), answers)


def _flat_task(place: str, entry: dict[str, Any]) -> LabellingTask:
    """A row of JSON-MIN or CSV, where a choice looks like any text that came with the task."""
    address = _address(entry)
    own = {name: value for name, value in entry.items() if name not in BOOKKEEPING and value != address}
    texts = {name: value for name, value in own.items() if isinstance(value, str)}
    chosen = [texts[name] for name in CHOICE_COLUMNS if name in texts] or texts.values()
    values = [{"choices": [text]} for text in chosen if text]
    for value in own.values():
        parts = value if isinstance(value, list) else [value] if isinstance(value, dict) else []
        values += [part for part in parts if not isinstance(part, str | int | float | list)]
    return LabellingTask(place, address, [StudioAnswer(_rank(entry), values)] if entry.get("annotation_id") else [])


def _address(data: dict[str, Any]) -> str:
    for value in data.get("image"), *data.values():
        if isinstance(value, str) and is_image(Path(path_in(value))):
            return value
    raise ValueError("it names no image")


def _marks(place: str, values: list[Any]) -> Marks:
    marks = Marks(place, [], [])
    for value in values:
        names: Any = next((value[key] for key in value if key.endswith("labels") and key != "keypointlabels"), [])
        if names and (shape := _shape(str(names[0]).strip(), value)):
            marks.shapes.append(shape)
        elif not value.keys() & {"x", "points", "rle"}:  # with those, the choice is about one shape
            chosen = [*value.get("choices", []), *(branch[-1] for branch in value.get("taxonomy", []))]
            marks.tags.extend(str(name).strip() for name in chosen)
    return marks


def _shape(name: str, value: dict[str, Any]) -> Shape | None:
    """Numbers are percentages. A box turns about its first corner, and an ellipse about its centre."""
    size = np.array([value.get("original_width") or 1, value.get("original_height") or 1], float)
    if "rle" in value:
        if not 0 < size.prod() <= MAX_PIXELS:
            raise ValueError("a brush stroke has too large a picture")
        return Shape(name, rectangle(0, 0, 1, 1), partial(_unpack, bytes(map(int, value["rle"])), *map(int, size)))
    if "points" in value:
        return Shape(name, require_finite(np.array(value["points"], float)) / 100)
    if not value.keys() & {"radiusX", "height"}:
        return None
    x, y = float(value["x"]), float(value["y"])
    if "radiusX" in value:
        outline = ellipse(x, y, float(value["radiusX"]), float(value["radiusY"]))
    else:
        outline = rectangle(x, y, x + float(value["width"]), y + float(value["height"]))
    pixels = turned(require_finite(outline) * size, float(value.get("rotation") or 0), size * (x, y))
    return Shape(name, require_finite(pixels / size / 100))


def _unpack(packed: bytes, width: int, height: int) -> Array:
    """The brush's RGBA picture is a stream of bits: a header, then runs of one value and stretches of plain values."""
    bits, position = f"{int.from_bytes(packed, 'big'):0{8 * len(packed)}b}", 0

    def take(count: int) -> int:
        nonlocal position
        if (position := position + count) > len(bits):
            raise SightcheckError("A brush stroke in Label Studio's file is cut short: export it again.")
        return int(bits[position - count : position], 2)

    total, value_bits, length_bits = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if total != 4 * width * height:
        raise SightcheckError("A brush stroke in Label Studio's file does not fit its picture: export it again.")
    levels, filled = np.zeros(total + 2**16, bool), 0
    while filled < total:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        levels[filled : filled + length] = np.array([take(value_bits) for _ in range(1 if repeats else length)]) > 127
        filled += length
    return levels[3:total:4].reshape(height, width)
