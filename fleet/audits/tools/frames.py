"""`audit frames`: a batch of waiting frames, as a folder for a labelling tool."""

import io
import re
import secrets
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw
from sqlalchemy import ColumnElement, Connection, func, select

from sightcheck.fleet.audits.assignment import class_names
from sightcheck.fleet.audits.folders import chosen_scope, require_empty, require_one_kind
from sightcheck.fleet.audits.questions import ASKING
from sightcheck.fleet.audits.schema import batches, images, samples, spare_answers
from sightcheck.fleet.audits.tools.formats import FORMATS, FramePicture, ToolFormat
from sightcheck.fleet.database import open_database
from sightcheck.fleet.options import FrameOptions
from sightcheck.runtime.common.disk import drafted
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.tool_frames import FrameName
from sightcheck.runtime.messages.audit_sample import WITH_BOXES, image_format

CLOSED_STRATA = 1 << 22
"""Strata from here up belong to no day, and no frame joins them later."""
POINT_SIDE = 768
"""A smaller image is enlarged, or the cross would hide much of it."""


def write_frames(out: Path, options: FrameOptions) -> int:
    """Returns how many were written. They stay in the queue until their answers come."""
    require_empty(out)
    tool, scope, key = FORMATS[options.format], chosen_scope(options).conditions(), secrets.token_hex(4)
    with open_database(options.db, create=False) as engine, drafted(out) as draft:
        with engine.connect() as connection:
            now, rows = time.time(), _next_frames(connection, scope, options)
            _require_fit(tool, rows)
            (draft / "images").mkdir(parents=True)
            pictures, frames = list[FramePicture](), []
            for number, row in enumerate(rows, 1):
                image = connection.execute(select(images).where(images.c.sample == row.id)).first()
                frames.append([row.id, *((image.width, image.height) if image else (1, 1))])
                if image and not row.is_done:
                    pictures += _write_pictures(draft, FrameName(key, number), row, image, options.prelabels)
            classes = class_names(connection, rows[0].class_list)
        for name, text in tool.write(pictures, classes, rows[0].question).items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text, "utf-8")
        with engine.begin() as connection:
            by_lot = not (options.prelabels or options.doubtful)
            batch = {"key": key, "written": now, "blind": not options.prelabels, "by_lot": by_lot, "frames": frames}
            connection.execute(batches.insert(), batch)
            if by_lot:
                _close_strata(connection, [*scope, samples.c.received <= now])
    return sum(not row.is_done for row in rows)


def _next_frames(connection: Connection, scope: list[ColumnElement[bool]], options: FrameOptions) -> list[Any]:
    """Up to the count of those that need an answer, with any between them that have a spare one."""
    spare = select(spare_answers).where(spare_answers.c.sample == samples.c.id)
    is_done = (spare if options.prelabels else spare.where(spare_answers.c.blind)).exists()
    waiting = select(samples, is_done.label("is_done")).where(*scope, samples.c.wanted.is_not(None))
    order = [samples.c.probability.nulls_last()] if options.doubtful else []
    if not (
        needed := connection.execute(waiting.where(~is_done).order_by(*order, samples.c.lot).limit(options.count)).all()
    ):
        raise SightcheckError("No frame is waiting: check --db and the filters, and run devices with --audit-budget.")
    if options.prelabels or options.doubtful:
        return list(needed)
    between = waiting.where(is_done, samples.c.lot < (needed[-1].lot if len(needed) == options.count else 1))
    return sorted([*needed, *connection.execute(between)], key=lambda row: row.lot)


def _require_fit(tool: ToolFormat, rows: Sequence[Any]) -> None:
    require_one_kind(rows)
    if (question := rows[0].question) not in tool.questions:
        able = " or ".join(name for name, each in FORMATS.items() if question in each.questions)
        raise SightcheckError(f"{tool.title} cannot hold these frames' question, `{question}`: give --format {able}.")


def _write_pictures(folder: Path, name: FrameName, row: Any, image: Any, prelabelled: bool) -> Iterator[FramePicture]:
    """Tools cannot ask for the class at a given point, so each point is a picture of its own, with a cross."""
    when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(row.time))
    ending = f"{re.sub('[^A-Za-z0-9]+', '-', row.device)[:40]}_{re.sub('[-:]', '', when)}"
    prelabels = ASKING[row.question].predicted(row) if prelabelled else []
    for index, point in enumerate(row.points or [None]):
        content, size = _with_cross(image.data, *point) if point else (image.data, (image.width, image.height))
        file = f"{name._replace(point=index)}_{ending}.{image_format(content).replace('jpeg', 'jpg')}"
        (folder / "images" / file).write_bytes(content)
        tag, boxes = (None, prelabels) if row.question == WITH_BOXES or not prelabels else (prelabels[index], [])
        yield FramePicture(file, row.device, when, size[0], size[1], tag, boxes)


def _with_cross(content: bytes, across: float, down: float) -> tuple[bytes, tuple[int, int]]:
    """The cross leaves the point itself uncovered, and shows on any colour."""
    image = Image.open(io.BytesIO(content), formats=["JPEG", "PNG"]).convert("RGB")
    zoom = max(1, POINT_SIDE / max(image.size))
    image = image.resize((round(image.width * zoom), round(image.height * zoom)))
    pen, x, y = ImageDraw.Draw(image), across * image.width, down * image.height
    for colour, width in ("black", 5), ("yellow", 3):
        for right, low in (1, 0), (-1, 0), (0, 1), (0, -1):
            pen.line([(x + right * reach, y + low * reach) for reach in (6, 24)], colour, width)
    image.save(encoded := io.BytesIO(), "JPEG", quality=90)
    return encoded.getvalue(), image.size


def _close_strata(connection: Connection, offered: list[ColumnElement[bool]]) -> None:
    """The batch's answers must stand only for the frames that it was drawn from: not later ones, nor other cameras'."""
    stratum = samples.c.stratum
    highest = max(connection.scalar(select(func.max(stratum))) or 0, CLOSED_STRATA)
    waiting = connection.scalars(select(stratum).distinct().where(*offered, samples.c.wanted == 0)).all()
    for number, old in enumerate(waiting, highest // 4 + 1):
        connection.execute(samples.update().where(*offered, stratum == old).values(stratum=4 * number + old % 4))
