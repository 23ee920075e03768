"""Label maps, which say what class a mask's colour or number stands for."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from sightcheck.export.annotations.parsing import problem
from sightcheck.export.class_names import ClassFinder, tidy_name
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.csv_files import loose, open_csv
from sightcheck.runtime.common.errors import SightcheckError, WarnOnce
from sightcheck.runtime.common.text_files import read_text

_warn = WarnOnce(logging.getLogger(__name__))

IGNORED = 255
FILE_NAME = re.compile(r"(label_?map|label_colou?rs)\.(txt|csv)|.*class_dict.*\.csv|_classes\.csv", re.IGNORECASE)
BACKGROUND = "background"
NO_CLASS = {"void", "unlabeled", "unlabelled", "ignore", "ignored"}
VOC_BORDER, GREY = 0xE0E0C0, 0x010101
MOST_STRAYS = 0.03
"""The share of a mask's pixels that may have other colours, as smoothed edges do."""
RGB = r"(?P<r>\d+)[\s,]+(?P<g>\d+)[\s,]+(?P<b>\d+)"
LINE_FORMS = [
    re.compile(form)
    for form in (
        rf"(?P<name>.+?)\s*:\s*(?:{RGB})?\s*:[^:]*:[^:]*",
        rf"{RGB}[\s,]+(?P<name>\D.*)",
        rf"(?P<name>.+?)[\s,:]+{RGB}",
    )
]
"""CVAT's `name:r,g,b:parts:actions`, CamVid's `r g b name`, and the name before the colour."""
NAME_HEADINGS = ("name", "class", "class name", "class_name", "class_names", "label")


@dataclass(frozen=True)
class LabelMap:
    file: Path
    names: dict[int, str]
    """By the number that a grey mask has for the class."""
    colours: dict[int, int]
    """That number, by the colour as 0xRRGGBB."""

    def numbers_of(self, picture: Image.Image, path: Path) -> Array | None:
        """[height, width], from a mask's colours. None if it holds the numbers themselves."""
        is_grey = picture.mode not in ("P", "RGB", "RGBA")
        if not self.colours or (is_grey and any(colour % GREY for colour in self.colours)):
            return None
        pixels = np.asarray(picture.convert("RGBX")).view(">u4").ravel()
        starts, lengths = _runs(pixels)
        colours, places = np.unique(pixels[starts] >> 8, return_inverse=True)
        table = {VOC_BORDER: IGNORED} | self.colours
        strays = np.bincount(places, lengths) * ~np.isin(colours, list(table))
        if strays.any():
            if picture.mode == "P" or not (colours % GREY).any():
                return None
            colour = ",".join(map(str, int(colours[strays.argmax()]).to_bytes(3, "big")))
            if strays.sum() > MOST_STRAYS * len(pixels):
                raise SightcheckError(f"{path} holds the colour {colour}, which {self.file} lacks: add it there.")
            message = "%s holds a few pixels of colours that %s lacks, such as %s. Such pixels are not scored."
            _warn(message, path, self.file, colour, about=self.file)
        numbers = np.array([table.get(colour, IGNORED) for colour in colours.tolist()], np.uint8)
        return np.repeat(numbers[places], lengths).reshape(picture.height, picture.width)


def _runs(values: Array) -> tuple[Array, Array]:
    """Where each run of equal values starts, and its length. A mask has far fewer runs than pixels."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    return starts, np.diff(starts, append=len(values))


def find_label_map(folders: Sequence[Path]) -> LabelMap | None:
    """In the first of the folders that has one."""
    for folder in folders:
        if files := [file for file in sorted(folder.glob("[!.]*")) if FILE_NAME.fullmatch(file.name)]:
            found = (_read_table(file) if file.suffix.lower() == ".csv" else _read_lines(file) for file in files)
            return max(found, key=lambda each: bool(each.colours))
    return None


def _read_lines(file: Path) -> LabelMap:
    entries = []
    for number, line in enumerate(map(str.strip, read_text(file, 1).split("\n")), 1):
        if line and not line.startswith("#"):
            found = next(filter(None, (form.fullmatch(line) for form in LINE_FORMS)), None)
            if not found and re.search(r"[:,;]\W*\d", line):
                raise problem(f"Line {number}", file, "has no colour that can be read: write it as `road:128,64,128::`")
            entries.append((number, found.groupdict(default="") if found else {"name": line}))
    return _label_map(file, entries)


def _read_table(file: Path) -> LabelMap:
    columns = {"r": ("r", "red"), "g": ("g", "green"), "b": ("b", "blue"), "number": ("pixel value", "pixel_value")}
    if not (table := open_csv(file, lambda row: len(row) > 1 and bool(set(row) & set(NAME_HEADINGS)))):
        raise SightcheckError(f"{file} is no label map: give it the columns `name`, `r`, `g` and `b`.")
    places = {key: table.find(*headings) for key, headings in (columns | {"name": NAME_HEADINGS}).items()}
    read = table.read({key: place for key, place in places.items() if place is not None})
    rows = [{key: cells[row] for key, cells in read.cells.items()} for row in range(len(read.lines))]
    return _label_map(file, list(zip(read.lines, rows, strict=True)))


def _label_map(file: Path, entries: list[tuple[int, dict[str, str]]]) -> LabelMap:
    found = LabelMap(file, {}, {})
    for index, (line, cells) in enumerate(entries):
        levels = [loose(cells.get(key, "")) for key in "rgb"]
        texts = [loose(cells.get("number", str(index))), *(levels if any(levels) else [])]
        if not (cells["name"] and all(text.isdecimal() and len(text) < 9 and int(text) < 256 for text in texts)):
            raise problem(f"Line {line}", file, "is no class with its colour or number: give a name, and levels to 255")
        number, *colour = map(int, texts)
        if number in found.names or (colour and int.from_bytes(colour, "big") in found.colours):
            raise problem(f"Line {line}", file, "repeats an earlier colour or number: give each class its own")
        found.names[number] = tidy_name(cells["name"])
        if colour:
            found.colours[int.from_bytes(colour, "big")] = number
    return found


@dataclass(frozen=True)
class ClassNumbers:
    """Takes a file's own numbers for its classes to the model's."""

    file: Path
    names: dict[int, str]
    classes: list[str]
    allows_foreign: bool
    """Whether a class that the model lacks gets the number after the model's last. Otherwise it is refused."""

    def __call__(self, numbers: Array, path: Path) -> Array:
        table, finder = np.full(256, IGNORED, np.uint8), ClassFinder(self.classes)
        is_unnamed = self.classes == list(map(str, range(len(self.classes))))
        present = np.unique(numbers.ravel()[_runs(numbers.ravel())[0]]).tolist()
        for number in (number for number in present if number != IGNORED or number in self.names):
            if (name := self.names.get(number)) is None:
                raise SightcheckError(f"{path} holds the value {number}, which {self.file} lacks: add it there.")
            found = finder.named(name) or (finder.counted(str(number)) if is_unnamed else [])
            if len(found) == 1:
                table[number] = found[0]
            elif loose(name).strip("_") not in {BACKGROUND, *NO_CLASS}:
                if found or not self.allows_foreign:
                    raise SightcheckError(f"The class {name!r} of {self.file} {finder.problem(name)}.")
                _warn("The model lacks the class %r of %s, which counts as foreign.", name, self.file, about=name)
                table[number] = len(self.classes)
        return np.asarray(table[numbers])
