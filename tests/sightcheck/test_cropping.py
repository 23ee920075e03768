"""A model that arrives with its config files and crops its frames, from export to every way of running it."""

import json
import shutil

import cv2
import numpy as np
import pytest
from fashion import CLASSES, sightcheck, stream_split, write_frames
from vehicle import Engine

from sightcheck import api
from sightcheck.demo import data_files
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.bundle.manifest import read_manifest
from sightcheck.runtime.bundle.open_backend import open_backend
from sightcheck.runtime.methods.companions import GraphRunner

pytestmark = pytest.mark.slow

IMAGES, LABELS = stream_split(200)
PROCESSOR = {"size": {"shortest_edge": 35}, "crop_size": 28, "resample": 3, "image_mean": 0.5, "image_std": 0.5}


def in_scene(image, level=255):
    """A wide frame, whose crop is the image."""
    return cv2.copyMakeBorder(image, 3, 4, 20, 20, cv2.BORDER_CONSTANT, value=level)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("arrival")


@pytest.fixture(scope="module")
def printed(folder):
    shutil.copy(data_files.MODEL, folder)
    names = {index: f"{name}, kind {index}" for index, name in enumerate(CLASSES)}
    (folder / "config.json").write_text(json.dumps({"id2label": names}))
    (folder / "preprocessor_config.json").write_text(json.dumps(PROCESSOR))
    (folder / "options.toml").write_text("mean = [0, 0, 0]\nstd = [1, 1, 1]\nbgr = false\neffort = 0.05")
    data_files.write_class_folders(folder / "data", [in_scene(image) for image in IMAGES], LABELS)
    run = sightcheck(
        "export", "model.onnx", "--data", "data", "--out", "bundle", "--config", "options.toml", cwd=folder
    )
    assert run.returncode == 0, run.stderr
    return run.stderr + run.stdout


@pytest.fixture(scope="module")
def cropping(folder, printed):
    return folder / "bundle"


@pytest.fixture(scope="module")
def answers(bundle):
    monitor = api.Monitor(bundle)
    return np.array([monitor.observe(image).class_index for image in IMAGES])


def test_export_says_what_it_read_and_from_where(printed):
    assert "preprocessor_config.json: --size 28 28 --resize short-side --crop 0.8 --interpolation bicubic\n" in printed
    assert "10 class names" in printed
    assert "resize the short side to 35 (bicubic), keep the middle 28x28" in printed


def test_every_path_shows_the_model_the_crop(cropping, folder, answers, tmp_path):
    accuracy, frames, monitor = np.mean(answers == LABELS), list(map(in_scene, IMAGES)), api.Monitor(cropping)
    assert read_manifest(cropping).measured.accuracy == pytest.approx(accuracy)
    assert [monitor.observe(frame).class_index for frame in frames] == answers.tolist()
    assert [result.class_index for result in monitor.observe_crops(frames)] == answers.tolist()
    (report,) = api.estimate(cropping, write_frames(tmp_path / "frames", frames))
    assert report.shift.status == "stable"
    assert report.accuracy.low < accuracy < report.accuracy.high
    assert api.evaluate(cropping, folder / "data")[0].accuracy == pytest.approx(accuracy)


def test_a_region_is_a_part_of_the_whole_frame(cropping, tmp_path):
    rng = np.random.default_rng(0)
    scene = cv2.resize(rng.uniform(60, 160, (5, 9)), (68, 35))
    *empty, frame = (rng.normal(scene, 1).astype(np.uint8) for _ in range(9))
    monitor = api.Monitor(cropping, background=write_frames(tmp_path / "empty", empty), region=(0, 0, 0.28, 1))
    assert monitor.observe(frame).idle
    frame[10:25, 3:14] = 255  # in the region, and outside the crop
    assert not monitor.observe(frame).idle


def cropped(image, side, rounding=round):
    scale = side / min(image.shape[:2])
    resized = cv2.resize(image, None, fx=scale, fy=scale)
    top, left = (rounding((length - 28) / 2) for length in resized.shape[:2])
    return resized[top : top + 28, left : left + 28]


def test_an_engine_of_the_users_must_crop_alike(cropping):
    engine, monitor = Engine(cropping), api.Monitor(cropping, engine="mine")
    for rounding in round, int:
        monitor.verify(lambda image, rounding=rounding: engine(cropped(image, 35, rounding)))
    monitor.verify(lambda image: engine.run([image]))
    squashed = lambda image: engine(cropped(cv2.resize(image, (35, 35)), 35))  # noqa: E731
    for infer in engine, squashed, lambda image: engine(cropped(image, 28)):
        with pytest.raises(api.SightcheckError, match="not cropped as export cropped it: resize the short side to 35"):
            monitor.verify(infer)


def test_a_runner_does_not_crop_again(cropping, answers):
    runner = GraphRunner(open_backend(load_bundle(cropping), "cpu", Cores()))
    assert (runner.predict(IMAGES[..., None].repeat(3, axis=3)) == answers).all()
