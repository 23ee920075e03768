"""Finds a labelling tool's file, and reads it in that tool's way."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from sightcheck.export.annotations import cvat, fiftyone, label_studio
from sightcheck.export.annotations.files import DataFolder, absolute, holds, root_of
from sightcheck.export.annotations.marks import Annotations
from sightcheck.export.annotations.splits import held_out, split_named
from sightcheck.runtime.common.errors import SightcheckError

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


def read_annotations(source: Path) -> Annotations | None:
    """From a tool's file, or a folder that holds one. None for any other."""
    source = absolute(source)
    file = one_held_out(filter(reader_of, DataFolder(source).files(*SUFFIXES)), source) if source.is_dir() else source
    if not (file and (read := reader_of(file))):
        return None
    folder = DataFolder(root_of(file.parent))
    found = read(file, folder if folder.images or file == source else DataFolder(source))
    if not found.images:
        raise SightcheckError(f"{file} has no labelled image: label some, and export it again.")
    return found
