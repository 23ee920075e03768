"""The boxes in a labelling tool's own file. Any other shape gives the box around it."""

from pathlib import Path

from sightcheck.export.annotations.files import DataFolder
from sightcheck.export.annotations.tools import read_annotations
from sightcheck.export.box_formats.stated import StatedBox, StatedImage, StatedLabels


def read(source: Path, folder: DataFolder) -> StatedLabels | None:
    if not (found := read_annotations(source)):
        return None
    images = {}
    for image, marks in found.images.items():
        boxes = [StatedBox(shape.corners(), shape.name, shape.is_crowd, marks.place) for shape in marks.shapes]
        images[image] = StatedImage(found.file, boxes, marks.size)
    return StatedLabels(found.folder, images, list(found.shape_classes))
