"""A CSV file that gives each image a label or a mask."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar
from unicodedata import normalize

from sightcheck.export.annotations.splits import TRAINING, split_named
from sightcheck.export.annotations.tools import TOOLS
from sightcheck.runtime.common.csv_files import PATH_HEADINGS, Columns, CsvTable, loose, open_csv
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.image_files import is_image

log = logging.getLogger(__name__)

Value = TypeVar("Value")

ONE_EACH = "give each image one label. A model that finds several in a picture is not supported"
SPLIT_HEADINGS = ("split", "set", "subset", "partition", "dataset", "data set", "usage")
ROBOFLOW_FILE = "_classes.csv"
TICKS = {"0": False, "1": True, "false": False, "true": True}
NOT_A_CLASS = {"unlabeled", "id", "index"}


@dataclass(frozen=True)
class Listing(Columns):
    heading: str
    """The heading of the column of values."""
    listed: list[str]
    """The classes, if each has a column of its own."""

    @property
    def values(self) -> list[str]:
        return self.cells["value"]

    def by_image(self, values: Sequence[Value]) -> dict[Path, Value]:
        """Each image's value, from one for each row. A repeated row counts once."""
        found: dict[Path, Value] = {}
        spellings: dict[str, Path] = {}
        for row, (file, value) in enumerate(zip(self.files(self.cells["image"]), values, strict=True)):
            image = spellings.setdefault(os.path.normpath(file), file)
            if found.setdefault(image, value) != value:
                raise self.problem(row, f"labels {image} a second time, and differently: {ONE_EACH}")
        return found

    def files(self, cells: list[str]) -> list[Path]:
        """The file that each row's cell names."""
        folder, entries, files = self.path.parent, cache(_entries), []
        for row, cell in enumerate(cells):
            file, name = folder, cell.replace("\\", "/")
            for part in Path(os.path.relpath(name, folder.resolve()) if name.startswith("/") else name).parts:
                # Windows ignores case, and macOS stores accents as characters of their own.
                alike = entries(file).get(part.casefold(), [])
                alike = [entry for entry in alike if normalize("NFC", entry) == part] or alike
                file /= alike[0] if len(alike) == 1 else part
            if not os.path.isfile(file):  # noqa: PTH113 - Path.is_file raises for a name that is too long
                raise self.problem(row, f"names {cell[:200]!r}, which is no file: give paths from {folder.absolute()}")
            files.append(file)
        return files


def _entries(folder: Path) -> dict[str, list[str]]:
    entries = defaultdict(list)
    for entry in folder.glob("*") if os.path.isdir(folder) else ():  # noqa: PTH112
        entries[normalize("NFC", entry.name).casefold()].append(entry.name)
    return entries


def read_listing(path: Path, headings: Sequence[str], classes: Collection[str] = ()) -> Listing:
    """`headings` are those that the column of values may have, the surest first."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers", ".zip"):
        raise SightcheckError(f"{path} is neither a folder nor a CSV file: unpack an archive, or save a sheet as CSV.")
    if path.suffix.lower() in (".json", ".xml"):
        raise SightcheckError(f"{path} is not {TOOLS}, as UTF-8: give one of those, a folder or a CSV file.")
    table = open_csv(
        path,
        is_header=lambda row: bool(set(row) & set(PATH_HEADINGS) and set(row) & set(headings)) and not _is_data(row),
        is_data=_is_data,
    )
    if not table:
        raise SightcheckError(f"{path} lists no images: give it the columns `path` and `{headings[0]}`.")
    image, value = _choose_columns(table, headings, classes)
    _refuse_mixed_splits(table, value)
    if path.name == ROBOFLOW_FILE and len(table.header) > 2:  # one of its classes may be called `label`
        value = None
    if value is None:
        columns, listed = _read_ticks(table, image, headings[0])
    else:
        _refuse_second_labels(table, value)
        columns, listed = table.read({"image": image, "value": value}), []
    rows = [row for row, cell in enumerate(columns.cells["value"]) if cell]
    if not rows:
        raise SightcheckError(f"{path} has no row with a path and a {headings[0]}: fill both columns.")
    if skipped := len(columns.lines) - len(rows):
        line = columns.lines[columns.cells["value"].index("")]
        log.warning("Skipped %d rows of %s that have no %s, such as line %d.", skipped, path, headings[0], line)
    cells = {name: [column[row] for row in rows] for name, column in columns.cells.items()}
    heading = "class name" if value is None else _spaced(table.header[value])
    return Listing(path, [columns.lines[row] for row in rows], cells, heading, listed)


def _read_ticks(table: CsvTable, image: int, heading: str) -> tuple[Columns, list[str]]:
    """The labels and classes of a table with a column of 0 and 1 for each class, as Roboflow writes it."""
    ticked = {
        title: column
        for column, title in enumerate(table.titles)
        if title and column != image and loose(title) not in NOT_A_CLASS
        if set(map(loose, table.values[column])) & TICKS.keys()
        if len(table.values[column]) <= len(TICKS)
    }
    if len(ticked) < 2 or heading != "label":
        raise _unclear(table, heading)
    columns, labels = table.read({"": image} | ticked), []
    for row in range(len(columns.lines)):
        ticks = {title: TICKS.get(loose(columns.cells[title][row]) or "0") for title in ticked}
        if strays := [title for title in ticks if ticks[title] is None]:
            raise columns.problem(row, f"has neither 0 nor 1 under `{strays[0]}`: correct it, or remove that column")
        if len(names := [title for title in ticks if ticks[title]]) > 1:
            raise columns.problem(row, f"is both {names[0]!r} and {names[1]!r}: {ONE_EACH}")
        labels.append("".join(names))
    return Columns(table.path, columns.lines, {"image": columns.cells[""], "value": labels}), list(ticked)


def _unclear(table: CsvTable, heading: str) -> SightcheckError:
    return SightcheckError(f"It is unclear which columns of {table.path} to read: head them `path` and `{heading}`.")


def _refuse_mixed_splits(table: CsvTable, value: int | None) -> None:
    """A whole data set's file would pass the images that the model has memorised for unseen ones."""
    for column, heading in enumerate(table.header):
        if column != value and _spaced(heading) in SPLIT_HEADINGS:
            splits = {split_named([loose(cell)]) for cell in table.values[column]}
            if TRAINING in splits and len(splits) > 1:
                raise SightcheckError(
                    f"The column `{heading}` of {table.path} mixes training images with others: "
                    "save the rows of each kind as a file of their own."
                )


def _refuse_second_labels(table: CsvTable, value: int) -> None:
    for column, heading in enumerate(table.header):
        numbered = re.fullmatch(r"(.+?)[ _.-]?\d", heading)
        if numbered and numbered[1] == table.header[value] and table.values[column]:
            raise SightcheckError(f"{table.path} has more labels in the column `{heading}`: {ONE_EACH}.")


def _is_data(row: list[str]) -> bool:
    return len(row) > 1 and any(map(_names_image, row))


def _names_image(cell: str) -> bool:
    return is_image(Path(cell.replace("\\", "/")))


def _spaced(heading: str) -> str:
    return re.sub(r"[_-]", " ", heading)


def _headed_values(table: CsvTable, headings: Sequence[str], classes: Collection[str]) -> int | None:
    """Class names win over the numbers beside them, which need not be in the model's order."""
    forms = [form for heading in headings for form in (heading, heading.replace(" ", "_"))]
    first, known = table.find(*forms), set(map(loose, classes))
    others = [column for column, heading in enumerate(table.header) if heading in forms and column != first]
    if first is None or not others:
        return first
    cells = [set(map(loose, values)) for values in table.values]
    names = (column for column in others if cells[column] <= known and not all(map(str.isdecimal, cells[column])))
    return next(names, first) if all(map(str.isdecimal, cells[first])) else first


def _choose_columns(table: CsvTable, headings: Sequence[str], classes: Collection[str]) -> tuple[int, int | None]:
    """The columns of the images and of any values: by heading, or else by what only one column holds."""
    image = table.find("path", *PATH_HEADINGS)
    value = _headed_values(table, headings, classes)
    if image is not None and value is not None and table.header[image] == "path":
        return image, value

    filled = {column: cells for column, cells in enumerate(table.values) if cells}
    files = [column for column, cells in filled.items() if column != value and _names_image(cells[0])]
    if image not in files and files:  # `frame` or `image` may head mere numbers
        image = files[0]
    if value is None:
        others, known = [column for column in filled if column != image], set(map(loose, classes))
        named = [column for column in others if set(map(loose, filled[column])) <= known]
        if len(others) > 1:  # indices look like any other numbers
            others = [column for column in named if not filled[column][0].isdecimal()]
        value = others[0] if len(others) == 1 else None
    if image is None:
        raise _unclear(table, headings[0])
    return image, value
