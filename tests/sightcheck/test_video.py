"""The same pictures give the same verdict as files and as video."""

import subprocess

import cv2
import numpy as np
import pytest
from fashion import json_lines, stream_split, write_frames

from sightcheck import api
from sightcheck.demo import scenes

pytestmark = pytest.mark.needs("ffmpeg")

IMAGES, LABELS = stream_split(200)


def both_forms(folder, images, settings):
    files, video = write_frames(folder / "frames", images), folder / "clip.mp4"
    command = ["ffmpeg", "-v", "error", "-i", files / "frame%d.png", "-pix_fmt", "yuv420p", "-c:v", "libx264"]
    subprocess.run([*command, "-threads", "1", *settings.split(), video], check=True)
    return files, video


def test_interlaced_video_is_as_accurate_as_its_pictures(bundle, tmp_path):
    sources = both_forms(tmp_path, IMAGES, "-crf 10 -flags +ildct+ilme")
    reports = api.estimate(bundle, *sources, frames=tmp_path / "lines")
    answers = np.reshape([line["class_index"] for line in json_lines((tmp_path / "lines").read_text())], (2, -1))
    assert np.mean(answers[1] == LABELS) == pytest.approx(np.mean(answers[0] == LABELS), abs=0.02)
    assert [(each.shift.status, each.trouble) for each in reports] == [("stable", None)] * 2


@pytest.mark.parametrize(
    ("cause", "edit"),
    [("low contrast", lambda image: image // 4 + 90), ("blurred", lambda image: cv2.GaussianBlur(image, (0, 0), 2))],
)
def test_a_fault_has_one_cause_as_files_and_as_h264(bundle, tmp_path, cause, edit):
    reports = api.estimate(bundle, *both_forms(tmp_path, map(edit, IMAGES), "-crf 33"))
    assert [report.shift.cause for report in reports] == [cause] * 2


def test_boxes_are_in_the_pixels_of_a_large_cropped_video(detector_bundle, tmp_path):
    pictures = [scene.image for scene in scenes.stills(6)]
    margins = (len(pictures[0]), 0), (pictures[0].shape[1], 0), (0, 0)
    large = [cv2.resize(np.pad(picture, margins), None, fx=2, fy=2) for picture in pictures]
    sources = dict(zip(("files", "video"), both_forms(tmp_path, large, "-preset ultrafast -qp 5"), strict=True))
    cameras = {name: {"source": source, "crop": (0.5, 0.5, 1, 1)} for name, source in sources.items()}
    api.run(detector_bundle, cameras=cameras, frames=tmp_path / "lines", overlays=tmp_path / "overlays")
    lines = json_lines((tmp_path / "lines").read_text())
    still, filmed = (
        np.array([line["boxes"][0]["box"] for line in lines if line["source"] == str(source) and line["boxes"]])
        for source in sources.values()
    )
    assert len(still) > 3 and still.min() >= 2 * min(pictures[0].shape[:2])
    assert filmed == pytest.approx(still, abs=2)
    shapes = [cv2.imread(str(path)).shape[:2] for path in (tmp_path / "overlays").glob("*.jpg")]
    assert shapes == [(len(large[0]) // 2, large[0].shape[1] // 2)] * 2
