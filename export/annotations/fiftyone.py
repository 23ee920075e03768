"""FiftyOne's `labels.json`, with a class or with boxes for each image."""

import logging
import re
from pathlib import Path
from typing import Any

from sightcheck.export.annotations.files import DataFolder
from sightcheck.export.annotations.marks import MAX_MEGABYTES, Annotations, Marks, Shape, rectangle, require_finite
from sightcheck.export.annotations.parsing import MALFORMED, problem, read_json
from sightcheck.runtime.common.errors import SightcheckError, brief

log = logging.getLogger(__name__)

SIGNATURE = re.compile(rb'\A[^\[{]*\{\s*("classes"\s*:.*?)?"labels"\s*:\s*\{', re.DOTALL)


def read(file: Path, folder: DataFolder) -> Annotations:
    content = read_json(file, MAX_MEGABYTES)
    labels, listed = content.get("labels"), content.get("classes") or []
    if not (isinstance(labels, dict) and isinstance(listed, list)):
        raise SightcheckError(f"{file} is not FiftyOne's, which has a list `classes` and a table `labels`: correct it.")
    classes, images = [str(name).strip() for name in listed], {}
    for key, targets in labels.items():
        place = f"The entry {key[:200]!r}"
        if (image := folder.image(f"data/{key}", place, file)) in images:
            raise problem(place, file, f"names {image} a second time: list each image once")
        try:
            images[image] = _marks(place, targets, classes)
        except MALFORMED as error:
            raise problem(place, file, f"cannot be read ({brief(error)}): export it again") from None
    if (bare := list(labels.values()).count(None)) and any(marks.shapes for marks in images.values()):
        log.warning(
            "%d of the %d images in %s have no labels, and count as showing no objects.", bare, len(labels), file
        )
    return Annotations(file, folder.root, images, classes, classes)


def _marks(place: str, targets: Any, classes: list[str]) -> Marks:
    marks = Marks(place, [], [])
    for target in targets if isinstance(targets, list) else [] if targets is None else [targets]:
        fields = target if isinstance(target, dict) else {"label": target}
        label = fields["label"]
        if classes and (isinstance(label, int | float) or (label.isdecimal() and label not in classes)):
            if not 0 <= int(label) < len(classes):
                raise ValueError(f"`classes` has no number {label}")
            label = classes[int(label)]
        if "bounding_box" in fields:
            left, top, width, height = map(float, fields["bounding_box"])
            outline = require_finite(rectangle(left, top, left + width, top + height))
            is_crowd = bool((fields.get("attributes") or {}).get("iscrowd"))
            marks.shapes.append(Shape(str(label).strip(), outline, is_crowd=is_crowd))
        else:
            marks.tags.append(str(label).strip())
    return marks
