"""CVAT's own XML, for images and for video. FiftyOne and Datumaro write it too."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from sightcheck.export.annotations.files import DataFolder
from sightcheck.export.annotations.marks import (
    MAX_MEGABYTES,
    MAX_PIXELS,
    Annotations,
    Marks,
    Shape,
    ellipse,
    rectangle,
    require_finite,
    turned,
)
from sightcheck.export.annotations.parsing import problem, read_xml
from sightcheck.export.annotations.splits import split_named
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.errors import SightcheckError, brief

SIGNATURE = re.compile(rb"\A.{0,2000}?<annotations[\s>]", re.DOTALL)
AREAS = ("box", "polygon", "ellipse", "mask")
FRAME = re.compile(r"frame_(\d+)")


def read(file: Path, folder: DataFolder) -> Annotations:
    root = read_xml(file, MAX_MEGABYTES)
    images = _read_tracks(root, file, folder) if root.find("track") is not None else _read_images(root, file, folder)
    kinds = {
        label.findtext("name", "").strip(): label.findtext("type", "any") for label in root.iterfind(".//labels/label")
    }
    # A label of the type `any` may serve for either, and then its use tells.
    tags = {tag for marks in images.values() for tag in marks.tags}
    drawn = {shape.name for marks in images.values() for shape in marks.shapes}
    tag_classes = [name for name, kind in kinds.items() if kind in ("any", "tag") and name not in drawn - tags]
    areas = ("any", "rectangle", *AREAS)
    shape_classes = [name for name, kind in kinds.items() if kind in areas and name not in tags - drawn]
    return Annotations(file, folder.root, images, sorted(tag_classes), shape_classes)


def _read_images(root: Element, file: Path, folder: DataFolder) -> dict[Path, Marks]:
    splits = defaultdict(list)
    for number, element in enumerate(root.iterfind("image"), 1):
        splits[split_named([element.get("subset", "")])].append((number, element))
    images = {}
    for number, element in folder.held_out(splits, file):
        place, subset = f"Image {number}", element.get("subset", "")
        image = folder.image(f"{subset}/{element.get('name', '')}", place, file, split_named([subset or file.stem]))
        if image in images:
            raise problem(place, file, f"names {image} a second time: list each image once")
        parts = [(part.get("label", ""), part) for part in element]
        images[image] = _marks(place, file, parts, element.get("width"), element.get("height"))
    return images


def _read_tracks(root: Element, file: Path, folder: DataFolder) -> dict[Path, Marks]:
    """A track lists its shape in every frame, and ends with one that is `outside`."""
    if len(root.findall(".//original_size")) != 1:
        raise SightcheckError(f"{file} holds the tracks of other than one video: export it as CVAT for images.")
    parts = defaultdict(list)
    for track in root.iterfind("track"):
        for part in track:
            if part.get("outside") != "1":
                parts[part.get("frame", "").lstrip("0")].append((track.get("label", ""), part))
    frames = {image: found[1].lstrip("0") for image in folder.images if (found := FRAME.fullmatch(image.stem))}
    if len(set(frames.values())) < max(len(frames), 1) or parts.keys() - frames.values():
        raise SightcheckError(
            f"{file} labels a video, and {folder.root} does not hold each frame once: export it with its images."
        )
    width, height = (root.findtext(f".//original_size/{side}") for side in ("width", "height"))
    return {image: _marks(f"Frame {frame or 0}", file, parts[frame], width, height) for image, frame in frames.items()}


def _marks(place: str, file: Path, parts: list[tuple[str, Element]], width: str | None, height: str | None) -> Marks:
    try:
        if not all(0 < side < np.inf for side in (float(width or 0), float(height or 0))):
            raise ValueError("it has no width and height")
        layers = sorted(parts, key=lambda part: float(part[1].get("z_order", 0)))
        shapes = [_shape(name.strip(), part) for name, part in layers if part.tag in AREAS]
    except (KeyError, ValueError) as error:
        raise problem(place, file, f"has a shape that cannot be read ({brief(error)}): export it again") from None
    tags = [name.strip() for name, part in parts if part.tag == "tag"]
    return Marks(place, tags, shapes, (float(width or 0), float(height or 0)))


def _shape(name: str, element: Element) -> Shape:
    def numbers(*names: str) -> list[float]:
        return [float(element.attrib[each]) for each in names]

    if element.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        runs = np.array(element.attrib["rle"].split(","), float)
        if not (0 < width * height == runs.sum() <= MAX_PIXELS and min(width, runs.min()) >= 0):
            raise ValueError("its runs do not fill its box")
        outline = require_finite(rectangle(left, top, left + width, top + height))
        return Shape(name, outline, partial(_unpack, runs.astype(int), int(width)))
    if element.tag == "polygon":
        outline = np.array([point.split(",") for point in element.attrib["points"].split(";")], float)
    elif element.tag == "ellipse":
        outline = ellipse(*numbers("cx", "cy", "rx", "ry"))
    else:
        outline = rectangle(*numbers("xtl", "ytl", "xbr", "ybr"))
    return Shape(name, require_finite(turned(outline, float(element.get("rotation", 0)), outline.mean(0))))


def _unpack(runs: Array, width: int) -> Array:
    """Runs go row by row, and start with pixels that are not painted."""
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(-1, width)
