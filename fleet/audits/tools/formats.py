"""The files with which each labelling tool takes a batch of pictures."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from sightcheck.runtime.common.tool_frames import UNTOLD
from sightcheck.runtime.messages.audit_sample import AT_POINTS, WHOLE_IMAGE, WITH_BOXES

PROMPTS = {
    WHOLE_IMAGE: "What does it show?",
    AT_POINTS: "What is at the middle of the cross?",
    WITH_BOXES: "Draw a box around every object",
}


class FramePicture(NamedTuple):
    """A frame, or one point of it."""

    file: str
    camera: str
    time: str
    width: int
    height: int
    tag: int | None
    boxes: list[list[Any]]
    """Corners as shares of the image, and a class. Like `tag`, these are pre-labels."""

    def pixels(self, box: Sequence[Any]) -> list[float]:
        return [round(share * side, 2) for share, side in zip(box[:4], (self.width, self.height) * 2, strict=True)]


Files = dict[str, str]


class ToolFormat(NamedTuple):
    title: str
    questions: tuple[str, ...]
    write: Callable[[Sequence[FramePicture], list[str], str], Files]
    """Takes the classes and the question too."""


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=1) + "\n"


def _xml(root: Element) -> str:
    indent(root)
    return tostring(root, "unicode") + "\n"


def _label_studio(pictures: Sequence[FramePicture], classes: list[str], question: str) -> Files:
    view, drawn = Element("View"), question == WITH_BOXES
    SubElement(view, "Header", value=PROMPTS[question])
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    if drawn:
        labels = SubElement(view, "RectangleLabels", name="label", toName="image", canRotate="false")
        labels.extend(Element("Label", value=name) for name in classes)
    choices = SubElement(view, "Choices", name="choice", toName="image", required=str(not drawn).lower())
    choices.extend(Element("Choice", value=name) for name in [*([] if drawn else classes), UNTOLD])

    def task(picture: FramePicture) -> dict[str, Any]:
        results: list[dict[str, Any]] = []
        if picture.tag is not None:
            results.append({"from_name": "choice", "type": "choices", "value": {"choices": [classes[picture.tag]]}})
        for number, (left, top, right, bottom, label, *_) in enumerate(picture.boxes):
            shares = {"x": left, "y": top, "width": right - left, "height": bottom - top}
            value = {name: round(100 * share, 4) for name, share in shares.items()}
            results.append(
                {"id": f"box{number}", "from_name": "label", "type": "rectanglelabels"}
                | {"original_width": picture.width, "original_height": picture.height}
                | {"value": value | {"rotation": 0, "rectanglelabels": [classes[label]]}}
            )
        data = {"image": f"/data/local-files/?d=images/{picture.file}", "camera": picture.camera, "time": picture.time}
        prediction = {"model_version": "sightcheck", "result": [each | {"to_name": "image"} for each in results]}
        return {"data": data} | ({"predictions": [prediction]} if results else {})

    return {"config.xml": _xml(view), "tasks.json": _json(list(map(task, pictures)))}


def _cvat(pictures: Sequence[FramePicture], classes: list[str], question: str) -> Files:
    kinds = dict.fromkeys(classes, "rectangle" if question == WITH_BOXES else "tag") | {UNTOLD: "tag"}
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    labels = SubElement(SubElement(SubElement(root, "meta"), "task"), "labels")
    for name, kind in kinds.items():
        label = SubElement(labels, "label")
        SubElement(label, "name").text, SubElement(label, "type").text = name, kind
    for number, picture in enumerate(pictures):
        size = {"width": str(picture.width), "height": str(picture.height)}
        image = SubElement(root, "image", {"id": str(number), "name": picture.file} | size)
        if picture.tag is not None:
            SubElement(image, "tag", label=classes[picture.tag], source="auto")
        for box in picture.boxes:
            corners = dict(zip(("xtl", "ytl", "xbr", "ybr"), map(str, picture.pixels(box)), strict=True))
            SubElement(image, "box", corners, label=classes[box[4]], source="auto", occluded="0", z_order="0")
    listed = [{"name": name, "type": kind, "attributes": []} for name, kind in kinds.items()]
    return {"labels.json": _json(listed), "annotations.xml": '<?xml version="1.0" encoding="utf-8"?>\n' + _xml(root)}


def _coco(pictures: Sequence[FramePicture], classes: list[str], _question: str) -> Files:
    images, notes = list[dict[str, Any]](), list[dict[str, Any]]()
    for number, picture in enumerate(pictures, 1):
        images.append(
            {"id": number, "file_name": picture.file, "width": picture.width, "height": picture.height}
            | {"date_captured": picture.time, "camera": picture.camera}
        )
        for box in picture.boxes:
            left, top, right, bottom = picture.pixels(box)
            width, height = round(right - left, 2), round(bottom - top, 2)
            notes.append(
                {"id": len(notes) + 1, "image_id": number, "category_id": box[4] + 1, "iscrowd": 0}
                | {"bbox": [left, top, width, height], "area": round(width * height, 2), "segmentation": []}
            )
    categories = [{"id": number, "name": name, "supercategory": ""} for number, name in enumerate(classes, 1)]
    whole = {"info": {}, "licenses": [], "images": images, "annotations": notes, "categories": categories}
    return {"annotations/instances_default.json": _json(whole)}


def _yolo(pictures: Sequence[FramePicture], classes: list[str], _question: str) -> Files:
    names = "".join(f"  {number}: {json.dumps(name, ensure_ascii=False)}\n" for number, name in enumerate(classes))
    files = {"data.yaml": f"train: images\nval: images\nnames:\n{names}"}
    files["labels/classes.txt"] = "".join(" ".join(name.split()) + "\n" for name in classes)
    for picture in pictures:
        files[f"labels/{picture.file.rpartition('.')[0]}.txt"] = "".join(
            f"{label} {(left + right) / 2:.6f} {(top + bottom) / 2:.6f} {right - left:.6f} {bottom - top:.6f}\n"
            for left, top, right, bottom, label, *_ in picture.boxes
        )
    return files


FORMATS = {
    "label-studio": ToolFormat("Label Studio", tuple(PROMPTS), _label_studio),
    "cvat": ToolFormat("CVAT", tuple(PROMPTS), _cvat),
    "coco": ToolFormat("COCO", (WITH_BOXES,), _coco),
    "yolo": ToolFormat("YOLO", (WITH_BOXES,), _yolo),
}
