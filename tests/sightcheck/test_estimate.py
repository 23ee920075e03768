import json
import os
import shutil
import subprocess
import sys

import cv2
import pytest
from fashion import CLASSES, json_lines, sightcheck, stream_split, write_frames

from sightcheck import api
from sightcheck.demo import data_files
from sightcheck.runtime.oracle.scoring import Oracle


def test_each_source_gets_one_report_from_a_fresh_state(bundle, clean_frames, dark_frames, tmp_path):
    log = tmp_path / "frames.jsonl"
    result = sightcheck("estimate", bundle, clean_frames, dark_frames, clean_frames, "--json", "--frames", log)
    clean, dark, again = json_lines(result.stdout)
    assert (result.returncode, result.stderr) == (0, "")
    assert (clean["schema"], clean["backend"], clean["frames"], clean["miou"]) == (1, "cpu", 300, None)
    assert not {"device", "boot", "sequence"} & clean.keys()
    assert (clean["accuracy"], clean["shift"]) == (again["accuracy"], again["shift"])
    assert (clean["accuracy"]["alarm"], dark["accuracy"]["alarm"], dark["shift"]["cause"]) == (False, True, "dark")

    lines = json_lines(log.read_text())
    assert [line["frame"] for line in lines] == [f"frame{index}.png" for index in range(300)] * 3
    assert all(line["prediction"] == CLASSES[line["class_index"]] for line in lines)
    assert sum(line["probability"] for line in lines[:300]) / 300 == pytest.approx(
        clean["accuracy"]["estimate"], abs=1e-3
    )


def test_one_readable_frame_gives_a_number_and_the_rest_are_counted(bundle, tmp_path):
    folder = write_frames(tmp_path / "frames", stream_split(1)[0])
    (folder / "broken.png").write_bytes(b"not a picture")
    (report,) = api.estimate(bundle, folder)
    assert (report.frames, report.since_last.unreadable, report.shift.status) == (1, 1, "stable")
    assert report.accuracy.low < report.accuracy.estimate - 0.4


def test_a_source_without_a_readable_frame_has_no_figures(bundle, tmp_path):
    (tmp_path / "broken.png").write_bytes(b"not a picture")
    result = sightcheck("estimate", bundle, tmp_path, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, "no readable frame" in result.stderr) == (1, True)
    assert (report["frames"], report["accuracy"]["estimate"], report["since_last"]["unreadable"]) == (0, None, 1)
    assert report["shift"]["status"] == "shifted"


def test_a_video_yields_every_frame(bundle, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 25, (112, 112), False)
    for image in stream_split(12)[0].repeat(10, axis=0):
        writer.write(image.repeat(4, axis=0).repeat(4, axis=1))
    writer.release()
    (report,) = api.estimate(bundle, tmp_path / "clip.avi")
    assert report.frames == 120
    assert 9 <= report.effective_frames <= 12


def test_options_come_from_a_file_then_the_environment_then_the_line(bundle, clean_frames, tmp_path):
    (tmp_path / "site.toml").write_text("report-every = 5\njson = true\nfloor = 0.1\n[estimate]\nfloor = 0.2\n")

    def floor(*options, **variables):
        environment = os.environ | {"SIGHTCHECK_CONFIG": str(tmp_path / "site.toml")} | variables
        result = sightcheck("estimate", bundle, clean_frames, *options, env=environment)
        return json.loads(result.stdout)["accuracy"]["floor"]

    assert [floor(), floor(SIGHTCHECK_FLOOR="0.3"), floor("--floor", 0.4, SIGHTCHECK_FLOOR="0.3")] == [0.2, 0.3, 0.4]


@pytest.mark.slow
def test_bad_input_gets_one_line_and_loses_nothing(bundle, calibration, clean_frames, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "typo.toml").write_text("flor = 0.5")
    (tmp_path / "flag.toml").write_text("frames = false")
    picture = shutil.copy(clean_frames / "frame0.png", tmp_path / "picture.png")
    export = ["export", "--out", tmp_path / "out", "--data"]
    for arguments, cause in [
        (["estimate", tmp_path, clean_frames], "not a bundle"),
        (["estimate", bundle, clean_frames, tmp_path / "empty"], "holds no images"),
        (["estimate", bundle, clean_frames, "--config", tmp_path / "typo.toml"], "'flor'"),
        (["estimate", bundle, clean_frames, "--config", tmp_path / "flag.toml"], "give it a value"),
        (["estimate", bundle, clean_frames, "--frames", bundle / "manifest.json"], "another name"),
        (["estimate", bundle, clean_frames, "--frames", tmp_path / "log", "--floor", 85], "from 0 to 1"),
        (["estimate", bundle, clean_frames, "--seconds", "inf"], "--seconds"),
        (["estimate", bundle, "--frames", picture, clean_frames], "another name"),
        (["estimate", bundle, clean_frames, "--frames", tmp_path / "no" / "log"], "No such file"),
        ([*export, calibration, picture], "ONNX model"),
        ([*export, tmp_path / "empty", data_files.MODEL], "holds no images"),
    ]:
        result = sightcheck(*arguments)
        assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
        assert cause in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "flag.toml", "picture.png", "typo.toml"]
    assert picture.read_bytes() == (clean_frames / "frame0.png").read_bytes()


def test_a_device_loads_no_fitting_library(bundle, clean_frames):
    program = "import sys; from sightcheck import api; api.run(*sys.argv[1:], port=0); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program, bundle, clean_frames], text=True).split()
    assert "onnxruntime" in modules
    assert not {"sklearn", "onnx"} & set(modules)


@pytest.mark.parametrize("command", [api.estimate, api.run])
def test_a_frames_result_is_made_only_for_those_who_ask(command, bundle, clean_frames, tmp_path, monkeypatch):
    made, make = [], Oracle.results
    monkeypatch.setattr(Oracle, "results", lambda self, batch: made.extend(batch.frames) or make(self, batch))
    command(bundle, clean_frames)
    assert not [frame for frame in made if frame.name]  # a blank frame of its own loads the kernels
    command(bundle, clean_frames, frames=tmp_path / "frames.jsonl")
    lines = (tmp_path / "frames.jsonl").read_text().splitlines()
    assert len([frame for frame in made if frame.name]) == len(lines) > 0
