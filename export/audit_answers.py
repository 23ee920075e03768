"""Reads a labelling tool's export for `audit answers`. Frames are known by their names, so it needs no images."""

import re
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from sightcheck.export.annotations import label_studio
from sightcheck.export.annotations.files import DataFolder, absolute, root_of
from sightcheck.export.annotations.marks import FRACTIONS
from sightcheck.export.annotations.parsing import problem
from sightcheck.export.annotations.splits import UNNAMED, Member, split_named
from sightcheck.export.annotations.tools import SUFFIXES, reader_of
from sightcheck.export.box_formats import coco, yolo
from sightcheck.export.box_formats.stated import StatedImage
from sightcheck.export.class_lists import read_classes
from sightcheck.runtime.common.csv_files import loose
from sightcheck.runtime.common.errors import SightcheckError, brief
from sightcheck.runtime.common.text_files import read_text
from sightcheck.runtime.common.tool_frames import FrameName, ToolAnswer, ToolBox
from sightcheck.runtime.frames.image_files import is_image

MAX_ARCHIVE_MEGABYTES = 2048
WITHOUT_BOXES = re.compile("(captions|image_info|labels|panoptic|person_keypoints|stuff)_")
"""How the COCO files begin that Datumaro keeps beside that of the boxes."""
Found = Iterator[tuple[Path, ToolAnswer]]


class NamedFrames(DataFolder):
    """Takes any name in a file of labels for an image that is there."""

    def __init__(self, source: Path) -> None:
        if source.is_dir():
            super().__init__(source)
        else:  # it may lie among a great many others
            self.root, self._files = source.parent, [source]

    def alike(self, stated: str, split: str = UNNAMED) -> list[Path]:
        return [Path(str(FrameName.within(stated) or stated))]

    def held_out(self, splits: Mapping[str, Collection[Member]], source: Path) -> list[Member]:
        return [member for members in splits.values() for member in members]


def read_answers(source: Path) -> dict[FrameName, ToolAnswer]:
    """From a file, a folder or a zip archive. Images that `audit frames` did not write are left out."""
    if not source.exists():
        raise SightcheckError(f"There is no file or folder {source}: check the path.")
    if source.suffix.lower() == ".zip" and source.is_file():
        with tempfile.TemporaryDirectory() as scratch:
            _unpack(source, folder := Path(scratch, source.name))
            return read_answers(folder)
    answers = dict[FrameName, ToolAnswer]()
    for image, answer in _read_any(absolute(source)):
        if not (name := FrameName.within(image.name)):
            continue
        if name not in answers or _is_blank(answers[name]):
            answers[name] = answer
        elif not _is_blank(answer):
            raise SightcheckError(f"{answers[name].place} and {answer.place} both label {name}: give only one file.")
    if not answers:
        raise SightcheckError(
            f"{source} labels no frame that `audit frames` wrote: give Label Studio's JSON or CSV, CVAT's XML, COCO or "
            "YOLO, with the images' names kept."
        )
    return answers


def _is_blank(answer: ToolAnswer) -> bool:
    """As the batch's own files are, which may still lie beside the tool's."""
    return not (answer.tags or answer.boxes or answer.is_submitted)


def _unpack(archive: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as opened:
            if sum(member.file_size for member in opened.infolist()) > MAX_ARCHIVE_MEGABYTES << 20:
                raise SightcheckError(f"{archive} holds over {MAX_ARCHIVE_MEGABYTES} MB: export it without images.")
            folder.mkdir()
            opened.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise SightcheckError(f"{archive} cannot be unpacked ({brief(error)}): export it again.") from None


def _read_any(source: Path) -> Found:
    folder = NamedFrames(source)
    for file in folder.files(*SUFFIXES):
        if read := reader_of(file):
            is_submitted = read is label_studio.read_json_file  # a table may have lost its column of boxes
            for image, marks in read(file, folder).images.items():
                boxes = [ToolBox(shape.corners(), shape.name, shape.is_crowd) for shape in marks.shapes]
                yield image, ToolAnswer(f"{marks.place} of {file}", marks.tags, boxes, marks.size, is_submitted)
        elif file.suffix.lower() == ".json" and (file == source or coco.is_coco(file)) and _holds_boxes(file, folder):
            yield from ((image, _answer(each)) for image, each in coco.read_file(file, folder).images.items())
    if source.is_dir() or source.suffix.lower() in (*yolo.YAML, ".txt"):
        yield from _read_yolo(source if source.is_dir() else source.parent)


def _holds_boxes(file: Path, folder: DataFolder) -> bool:
    return not (WITHOUT_BOXES.match(file.name) and any(each.name.startswith("instances") for each in folder.files("")))


def _read_yolo(source: Path) -> Found:
    """An image that is there or in a split's list, and has no file of its own, has no boxes."""
    folder = NamedFrames(root_of(source))
    if not (files := [file for file in folder.files(".txt") if FrameName.within(file.name)]):
        return
    names = _class_names(folder, files[0])
    yield from ((file, _answer(yolo.read_rows(file, names))) for file in files)
    lists = [file for file in folder.files(".txt") if split_named([file.stem]) != UNNAMED]
    lines = [line.strip() for file in lists for line in read_text(file, yolo.MAX_MEGABYTES).splitlines()]
    images = [*folder.files(""), *map(Path, lines)]
    yield from ((image, _answer(StatedImage(image, [], FRACTIONS))) for image in images if is_image(image))


def _class_names(folder: DataFolder, labels: Path) -> dict[int, str]:
    """A tool may add to one of the batch's two lists, or number its classes anew."""
    names = yolo.class_names(folder, labels)
    for file in folder.files(*yolo.CLASS_LISTS):
        for number, name in enumerate(read_classes(file, None)):
            if loose(names.setdefault(number, name)) != loose(name):
                raise SightcheckError(
                    f"{file} calls class {number} {name!r}, and another list there calls it {names[number]!r}: "
                    "keep only the list that the tool used."
                )
    if not names:
        raise problem("No list", folder.root, "names the classes: put the tool's classes.txt or data.yaml there")
    return names


def _answer(image: StatedImage) -> ToolAnswer:
    boxes = [ToolBox(box.corners, box.name, box.ignored) for box in image.boxes]
    return ToolAnswer(str(image.file), [], boxes, image.size, False)
