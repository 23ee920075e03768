"""Reads a file of class names: one a line, with or without their numbers, or as CSV, JSON or YAML."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from sightcheck.export.class_names import WORDNET_ID, tidy_name
from sightcheck.runtime.common.csv_files import loose, open_csv
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.text_files import read_text

MAX_MEGABYTES = 1
NUMBER, GAP = r"(?P<number>\d{1,5})", r"(?:\s*[:,;|=]\s*|[.)]?\s+(?:-\s+)?)"
NUMBERED_LINES = [re.compile(rf"{NUMBER}{GAP}(?P<name>.+)"), re.compile(rf"(?P<name>.{{0,300}}?\S){GAP}{NUMBER}")]
NAME_HEADING = re.compile(r".*name|class|label|category")
NUMBER_HEADING = re.compile(r"(.*[ _]|class|label)?(id|index|idx|number)|#")
QUOTED_LINE = re.compile(r"""(["'])(?P<name>.+)\1,?""")
LIST_KEYS = ("names", "id2label", "classes", "labels", "label_names")
LEAST_DISTINCT, MOST_GAPS = 0.8, 0.5

Numbered = list[tuple[str, str]]
"""Numbers as text, each with its name."""


def read_classes(path: Path, outputs: int | None) -> list[str]:
    if path.is_dir() or not path.exists():  # a pipe will do
        raise SightcheckError(f"There is no file {path}: give a text file with one class name a line.")
    text = read_text(path, MAX_MEGABYTES)
    if numbered := _read_structure(text, path) or _read_table(path):
        if not (classes := _in_order(numbered, outputs)):
            raise SightcheckError(f"{path} does not number its classes from 0 or 1: give each a number and a name.")
    else:
        classes = _read_lines([tidy_name(line) for line in text.rstrip().splitlines()], path, outputs)
    if outputs not in (None, len(classes)):
        raise SightcheckError(
            f"{path} names {len(classes)} classes, but the model has {outputs}: give one name a line, in output order."
        )
    return classes


def _in_order(numbered: Numbered, outputs: int | None) -> list[str]:
    """Empty unless the numbers count from 0 or 1. A gap is a class without a name, unless the model has none there."""
    names = {int(loose(text)): tidy_name(name) for text, name in numbered if re.fullmatch(NUMBER, loose(text))}
    counts = len(names) == len(numbered) > 0 and min(names) <= 1 and max(names) < (1 + MOST_GAPS) * len(names)
    if not (counts and all(names.values())):
        return []
    numbers = sorted(names) if outputs == len(names) else range(min(names), max(names) + 1)
    return [names.get(number, str(number)) for number in numbers]


def _read_lines(lines: list[str], path: Path, outputs: int | None) -> list[str]:
    """Numbers that leave the names alike, as in "grade 1" and "grade 2", are part of them."""
    filled = [line for line in lines if line and not line.startswith("#")]
    for form in NUMBERED_LINES:
        rows = [(row["number"], row["name"].strip('"')) for row in map(form.fullmatch, filled) if row]
        are_distinct = len({name for _, name in rows}) > max(1, LEAST_DISTINCT * len(rows))
        if len(rows) == len(filled) and are_distinct and (classes := _in_order(rows, outputs)):
            return classes
    if "" in lines:
        raise SightcheckError(f"Line {lines.index('') + 1} of {path} is empty: give that class a name.")
    quoted = [row["name"] for row in map(QUOTED_LINE.fullmatch, lines) if row]
    return quoted if len(quoted) == len(lines) else lines


def _read_table(path: Path) -> Numbered | None:
    def columns(header: list[str]) -> dict[str, int]:
        kinds = {"number": NUMBER_HEADING, "name": NAME_HEADING}
        return {
            kind: place for place, cell in [*enumerate(header)][::-1] for kind in kinds if kinds[kind].fullmatch(cell)
        }

    if not (path.is_file() and (table := open_csv(path, lambda row: len(columns(row)) == 2))):
        return None
    cells = table.read(columns(table.header)).cells
    return list(zip(cells["number"], cells["name"], strict=True))


def _read_structure(text: str, path: Path) -> Numbered | None:
    """A list or table in JSON or YAML. Python's are YAML too, whose base loader leaves all text as text."""
    if path.suffix.lower() not in (".json", ".yaml", ".yml") and not re.match(r"\s*(\{|\[\s*['\"]|- )", text):
        return None
    content: Any = None
    with suppress(yaml.YAMLError, RecursionError):
        try:
            content = json.loads(text, parse_int=str)
        except ValueError:
            content = yaml.load(text, yaml.BaseLoader)
    if isinstance(content, dict):
        content = next((content[key] for key in LIST_KEYS if isinstance(content.get(key), list | dict)), content)
    if isinstance(content, list):
        content = {str(number): name for number, name in enumerate(content)}
    if isinstance(content, dict):
        content = {number: _with_wordnet_id(name) for number, name in content.items()}
    if not (content and isinstance(content, dict) and all(isinstance(value, str) for value in content.values())):
        raise SightcheckError(f"{path} is no list of names, and no table of numbers and names: give one name a line.")
    pairs = list(content.items())
    return pairs if all(map(str.isdecimal, content)) else [(number, name) for name, number in pairs]


def _with_wordnet_id(name: Any) -> Any:
    """Keras and PyTorch's tutorials list ImageNet's classes as `["n01440764", "tench"]`."""
    match name:
        case [str(wordnet_id), str(words)] if WORDNET_ID.fullmatch(wordnet_id):
            return f"{wordnet_id} {words}"
    return name
