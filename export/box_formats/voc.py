"""Pascal VOC: an XML file for each image."""

from pathlib import Path
from xml.etree import ElementTree

from sightcheck.export.annotations.files import DataFolder
from sightcheck.export.annotations.parsing import problem, read_xml
from sightcheck.export.annotations.tools import reader_of
from sightcheck.export.box_formats.stated import StatedBox, StatedImage, StatedLabels, around
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.text_files import read_text

MAX_MEGABYTES = 16
SIDES = ("xmin", "ymin", "xmax", "ymax")


def read(source: Path, folder: DataFolder) -> StatedLabels | None:
    if not (files := [file for file in folder.files(".xml") if not reader_of(file)]):
        return None
    images = folder.unseen_images(source)
    if not (paired := folder.label_files(images, files, _stated_name)):
        return None
    stated = {image: _read_file(paired[image]) if image in paired else StatedImage(image, []) for image in images}
    return StatedLabels(folder.root, stated, _listed_classes(folder))


def _stated_name(file: Path) -> str | None:
    root = read_xml(file, MAX_MEGABYTES)
    return root.findtext("filename", "") if root.tag == "annotation" else None


def _number(element: ElementTree.Element, name: str) -> float:
    return float(element.findtext(name, "").replace(",", "."))


def _read_file(file: Path) -> StatedImage:
    if (root := read_xml(file, MAX_MEGABYTES)).tag != "annotation":
        raise SightcheckError(f"{file} starts with <{root.tag}>, and not <annotation>: export it as Pascal VOC.")
    boxes = []
    for number, element in enumerate(root.findall("object"), 1):
        place = f"Object {number}"
        try:
            left, top, right, bottom = (_number(element, f"bndbox/{side}") for side in SIDES)
            degrees = float(element.findtext("attributes/attribute[name='rotation']/value") or 0)
        except ValueError:
            raise problem(place, file, f"has no whole box: give it a <bndbox> with {', '.join(SIDES)}") from None
        if not (name := element.findtext("name", "").strip()):
            raise problem(place, file, "has no class: give it a <name>")
        difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
        boxes.append(StatedBox(around((left, top, right, bottom), degrees), name, difficult, place))
    try:
        size = _number(root, "size/width"), _number(root, "size/height")
    except ValueError:
        return StatedImage(file, boxes)
    return StatedImage(file, boxes, size if min(size) > 0 else None)


def _listed_classes(folder: DataFolder) -> list[str]:
    """CVAT's `labelmap.txt` has a line for each class: its name, colour, parts and actions, between colons."""
    lines = [line for file in folder.files("labelmap.txt") for line in read_text(file, 1).split("\n")]
    names = [line.rsplit(":", 3)[0].strip() for line in lines if not line.startswith("# ")]
    return [name for name in names if name not in ("", "background")]
