"""Export finds each form, with its preprocessing and its numbering of classes, and gives the same boxes."""

import json
import shutil
from dataclasses import replace

import detector_forms as forms
import numpy as np
import pytest
from detector_forms import OVERLAP, STANDS_FOR, Recast, floats, write_form
from tensorrt_limits import refusals

from sightcheck import api
from sightcheck.demo import data_files, scenes
from sightcheck.export.dataset import Sources
from sightcheck.export.detection.options import DetectorOptions
from sightcheck.export.detection.settle import settle_detector
from sightcheck.export.graphs.graph import Conversion
from sightcheck.export.options import InputOptions
from sightcheck.export.wrapping import wrap_as_stated
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.bundle.open_backend import graph_for
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.tasks.detection.box_finder import boxes_in_frame

pytestmark = pytest.mark.slow

PICTURES = [scene.image for scene in scenes.stills(8, seed=1)]


def settle(model, data, names=scenes.CLASSES, **flags):
    graph, config = wrap_as_stated(model, InputOptions(**flags), True)
    return settle_detector(
        graph, Sources([data]), list(names), config, DetectorOptions(overlap=OVERLAP), lambda *_: None
    )


def boxes_of(graph):
    """[boxes, 6], of all the pictures."""
    batch = Batch(graph.backend(), len(PICTURES)).infer([Frame(picture, 0, "") for picture in PICTURES])
    sizes = PICTURES[0].shape, graph.preprocessing.shape
    boxes = np.vstack([boxes_in_frame(batch.processed, row, batch.framing, *sizes) for row in range(len(PICTURES))])
    return boxes[boxes[:, 5] >= 0.25, :6]


def assert_same_boxes(graph, data, numbers=range(forms.CLASSES)):
    """As the demo's detector gives with the same resizing. `numbers` are the graph's for its classes."""
    expected = boxes_of(settle(data_files.DETECTOR, data, resize=graph.preprocessing.resize)[0])
    expected[:, 4] = np.array(numbers)[expected[:, 4].astype(int)]
    assert len(expected) > 10
    assert refusals(graph.content) == []
    for backend in "cpu", "openvino":
        np.testing.assert_allclose(
            boxes_of(replace(graph, conversion=Conversion(backend=backend))), expected, atol=0.01
        )


def relabelled(data, folder, names):
    """A copy that lists only these classes, under their new names."""
    file = shutil.copytree(data, folder / "data") / "annotations.json"
    coco = json.loads(file.read_text())
    coco["categories"] = [each | {"name": names[each["name"]]} for each in coco["categories"] if each["name"] in names]
    kept = {each["id"] for each in coco["categories"]}
    coco["annotations"] = [box for box in coco["annotations"] if box["category_id"] in kept]
    file.write_text(json.dumps(coco))
    return file.parent


@pytest.mark.parametrize(
    ("form", "words"),
    [
        (forms.yolo11, "as from YOLOv8 and YOLO11"),
        (forms.yolo11_with_masks, "as from YOLOv8 and YOLO11"),
        (forms.yolo11_with_keypoints, "as from YOLOv8 and YOLO11"),
        (forms.yolov5, "as from YOLOv5"),
        (forms.yolox, "as from YOLOX"),
        (forms.end_to_end, "finished boxes (corners, in pixels)"),
        (forms.yolov7_with_suppression, "finished boxes (corners, in pixels)"),
        (forms.torchvision, "finished boxes (corners, in pixels)"),
        (forms.yolo_nas_with_suppression, "finished boxes (corners, in pixels)"),
        (forms.paddle, "finished boxes (corners, in pixels)"),
        (forms.mmdetection, "finished boxes (corners, in pixels)"),
        (forms.rt_detr, "as from RT-DETR"),
        (forms.rf_detr, "as from RT-DETR"),
        (forms.detr, "as from DETR"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_form_is_found_by_the_labels_alone(form, words, box_calibration, tmp_path):
    graph, names = settle(write_form(form, tmp_path / "model.onnx"), box_calibration, names=())
    assert words in graph.form.describe()
    assert (tuple(names), graph.form.has_more) == (scenes.CLASSES, "yolo11_with" in form.__name__)
    assert_same_boxes(graph, box_calibration)


def test_tensorflows_form_with_cocos_gapped_ids(box_calibration, tmp_path):
    data = relabelled(box_calibration, tmp_path, {own: name for own, (name, _) in STANDS_FOR.items()})
    graph, names = settle(write_form(forms.tensorflow, tmp_path / "model.onnx"), data, names=())
    assert (len(names), graph.form.coding) == (80, "corners, y first")
    assert_same_boxes(graph, box_calibration, [names.index(name) for name, _ in STANDS_FOR.values()])


@pytest.mark.parametrize("form", [forms.one_class, forms.yolo11], ids=["the model's", "the labels'"])
def test_only_one_class_is_reported(form, box_calibration, tmp_path):
    data, names = relabelled(box_calibration, tmp_path, {"top": "top"}), scenes.CLASSES * (form is forms.yolo11)
    found = boxes_of(settle(write_form(form, tmp_path / "model.onnx"), data, names)[0])
    every = boxes_of(settle(data_files.DETECTOR, box_calibration)[0])
    assert not found[:, 4].any()
    assert all((abs(found - top) < 0.01).all(1).any() for top in every[every[:, 4] == 0])


def test_an_unknown_form_is_refused_by_its_outputs(box_calibration, tmp_path):
    net = Recast()
    model = net.save(tmp_path / "model.onnx", offsets=net.add("Sin", net.boxes), scores=net.scores)
    with pytest.raises(api.SightcheckError, match=r"offsets \[1, 336, 4\], scores \[1, 336, 5\]. Read in any known"):
        settle(model, box_calibration)
    net = Recast()
    model = net.save(tmp_path / "model.onnx", raw=net.add("Mul", "output0", floats(-3)))
    with pytest.raises(api.SightcheckError, match=r"raw \[1, 9, 336\].*known form"):
        api.export(model, box_calibration, tmp_path / "bundle")


def test_a_class_list_of_another_length_is_refused(box_calibration, tmp_path):
    with pytest.raises(api.SightcheckError, match="the class list has 7"):
        settle(write_form(forms.yolo11, tmp_path / "model.onnx"), box_calibration, (*scenes.CLASSES, "hat", "sock"))


def test_two_classes_in_each_others_place_are_refused(box_calibration):
    with pytest.raises(api.SightcheckError, match="labelled 'bag' for 'shoe', and most labelled 'shoe' for 'bag'"):
        settle(data_files.DETECTOR, box_calibration, (*scenes.CLASSES[:3], "bag", "shoe"))


@pytest.mark.parametrize(
    ("form", "precision"),
    [(forms.yolo11_with_masks, "int8"), (forms.yolox, "fp16"), (forms.torchvision, "int8"), (forms.detr, "fp16")],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_form_is_converted_and_watched(form, precision, box_calibration, tmp_path):
    model, bundle = write_form(form, tmp_path / "model.onnx"), tmp_path / "bundle"
    measured = api.export(model, box_calibration, bundle, effort=0.05, precision=precision).measured
    assert abs(measured.accuracy_lost) < 0.02
    assert ("Only its boxes are reported" in " ".join(measured.advice)) == (form is forms.yolo11_with_masks)
    assert refusals(graph_for("tensorrt", load_bundle(bundle)).read_bytes()) == []
    (report,) = api.estimate(bundle, box_calibration / "images")
    assert report.accuracy.estimate == pytest.approx(measured.accuracy, abs=0.06)
