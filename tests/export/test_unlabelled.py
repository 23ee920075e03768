"""A bundle made without labels gives the model's answers, shift and trouble, and no estimate."""

import json

import cv2
import detector_forms as forms
import numpy as np
import onnx
import pytest
import streets
from fashion import CLASSES, json_lines, sightcheck, stream_split, write_frames

from sightcheck import api
from sightcheck.demo import data_files, scenes
from sightcheck.export.dataset import Sources
from sightcheck.export.detection.options import DetectorOptions
from sightcheck.export.detection.settle import settle_detector
from sightcheck.export.detection.unlabelled import settle_without_labels
from sightcheck.export.options import InputOptions
from sightcheck.export.wrapping import wrap_as_stated
from sightcheck.runtime.common.errors import SightcheckError

pytestmark = pytest.mark.slow

FILM = [scene.image for scene in scenes.video(200)]


def assert_no_estimate(report):
    fields = report.model_dump()
    assert {fields["accuracy"][name] for name in ("estimate", "low", "high", "baseline", "floor")} == {None}
    assert (report.since_last.expected_right, report.since_last.sums) == (None, {"accuracy": (0, 0)})
    assert not report.accuracy.alarm and not report.precision
    assert all(figure.estimate is None for figure in report.figures.values())


def test_a_detector_gives_a_full_bundles_boxes_and_finds_a_covered_camera(detector_bundle, tmp_path):
    api.export(data_files.DETECTOR, unlabelled=write_frames(tmp_path / "frames", FILM), out=tmp_path / "bundle")
    monitor, full = api.Monitor(tmp_path / "bundle"), api.Monitor(detector_bundle)
    for second, image in enumerate(FILM[100:]):
        found, expected = (each.observe(image, time=second).boxes for each in (monitor, full))
        assert [box[:3] for box in found] == [box[:3] for box in expected]
    assert_no_estimate(report := monitor.report())
    assert (report.shift.status, report.trouble) == ("stable", None)
    for second, image in enumerate(FILM, 100):
        monitor.observe(cv2.GaussianBlur(image, (0, 0), 6), time=second)
    assert (monitor.report().trouble.kind, monitor.report().shift.status) == ("view", "shifted")
    few, reports = write_frames(tmp_path / "few", FILM[:8]), []
    for old, new in (tmp_path / "bundle", detector_bundle), (detector_bundle, tmp_path / "bundle"):
        api.run(old, few, candidate=new, candidate_share=1, on_report=reports.append)
        assert (reports[-1].candidate.differing, reports[-1].candidate.estimate) == (0, None)
    cropped, cameras = [], {"corner": {"source": few, "crop": (0.25, 0.25, 1, 1)}}
    for number, each in enumerate((tmp_path / "bundle", detector_bundle)):
        api.run(each, cameras=cameras, frames=(lines := tmp_path / f"{number}.jsonl"))
        cropped.append([box["box"] for line in json_lines(lines.read_text()) for box in line["boxes"]])
    assert cropped[0] == cropped[1] != []


def test_a_classifier_runs_names_a_shift_and_refuses_what_needs_labels(bundle, clean_frames, dark_frames, tmp_path):
    out, usual = tmp_path / "bundle", write_frames(tmp_path / "usual", stream_split(600)[0][300:])
    arguments = "export", data_files.MODEL, "--unlabelled", usual, clean_frames, "--out", out
    assert (
        "unknown, as the 300 pictures have no labels" in sightcheck(*arguments, "--classes", data_files.CLASSES).stdout
    )
    clean, dark = api.estimate(out, clean_frames, dark_frames, frames=tmp_path / "unlabelled.jsonl")
    assert_no_estimate(clean)
    assert (clean.shift.cause, clean.trouble, dark.shift.cause) == (None, None, "dark")
    api.estimate(bundle, clean_frames, dark_frames, frames=tmp_path / "full.jsonl")
    lines = ((tmp_path / name).read_text().splitlines() for name in ("unlabelled.jsonl", "full.jsonl"))
    own, expected = ([json.loads(line)["prediction"] for line in each] for each in lines)
    assert own == expected and set(own) == set(CLASSES)
    gate = sightcheck("estimate", out, clean_frames, "--min-accuracy", 0.5, check=False)
    assert (gate.returncode, "exported without labels" in gate.stdout, "no estimate" in gate.stderr) == (1, True, True)
    with pytest.raises(SightcheckError, match="made without labels"):
        api.evaluate(out, tmp_path)


def test_a_segmenter_gives_its_masks_from_one_still_scene(segmenter_bundle, tmp_path):
    onnx.save(streets.segmenter().model(), model := tmp_path / "streets.onnx")
    images, classes = streets.scenes(100, 3)[0], segmenter_bundle.parent / "classes.txt"
    still = write_frames(tmp_path / "frames", [images[0]] * 20)
    api.export(model, unlabelled=still, out=tmp_path / "bundle", classes=classes)
    monitor = api.Monitor(tmp_path / "bundle")
    maps = monitor.observe(images[1]).maps
    np.testing.assert_array_equal(maps.mask, api.Monitor(segmenter_bundle).observe(images[1]).maps.mask)
    assert maps.overlay(images[1]).shape == images[1].shape and 0.5 < maps.unfamiliarity <= 1
    assert_no_estimate(monitor.report())


@pytest.mark.parametrize(
    "form", [forms.yolo11, forms.yolov5, forms.yolox, forms.end_to_end, forms.torchvision, forms.rt_detr, forms.detr]
)
def test_mirror_images_show_the_form_that_labels_would(form, box_calibration, tmp_path):
    model = forms.write_form(form, tmp_path / "model.onnx")
    (graph, config), (again, _) = (wrap_as_stated(model, InputOptions(), True) for _ in range(2))
    names, options = list(scenes.CLASSES), DetectorOptions()
    expected = settle_detector(graph, Sources([box_calibration]), names, config, options, lambda *_: None)[0].form
    assert expected.describe() in settle_without_labels(again, FILM[::20], names, config, options).advice[0]


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (data_files.MODEL, {}, "give --classes"),
        (data_files.MODEL, {"precision": "int8"}, "--precision needs labels"),
        (data_files.MODEL, {"data": "labelled"}, "either --data"),
        (data_files.DETECTOR, {"classes": data_files.CLASSES}, "all the model's classes"),
    ],
)
def test_what_cannot_work_without_labels_is_refused(clean_frames, tmp_path, model, options, words):
    with pytest.raises(SightcheckError, match=words):
        api.export(model, unlabelled=clean_frames, out=tmp_path / "bundle", **options)


def test_a_large_fixed_camera_is_stable_on_the_frames_that_it_was_exported_from(tmp_path, caplog):
    grain = np.random.default_rng(0).integers(-30, 30, (600, 800, 3))
    large = [(cv2.resize(image, (800, 600)) + grain).clip(0, 255).astype(np.uint8) for image in FILM[:40]]
    api.export(data_files.DETECTOR, unlabelled=(frames := write_frames(tmp_path / "f", large)), out=tmp_path / "bundle")
    (report,) = api.estimate(tmp_path / "bundle", frames, floor=0.8)
    assert report.shift.status == "stable"
    assert "--floor raises no alarm" in caplog.text
