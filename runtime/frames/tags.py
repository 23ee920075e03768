"""Context tags from a CSV file beside the frames."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from unicodedata import normalize

from sightcheck.runtime.common.csv_files import PATH_HEADINGS, loose, open_csv
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.rules import Rules

log = logging.getLogger(__name__)

Tags = dict[str, dict[str, str]]


def read_tags(source: Path, images: Sequence[Path], rules: Rules) -> Tags:
    """By frame name, from `tags.csv` in a folder or `NAME.tags.csv` beside a file. A video has no `images`.

    Tags only serve the rules, so without any the file is not read.
    """
    path = source / "tags.csv" if source.is_dir() else source.with_suffix(".tags.csv")
    if not (rules.allowed and path.is_file()):
        return {}
    names, tags, strangers, unruled = _frame_names(path.parent, images), Tags(), [], set()
    values = {tag: {loose(value): value for value in by_value} for tag, by_value in rules.allowed.items()}
    for line, frame, cells in _rows(path, list(values)):
        name = names.get(_path_key(frame)) if images else _frame_number(frame)
        if name is None:
            strangers.append(f"{frame!r} in line {line}")
            continue
        for tag, cell in cells.items():
            value = cell if cell in rules.allowed[tag] else values[tag].get(loose(cell), cell)
            if value not in rules.allowed[tag]:
                unruled.add(f"{tag} = {cell!r}")
            if tags.setdefault(name, {}).setdefault(tag, value) != value:
                raise SightcheckError(f"Line {line} of {path} gives {frame} a second {tag}: keep one row a frame.")
    if strangers and not tags:
        raise SightcheckError(
            f"{path} names none of the frames ({strangers[0]}): give paths from its folder, or a video's frame numbers."
        )
    if strangers:
        log.warning("%d rows of %s name no single frame, such as %s.", len(strangers), path, strangers[0])
    if unruled:
        log.warning("%d tags in %s have no rule and so allow any class, such as %s.", len(unruled), path, min(unruled))
    return tags


def _path_key(name: str) -> str:
    return normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _frame_number(text: str) -> str | None:
    return (number.lstrip("0") or "0") if (number := loose(text)).isdecimal() else None


def _frame_names(folder: Path, images: Sequence[Path]) -> dict[str, str]:
    """A row may give the path from the folder, or a file name that occurs once."""
    names = {image: image.relative_to(folder).as_posix() for image in images}
    uses = Counter(image.name for image in images)
    short = {_path_key(image.name): name for image, name in names.items() if uses[image.name] == 1}
    return short | {_path_key(name): name for name in names.values()}


def _rows(path: Path, tags: list[str]) -> Iterator[tuple[int, str, dict[str, str]]]:
    """The line, the frame and the filled tag cells of each row under the header."""
    table = open_csv(path, lambda row: bool(set(row) & set(PATH_HEADINGS) and set(row) & set(map(loose, tags))))
    if not table:
        raise SightcheckError(f"{path} has no header with `frame` and a tag of the rules ({', '.join(tags)}): add one.")
    places = {"": table.find(*PATH_HEADINGS)} | {tag: table.find(tag) for tag in tags}
    columns = table.read({name: place for name, place in places.items() if place is not None})
    for row, frame in enumerate(columns.cells.pop("")):
        if filled := {tag: cells[row] for tag, cells in columns.cells.items() if cells[row]}:
            yield columns.lines[row], frame, filled
