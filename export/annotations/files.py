"""Finds a data set's files from what its labels call them, which was often written on another machine."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from sightcheck.export.annotations.parsing import problem
from sightcheck.export.annotations.splits import (
    TEST,
    TRAINING,
    UNNAMED,
    VALIDATION,
    Member,
    by_split,
    held_out,
    own_split,
    split_named,
    split_of,
)
from sightcheck.export.annotations.uploads import path_in, upload_name, without_prefix
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.folders import is_hidden, walk
from sightcheck.runtime.common.text_files import read_text
from sightcheck.runtime.frames.image_files import converted_originals, is_image

log = logging.getLogger(__name__)

KIND_FOLDERS = {"images", "jpegimages", "labels", "annotations"}
"""These part images from labels, and say nothing of which image is meant."""
MASK_FOLDERS = {"segmentationclass", "segmentationobject", "masks"}
MAX_LIST_MEGABYTES = 64


def path_parts(stated: str) -> list[str]:
    return [part for part in stated.strip().replace("\\", "/").split("/") if part not in ("", ".", "..")]


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - `resolve` would leave a linked folder's data set


def root_of(folder: Path) -> Path:
    """The data set's folder, from one such as `images/val` or `Annotations`, whose other half lies beside it."""
    if folder.match("ImageSets/Main"):
        return folder.parents[1]
    if not (kind := next((each for each in (folder, *folder.parents) if each.name.lower() in KIND_FOLDERS), None)):
        return folder
    part = folder.relative_to(kind)
    is_split = kind == folder.parent and split_named([folder.name]) != UNNAMED
    halves = [each for each in kind.parent.glob("*") if each.name.lower() in KIND_FOLDERS and each != kind]
    return kind.parent if kind == folder or is_split or any((half / part).is_dir() for half in halves) else folder


class DataFolder:
    """The files under `root`."""

    def __init__(self, root: Path) -> None:
        def refuse(error: OSError) -> None:
            raise SightcheckError(f"Cannot read {error.filename}: {error.strerror}. Check the path.")

        self.root, self._files = root, list[Path]()
        for parent, entries in walk(root, refuse):
            names = {entry.name for entry in entries if not is_hidden(entry.name)}
            self._files += [parent / name for name in sorted(names - converted_originals(names))]

    def held_out(self, splits: Mapping[str, Collection[Member]], source: Path) -> list[Member]:
        return held_out(splits, source)

    def files(self, *suffixes: str) -> list[Path]:
        return [file for file in self._files if file.name.lower().endswith(suffixes)]

    @cached_property
    def images(self) -> list[Path]:
        return [file for file in self._files if is_image(file) and file.parent.name.lower() not in MASK_FOLDERS]

    @cached_property
    def _by_ending(self) -> dict[tuple[str, ...], list[Path]]:
        endings = defaultdict(list)
        for image in self.images:
            parts = _comparable([*image.parts[len(self.root.parts) : -1], image.stem])
            for start in range(len(parts)):
                endings[parts[start:]].append(image)
        return endings

    @cached_property
    def _by_upload_name(self) -> dict[str, list[Path]]:
        images = defaultdict(list)
        for image in self.images:
            images[upload_name(image.stem)].append(image)
        return images

    @cached_property
    def _splits_named_alike(self) -> set[str]:
        """Those with an image that has a namesake in another, as the frames of two videos have."""
        splits = defaultdict(set)
        for image in self.images:
            splits[image.stem].add(split_of(image, self.root))
        return {split for sharing in splits.values() if len(sharing) > 1 for split in sharing}

    def _folders(self, file: Path) -> tuple[str, ...]:
        return _comparable(file.parts[len(self.root.parts) :])[:-1]

    def part(self, source: Path) -> list[Path]:
        """The images of a folder such as `images/night` or `labels/night`. Of the whole set or a file, none."""
        if not (source.is_dir() and source.is_relative_to(self.root) and (own := self._folders(source / "file"))):
            return []
        images = [image for image in self.images if self._folders(image)[: len(own)] == own]
        split = split_named([source.name])  # `labels/val` may belong to `images/val2017`
        return images or ([] if split == UNNAMED else by_split(self.images, self.root)[split])

    def taken_from(self, file: Path, labelled: Mapping[Path, Member], source: Path) -> dict[Path, Member]:
        """What a source means of one file's images. The file may label a whole set, which was then parted."""
        part = set(self.part(source))
        images = [image for image in labelled if image in part or not part]
        splits = by_split(images, self.root)
        if len(splits) > 1 and own_split(file, self.root) == UNNAMED:
            images = held_out(splits, source)
        return {image: labelled[image] for image in images}

    def alike(self, stated: str, split: str = UNNAMED) -> list[Path]:
        """The images whose paths end most like the stated one, which may lack its extension."""
        spellings = stated, path_in(stated), f"{stated}.jpg"  # `a.png` may be the stem of `a.png.jpg`
        return next(filter(None, (self._alike(each, split) for each in spellings)), [])

    def _alike(self, stated: str, split: str) -> list[Path]:
        *folders, name = path_parts(stated) or [""]
        stem = Path(name).stem if is_image(Path(name)) else name
        parts = _comparable([*folders, stem])
        found = next(filter(None, (self._by_ending.get(parts[start:]) for start in range(len(parts)))), [])
        found = found or self._by_upload_name.get(upload_name(without_prefix(stem)), [])
        # No namesake stands in for an image that was deleted.
        if (meant := split_named([split, *folders])) in (VALIDATION, TEST) and meant in self._splits_named_alike:
            found = [image for image in found if split_of(image, self.root) in (meant, UNNAMED)]
        tests: list[Callable[[Path], bool]] = [
            lambda image: split_of(image, self.root) == split,
            lambda image: len(_comparable(image.relative_to(self.root).parts)) == len(parts),
            lambda image: image.name == name,
            lambda image: image.stem == stem,
        ]
        for test in tests:
            if len(found) > 1:
                found = list(filter(test, found)) or found
        return found

    def image(self, stated: str, place: str, file: Path, split: str = UNNAMED) -> Path:
        """The one image that a place in a file names."""
        if len(found := self.alike(stated, split)) == 1:
            return found[0]
        if found:
            raise problem(place, file, f"could mean {found[0]} or {found[1]}: give the path from {self.root}")
        lacked = "image" if split == UNNAMED else f"{split} image"
        raise problem(place, file, f"names {stated[:200]!r}, which is no {lacked} under {self.root}: put it there")

    def listed(self, file: Path) -> list[Path]:
        """The images of a list such as `val.txt`, one a line."""
        lines, split = read_text(file, MAX_LIST_MEGABYTES).split("\n"), split_named([file.stem])
        named = {number: line for number, line in enumerate(lines, 1) if line.strip()}
        if split == TRAINING:  # these may well have been left behind, and their namesakes are other pictures
            return [
                image
                for line in named.values()
                for image in self.alike(line, split)
                if split_named(path_parts(line)[:-1]) != TRAINING
                or split_named(image.parent.relative_to(self.root).parts) in (TRAINING, UNNAMED)
            ]
        return [self.image(line, f"Line {number}", file, split) for number, line in named.items()]

    def unseen_images(self, source: Path, lists: str = "ImageSets/Main") -> list[Path]:
        """Those of a source that are not for training, by the data set's lists, or else by its folders."""
        if source.is_file():
            return held_out({split_named([source.stem]): self.listed(source)}, source)
        if source != self.root and source.name.lower() not in KIND_FOLDERS and not source.match(lists):
            splits = by_split(part := self.part(source), self.root)
            listed = self._lists(lists, set(part)) if UNNAMED in splits else {}
            return held_out(listed or splits, source)
        # Pictures beside the folder of images, such as a training run's charts, are none of the set's.
        kept = [
            image for image in self.images if KIND_FOLDERS & set(map(str.lower, image.parts[len(self.root.parts) :]))
        ]
        return held_out(self._lists(lists, set(self.images)) or by_split(kept or self.images, self.root), source)

    def _lists(self, lists: str, among: set[Path]) -> dict[str, list[Path]]:
        splits = defaultdict[str, list[Path]](list)
        for file in self.files(".txt"):
            if (split := split_named([file.stem])) != UNNAMED and self._is_list(file, lists):
                splits[split] += filter(among.__contains__, self.listed(file))
        return {split: images for split, images in splits.items() if images}

    def _is_list(self, file: Path, lists: str) -> bool:
        """`train_001.txt` may hold an image's boxes, and VOC's `person_val.txt` marks the images of a class."""
        if file.parent != self.root and not file.parent.match(lists):
            return False
        first_line = read_text(file, MAX_LIST_MEGABYTES).lstrip().partition("\n")[0]
        return file.stem.isalpha() or is_image(Path(first_line.strip()))

    def label_files(
        self, images: Sequence[Path], files: Iterable[Path], stray_name: Callable[[Path], str | None]
    ) -> dict[Path, Path]:
        """Each image's own file of labels, if it has one.

        For a file with no image of its name, `stray_name` gives the image's name, or None if it holds no labels.
        """
        paired, strays, wanted = dict[Path, Path](), [], set(images)
        splits = {split_of(image, self.root) for image in images}
        parts = set(map(self._folders, self.images)) - {()}
        for file in files:
            name, split = file.relative_to(self.root).with_suffix("").as_posix(), split_of(file, self.root)
            if not self.alike(name, split):
                if split not in splits | {UNNAMED} or (stated := stray_name(file)) is None:
                    continue
                if not self.alike(name := stated, split):
                    strays.append(file)
                    continue
            image = self.image(name, "The name", file, split)
            is_another_parts = (own := self._folders(file)) in parts and own != self._folders(image)
            is_its = image in wanted and split in (UNNAMED, split_of(image, self.root)) and not is_another_parts
            if is_its and paired.setdefault(image, file) != file:
                raise SightcheckError(f"Both {paired[image]} and {file} label {image}: keep one of them.")
        bare = [image for image in images if image not in paired]
        if strays and (bare or not images):
            other = f", and {bare[0]} has no labels" if bare else ""
            raise SightcheckError(f"{strays[0]} has no image{other}: put each image under {self.root}, by that name.")
        if bare and paired:
            message = "%d of %d images, such as %s, have no file of labels, and count as showing no objects."
            log.warning(message, len(bare), len(images), bare[0])
        return paired


def _comparable(parts: Sequence[str]) -> tuple[str, ...]:
    """Windows ignores case, and macOS stores accents as characters of their own."""
    *folders, name = (normalize("NFC", part).casefold() for part in parts)
    return (*(folder for folder in folders if folder not in KIND_FOLDERS), name)
