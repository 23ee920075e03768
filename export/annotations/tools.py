"""Finds a labelling tool's file, and reads it in that tool's way."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from sightcheck.export.annotations import cvat, fiftyone, label_studio
from sightcheck.export.annotations.files import DataFolder, absolute, root_of
from sightcheck.export.annotations.marks import Annotations
from sightcheck.export.annotations.parsing import holds
from sightcheck.export.annotations.splits import held_out, split_named
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.image_files import is_image

Reader = Callable[[Path, DataFolder], Annotations]
READERS: list[tuple[tuple[str, ...], re.Pattern[bytes], Reader]] = [
    ((".xml",), cvat.SIGNATURE, cvat.read),
    ((".json",), label_studio.JSON_SIGNATURE, label_studio.read_json_file),
    ((".json",), fiftyone.SIGNATURE, fiftyone.read),
    ((".csv", ".tsv"), label_studio.CSV_SIGNATURE, label_studio.read_csv_file),
]
SUFFIXES = tuple({suffix for suffixes, _, _ in READERS for suffix in suffixes})
TOOLS = "Label Studio's JSON or CSV, CVAT's XML or FiftyOne's labels.json"


def reader_of(file: Path) -> Reader | None:
    fitting = (
        read for suffixes, signature, read in READERS if file.suffix.lower() in suffixes and holds(file, signature)
    )
    return next(fitting, None)


def one_held_out(files: Iterable[Path], source: Path) -> Path | None:
    """Of a folder's files of labels, the one whose images were not trained on."""
    splits = defaultdict(list)
    for file in files:
        splits[split_named([source.name, *file.relative_to(source).with_suffix("").parts])].append(file)
    if len(chosen := held_out(splits, source)) > 1:
        raise SightcheckError(f"{source} holds both {chosen[0]} and {chosen[1]}: give --data the file to read.")
    return chosen[0] if chosen else None


def _file_for(folder: Path) -> Path | None:
    inside = one_held_out(filter(reader_of, DataFolder(folder).files(*SUFFIXES)), folder)
    if inside or (root := root_of(folder)) == folder or not any(map(is_image, folder.iterdir())):
        return inside
    return one_held_out(filter(reader_of, sorted(root.glob("[!.]*"))), root)


def read_annotations(source: Path) -> Annotations | None:
    """From a tool's file, a folder that holds one, or one such as `images/test` under it. None for any other."""
    source = absolute(source)
    file = _file_for(source) if source.is_dir() else source
    if not (file and (read := reader_of(file))):
        return None
    if not (folder := DataFolder(root_of(file.parent))).images and file != source:
        folder = DataFolder(source)
    if not (found := read(file, folder)).images:
        raise SightcheckError(f"{file} has no labelled image: label some, and export it again.")
    images = folder.taken_from(file, found.images, source)
    return found._replace(images=images) if images else None
