"""Context tags from a CSV file beside the frames."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from unicodedata import normalize

from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.rules import Rules

log = logging.getLogger(__name__)

FRAME_COLUMNS = ("frame", "path", "file", "filename", "image")
MAX_BYTES = 2**27
Tags = dict[str, dict[str, str]]


def read_tags(source: Path, images: Sequence[Path], rules: Rules) -> Tags:
    """By frame name, from `tags.csv` in a folder or `NAME.tags.csv` beside a file. A video has no `images`.

    Tags only serve the rules, so without any the file is not read.
    """
    path = source / "tags.csv" if source.is_dir() else source.with_suffix(".tags.csv")
    if not (rules.allowed and path.is_file()):
        return {}
    names, tags, strangers, unruled = _frame_names(path.parent, images), Tags(), [], set()
    values = {tag: {_key(value): value for value in by_value} for tag, by_value in rules.allowed.items()}
    for line, frame, cells in _rows(path, list(values)):
        name = names.get(_path_key(frame)) if images else _frame_number(frame)
        if name is None:
            strangers.append(f"{frame!r} in line {line}")
            continue
        for tag, cell in cells.items():
            value = cell if cell in rules.allowed[tag] else values[tag].get(_key(cell), cell)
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


def _key(text: str) -> str:
    """Spreadsheets and data frames write 3 as 3.0."""
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", normalize("NFKC", " ".join(text.split())).casefold())


def _path_key(name: str) -> str:
    return normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _frame_number(text: str) -> str | None:
    return (number.lstrip("0") or "0") if (number := _key(text)).isdecimal() else None


def _frame_names(folder: Path, images: Sequence[Path]) -> dict[str, str]:
    """A row may give the path from the folder, or a file name that occurs once."""
    names = {image: image.relative_to(folder).as_posix() for image in images}
    uses = Counter(image.name for image in images)
    short = {_path_key(image.name): name for image, name in names.items() if uses[image.name] == 1}
    return short | {_path_key(name): name for name in names.values()}


def _rows(path: Path, tags: list[str]) -> Iterator[tuple[int, str, dict[str, str]]]:
    """The line, the frame and the filled tag cells of each row under the header."""
    if path.stat().st_size > MAX_BYTES:
        raise SightcheckError(f"{path} is over {MAX_BYTES >> 20} MB: split the source.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            header = next((keys for row in reader if _is_header(keys := list(map(_key, row)), tags)), None)
            if header:
                break
        else:
            raise SightcheckError(
                f"{path} has no header with `frame` and a tag of the rules ({', '.join(tags)}): add one, in UTF-8."
            )
        frame_column = next(name for name in FRAME_COLUMNS if name in header)
        if twice := [name for name in (frame_column, *tags) if header.count(_key(name)) > 1]:
            raise SightcheckError(f"{path} has two columns named {twice[0]}: keep one.")
        columns = {tag: _key(tag) for tag in tags}
        for row in reader:
            cells = dict(zip(header, map(str.strip, row), strict=False))
            frame, filled = cells.get(frame_column, ""), {t: cells[key] for t, key in columns.items() if cells.get(key)}
            if any("\n" in cell for cell in (frame, *filled.values())):
                raise SightcheckError(f"A quote before line {reader.line_num} of {path} is not closed: close it.")
            if filled:
                yield reader.line_num, frame, filled
    except (UnicodeDecodeError, csv.Error) as error:
        raise SightcheckError(f"Cannot read {path} ({error}): save it as CSV in UTF-8.") from None


def _is_header(keys: list[str], tags: list[str]) -> bool:
    return any(name in keys for name in FRAME_COLUMNS) and any(_key(tag) in keys for tag in tags)
