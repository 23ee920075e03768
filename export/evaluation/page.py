"""Writes the report: one HTML file that needs no other."""

import base64
from pathlib import Path
from typing import Any

import cv2
from jinja2 import Environment, PackageLoader, StrictUndefined

from sightcheck.export.evaluation.results import would_alarm
from sightcheck.export.writer import require_writable_parent
from sightcheck.runtime.common.disk import write_whole
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.images import Image, shrunk

OPENING = b'<!doctype html>\n<html lang="en">\n<meta name="generator" content="sightcheck evaluate">\n'
"""Tells an earlier report from a file of the user's."""
PICTURE_SIDE = 160


def require_report_file(path: Path) -> None:
    """Refuses, before the long work, a file that is not ours to write."""
    if path.exists() and not (path.is_file() and _is_empty_or_report(path)):
        raise SightcheckError(f"{path} exists and is not a report: give --out a new name, such as report.html.")
    require_writable_parent(path)


def _is_empty_or_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(OPENING)) in (b"", OPENING)


def as_picture(image: Image | None, side: int = PICTURE_SIDE) -> str:
    """A small copy, as a data URL."""
    if image is None:
        return "data:,"
    return "data:image/jpeg;base64," + base64.b64encode(cv2.imencode(".jpg", shrunk(image, side))[1].tobytes()).decode()


def write_report(path: Path, template: Path, **context: Any) -> None:
    """Writes the report whole or not at all. The `template` may extend the shared ones."""
    pages = Environment(
        loader=PackageLoader("sightcheck.export.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["percent"] = lambda share, digits=1: "none" if share is None else f"{share:.{digits}%}"
    pages.filters["points"] = lambda share, sign="": f"{100 * share:{sign}.1f}"
    pages.globals["would_alarm"] = would_alarm
    content = OPENING + pages.from_string(template.read_text("utf-8")).render(context).encode()
    require_report_file(path)
    write_whole(path, content)
