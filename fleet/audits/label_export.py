"""`audit labels`: the labelled frames as a folder that `export --data` and `evaluate` read."""

import hashlib
import io
import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from sqlalchemy import Connection, Select, select

from sightcheck.fleet.audits.assignment import class_names
from sightcheck.fleet.audits.first_labels import CLASS_LIST
from sightcheck.fleet.audits.folders import chosen_scope, require_empty, require_one_kind
from sightcheck.fleet.audits.schema import images, labellers, samples, spare_answers
from sightcheck.fleet.database import open_database
from sightcheck.fleet.options import LabelOptions
from sightcheck.runtime.common.disk import drafted
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.folders import folder_name
from sightcheck.runtime.messages.audit_sample import AT_POINTS, MODEL_NUMBERING, WHOLE_IMAGE, WITH_BOXES, image_format

IGNORE = 255
SPOT = 0.005
"""A point's reach in its mask, as a share of the longer side. A single pixel would be lost in resizing."""
SHORTFALL = 0.05
"""The share of a camera's frames that a thinned set may leave without a frame of their kind."""


def write_labels(out: Path, options: LabelOptions) -> tuple[int, int]:
    """Returns how many frames were written, and how many are labelled."""
    require_empty(out)
    stored = select(samples).join(images, images.c.sample == samples.c.id).where(*chosen_scope(options).conditions())
    with open_database(options.db, create=False) as engine, engine.connect() as connection:
        labelled = _settled(connection, stored.where(samples.c.answered.is_not(None)))
        if options.for_training:
            labelled = _for_training(connection, stored) | labelled
        if not (rows := list(labelled.values())):
            raise SightcheckError(
                "No stored image has a settled blind label: check --db and the filters, label some, or give "
                "--for-training."
            )
        require_one_kind(rows)
        chosen = rows if options.all or options.for_training else _fair(rows)
        with drafted(out) as draft:
            _write(connection, draft / "train" if options.for_training else draft, chosen)
    return len(chosen), len(rows)


def _for_training(connection: Connection, stored: Select[Any]) -> dict[int, Any]:
    """The labels that are no truth to measure a model by: made from pre-labels, or for frames picked by hand."""
    rest, spare = [column for column in samples.c if column.name != "labels"], spare_answers.c
    unbarred = labellers.c.id == spare.labeller, labellers.c.overrule.is_distinct_from("barred")
    spares = stored.with_only_columns(*rest, spare.labels).where(spare.sample == samples.c.id, *unbarred)
    trained = stored.with_only_columns(*rest, samples.c.training_labels.label("labels"))
    return _settled(connection, trained) | _settled(connection, spares.order_by(spare.blind))


def _settled(connection: Connection, query: Select[Any]) -> dict[int, Any]:
    rows = connection.execute(query)
    return {row.id: row for row in rows if row.labels == [] or any(label is not None for label in row.labels or ())}


def _fair(rows: Sequence[Any]) -> list[Any]:
    """Undoes the device's preference for hard frames: each frame's chance, over the mean chance in its slot."""
    if not (rows := [row for row in rows if row.usual_share]):
        raise SightcheckError("Every labelled frame was drawn for a candidate's dispute: label more, or give --all.")
    weights = np.array([row.chance * row.usual_share * row.frames for row in rows])
    is_scored = [bool(row.labels or row.boxes) for row in rows]  # a rightly empty frame adds to no figure
    level = _level(np.sort(weights[is_scored] if any(is_scored) else weights))
    return [row for row, weight in zip(rows, weights, strict=True) if random.Random(row.key).random() < level / weight]


def _level(weights: np.ndarray) -> float:
    """Of rising weights, the one to thin down to. Thinning to the least would lose most labels to one frame."""
    stood_for = np.cumsum(1 / weights)
    shortfall = stood_for - np.arange(1, len(weights) + 1) / weights
    return float(weights[shortfall <= SHORTFALL * stood_for[-1]][-1])


def _write(connection: Connection, folder: Path, rows: Sequence[Any]) -> None:
    names = class_names(connection, rows[0].class_list)
    folder.mkdir(parents=True)
    (folder / CLASS_LIST).write_text("".join(f"{name}\n" for name in names), "utf-8")
    for row in rows:
        if not (image := connection.execute(select(images).where(images.c.sample == row.id)).first()):
            continue  # it has just expired
        # Named alike in every export, so that folders can be joined.
        stem = hashlib.sha256(row.key.encode()).hexdigest()[:16]
        for path, content in LAYOUTS[row.question](row, names, image, stem).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)


def _in_class_folder(row: Any, names: list[str], image: Any, stem: str) -> dict[Path, bytes]:
    return {Path(folder_name(names[row.labels[0]]), f"{stem}.{image_format(image.data)}"): image.data}


def _with_mask(row: Any, names: list[str], image: Any, stem: str) -> dict[Path, bytes]:
    if len(names) > IGNORE:
        raise SightcheckError(f"A mask holds at most {IGNORE} classes, and this model has {len(names)}.")
    width, height = image.width, image.height
    mask, reach = np.full((height, width), IGNORE, np.uint8), math.floor(SPOT * max(width, height))
    for (across, down), label in zip(row.points, row.labels, strict=True):
        x, y = int(across * width), int(down * height)
        if label is not None:
            mask[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1] = label
    (notes := PngInfo()).add_text(MODEL_NUMBERING, "model")
    Image.fromarray(mask).save(png := io.BytesIO(), "PNG", pnginfo=notes)
    return {Path(f"images/{stem}.{image_format(image.data)}"): image.data, Path(f"masks/{stem}.png"): png.getvalue()}


def _as_pascal_voc(row: Any, names: list[str], image: Any, stem: str) -> dict[Path, bytes]:
    """Of the formats with a file for each image, the one that can mark a region as ignored."""

    def add(parent: ElementTree.Element, tag: str, **fields: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for name, value in fields.items():
            ElementTree.SubElement(element, name).text = str(value)
        return element

    name, root, sides = (
        f"{stem}.{image_format(image.data)}",
        ElementTree.Element("annotation"),
        (image.width, image.height),
    )
    add(root, "filename").text = name
    add(root, "size", width=image.width, height=image.height, depth=3)
    for *corners, label, ignored in row.labels:
        pixels = (round(share * side, 1) for share, side in zip(corners, sides * 2, strict=True))
        element = add(root, "object", name=names[label], difficult=ignored)
        add(element, "bndbox", **dict(zip(("xmin", "ymin", "xmax", "ymax"), pixels, strict=True)))
    return {
        Path("images", name): image.data,
        Path("annotations", f"{stem}.xml"): ElementTree.tostring(root, "utf-8"),
        Path("labelmap.txt"): "".join(f"{each}:::\n" for each in names).encode(),
    }


LAYOUTS = {WHOLE_IMAGE: _in_class_folder, AT_POINTS: _with_mask, WITH_BOXES: _as_pascal_voc}
"""For each question, the files that hold a frame and its labels."""
