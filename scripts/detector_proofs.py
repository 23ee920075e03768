"""The detectors of prove_models.py: each is exported from its own library, which also gives the boxes to expect.

The labels are the library's own boxes, so any photos will do. A model that is built from a YAML file is not trained:
its scores are only scaled until it gives a few boxes a photo. That proves its form, and nothing of its skill.
"""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from sightcheck import api
from sightcheck.export.dataset import Sources
from sightcheck.export.detection.options import DetectorOptions
from sightcheck.export.detection.settle import settle_detector
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.options import InputOptions
from sightcheck.export.wrapping import wrap_as_stated
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.boxes import MAX_BOXES
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.common.box_matching import CLASS, SCORE, areas, shared_areas
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.tasks.detection.box_finder import boxes_in_frame

THRESHOLD, SIDE, BOXES_A_PHOTO = 0.25, 256, 6
SAME_BOX, LEAST_SHARED = 0.9, 0.95
"""The IoU from which two boxes are the same, and the share of all boxes that must be."""


class ExportedDetector(NamedTuple):
    model: Path
    names: list[str]
    predict: Callable[[Path], Array]
    """The library's own boxes: [boxes, 6], with corners, class and score."""


def from_ultralytics(source: str | Path, folder: Path, photos: list[Path], **export: Any) -> ExportedDetector:
    import ultralytics

    kind = ultralytics.RTDETR if "rtdetr" in Path(source).name else ultralytics.YOLO
    if str(source).endswith(".yaml"):
        _make_talkative((untrained := kind(source)).model, photos)
        untrained.save(weights := folder / "model.pt")
    else:
        weights = Path(shutil.copy(source, folder))
    export = {"imgsz": SIDE} | export
    path, model = Path(kind(weights).export(format="onnx", verbose=False, **export)), kind(weights)
    kept = {name: export[name] for name in ("imgsz", "nms") if name in export}

    def predict(photo: Path) -> Array:
        boxes = model(photo, conf=THRESHOLD, max_det=MAX_BOXES, rect=False, verbose=False, **kept)[0].boxes.data
        return np.asarray(boxes)[:, [0, 1, 2, 3, 5, 4]]

    return ExportedDetector(path, list(model.names.values()), predict)


def _make_talkative(model: Any, photos: list[Path]) -> None:
    """Takes the normalising layers' statistics from photos, then gives each layer of scores a long upper tail."""
    import torch

    torch.manual_seed(0)
    images = torch.from_numpy(
        cv2.dnn.blobFromImages([np.asarray(cv2.imread(str(p))) for p in photos], 1 / 255, (SIDE, SIDE), swapRB=True)
    )
    layers = [each for each in model.model[-1].modules() if getattr(each, "bias", None) is not None]
    scoring = [each for each in layers if each.weight.ndim > 1 and len(each.weight) == model.model[-1].nc]
    for layer in model.eval().modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
            layer.weight.data.fill_(0.3)  # with larger ones, a random network blows up the least difference in pixels

    def rescale(layer: Any, _: Any, scores: Any) -> None:
        gain = 1.5 / (scores - layer.bias.view(-1, *[1] * (layer.weight.ndim - 2))).std()
        layer.weight.data *= gain
        spread = (scores - layer.bias.view(-1, *[1] * (layer.weight.ndim - 2))).flatten() * gain
        layer.bias.data.fill_(
            float(np.log(THRESHOLD / (1 - THRESHOLD)) - spread.topk(BOXES_A_PHOTO * len(images)).values[-1])
        )

    hooks = [layer.register_forward_hook(rescale) for layer in scoring]
    with torch.no_grad():
        model(images)
    for hook in hooks:
        hook.remove()
    model.eval()


def from_transformers(name: str, folder: Path, photos: list[Path]) -> ExportedDetector:
    """With the mask as a second input and an open size, as Optimum exports it."""
    import torch
    from huggingface_hub import snapshot_download
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    model = AutoModelForObjectDetection.from_pretrained(name).eval()
    processor = AutoImageProcessor.from_pretrained(name)
    sides = {"pixel_values": {2: "height", 3: "width"}, "pixel_mask": {1: "height", 2: "width"}}
    example = torch.zeros(1, 3, 320, 416), torch.ones(1, 320, 416, dtype=torch.int64)
    names = {"input_names": list(sides), "output_names": ["logits", "pred_boxes"]}
    torch.onnx.export(model, example, folder / "model.onnx", dynamic_axes=sides, dynamo=False, **names)
    snapshot_download(name, allow_patterns="*config.json", local_dir=folder)

    def predict(photo: Path) -> Array:
        with torch.no_grad():
            outputs = model(**processor(image := Image.open(photo).convert("RGB"), return_tensors="pt"))
        found = processor.post_process_object_detection(outputs, THRESHOLD, [image.size[::-1]])[0]
        return np.column_stack([found["boxes"], found["labels"], found["scores"]])

    return ExportedDetector(folder / "model.onnx", [name for _, name in sorted(model.config.id2label.items())], predict)


Maker = Callable[[Path, list[Path]], ExportedDetector]
UNTRAINED = (
    "yolov5n",
    "yolov8n",
    "yolo11n",
    "yolo26n",
    "yolov10n",
    "yolo11n-seg",
    "yolo11n-pose",
    "yolo26n-seg",
    "rtdetr-l",
)
DETECTORS: dict[str, Maker] = {name: partial(from_ultralytics, f"{name}.yaml") for name in UNTRAINED}
DETECTORS["facebook/detr-resnet-50"] = partial(from_transformers, "facebook/detr-resnet-50")
EXPORTS: dict[str, dict[str, Any]] = {
    "plain": {},
    "nms": {"nms": True},
    "dynamic": {"dynamic": True},
    "fp16": {"quantize": 16},
    "wide": {"imgsz": (SIDE * 3 // 4, SIDE)},
}
"""The ways in which trained weights are exported."""


def write_labels(folder: Path, photos: list[Path], all_boxes: list[Array], names: list[str]) -> Path:
    (folder / "images").mkdir(parents=True)
    images, boxes = [], []
    for index, (photo, found) in enumerate(zip(photos, all_boxes, strict=True)):
        copy = Path(shutil.copy(photo, folder / "images" / f"{index:05}{photo.suffix}"))
        width, height = Image.open(copy).size
        images.append({"id": index, "file_name": copy.name, "width": width, "height": height})
        for left, top, right, bottom, label, _ in found.tolist():
            boxes.append(
                {"image_id": index, "category_id": int(label), "bbox": [left, top, right - left, bottom - top]}
            )
    used = [{"id": label, "name": names[label]} for label in sorted({box["category_id"] for box in boxes})]  # type: ignore[call-overload, type-var]
    (folder / "labels.json").write_text(json.dumps({"images": images, "annotations": boxes, "categories": used}))
    return folder


def our_boxes(graph: Graph, photo: Path) -> Array:
    batch = Batch(graph.backend(), 1).infer([Frame(photo, 0, "")])
    boxes = boxes_in_frame(batch.processed, 0, batch.framing, batch.shapes[0], graph.preprocessing.shape)
    return np.asarray(boxes[boxes[:, SCORE] >= THRESHOLD])


def _with_area(boxes: Array) -> Array:
    """An untrained model also finds things in a letterbox's bars."""
    return np.asarray(boxes[(boxes[:, 2:4] > boxes[:, :2] + 1).all(1)])


def compare_detector(name: str, make: Maker, folder: Path, photos: list[Path], whole: bool) -> bool:
    """Unless a `whole` bundle is made, export stops once it has the graph, since the oracle changes no box."""
    exported = make(folder, photos)
    theirs = [exported.predict(photo) for photo in photos]
    for boxes, photo in zip(theirs, photos, strict=True):
        boxes[:, :4] = boxes[:, :4].clip(0, Image.open(photo).size * 2)
    theirs = list(map(_with_area, theirs))
    data = write_labels(folder / "calibration", photos, theirs, exported.names)
    if whole:
        manifest = api.export(exported.model, data, folder / "bundle", effort=0.05)
        monitor, preprocessing = api.Monitor(folder / "bundle"), manifest.preprocessing
        found = (monitor.observe(np.asarray(cv2.imread(str(photo)))).boxes for photo in photos)
        ours = [np.c_[each.corners, each.class_indices, each.confidence] for each in found if each is not None]
    else:
        graph, config = wrap_as_stated(exported.model, InputOptions(), True)
        graph, _ = settle_detector(
            graph, Sources([data]), config.names or [], config, DetectorOptions(), lambda *_: None
        )
        ours, preprocessing = [our_boxes(graph, photo) for photo in photos], graph.preprocessing

    gaps, ours = [], list(map(_with_area, ours))
    for own, other in zip(ours, theirs, strict=True):
        common = shared_areas(own, other)
        fits = common / (areas(own)[:, None] + areas(other) - common + 1e-9) * (own[:, None, CLASS] == other[:, CLASS])
        gaps += [
            abs(own[row.argmax(), SCORE] - box[SCORE])
            for row, box in zip(fits.T, other, strict=True)
            if row.max(initial=0) >= SAME_BOX
        ]
    counts = [sum(map(len, each)) for each in (theirs, ours)]
    print(f"{name}: {preprocessing.framing.describe(preprocessing.shape)}")
    print(f"  the library gives {counts[0]} boxes and we {counts[1]}.", end=" ")
    print(f"{len(gaps)} are the same, and their scores differ by {np.mean(gaps):.4f}", flush=True)
    return len(gaps) >= LEAST_SHARED * max(counts)
