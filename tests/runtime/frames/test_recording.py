import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from videos import write_video

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames import image_files
from sightcheck.runtime.frames.recording import Recording


def damage_the_middle(path):
    data = bytearray(path.read_bytes())
    start, length = len(data) // 2, len(data) // 10
    data[start : start + length] = bytes(length)
    path.write_bytes(data)
    return path


def test_a_folder_yields_undecoded_paths_in_name_order(tmp_path):
    shown = ["frame9.png", "frame10.JPG", "night/frame1.png"]
    folder = tmp_path / ".cache"
    for name in [*shown, ".hidden.png", ".thumbnails/frame1.png", "notes.txt"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    frames = [(frame.image, frame.time, frame.name) for frame in Recording(folder)]
    assert frames == [(folder / name, index / 30, name) for index, name in enumerate(shown)]


def test_an_image_is_one_frame(tmp_path):
    cv2.imwrite(str(tmp_path / "one.png"), np.zeros((4, 4, 3), np.uint8))
    assert [(frame.image, frame.name) for frame in Recording(tmp_path / "one.png")] == [
        (tmp_path / "one.png", "one.png")
    ]


def test_a_video_yields_every_frame_each_time(tmp_path, monkeypatch, caplog):
    write_video(tmp_path / "gate:1.mp4", 12)
    monkeypatch.chdir(tmp_path)
    recording = Recording(Path("gate:1.mp4"))
    assert recording.rate == 10
    for frames in (list(recording), list(recording)):
        assert [frame.name for frame in frames] == [str(index) for index in range(12)]
        assert [frame.time for frame in frames] == pytest.approx(np.arange(12) / 10)
        assert frames[0].image.shape == (48, 64, 3)
        assert not np.array_equal(frames[0].image.whole(), frames[1].image.whole())
    assert not caplog.records


def test_damage_in_mid_video_is_counted_and_passed(tmp_path):
    frames = list(Recording(damage_the_middle(write_video(tmp_path / "clip.mp4", 600))))
    assert len(frames) == 600
    assert 40 < sum(frame.image is None for frame in frames) < 100
    assert frames[-1].image is not None
    assert [frame.time for frame in frames] == pytest.approx(np.arange(600) / 10)


def test_a_video_cut_short_says_so_once(tmp_path, caplog):
    path = write_video(tmp_path / "clip.avi", 60, codec="MJPG")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    recording = Recording(path)
    for _ in range(2):
        count = len(list(recording))
        assert caplog.text.count(f"gave {count} frames but states 60") == 1


@pytest.mark.parametrize("name", ["words.mp4", "words.txt", "words.jpg", "words.onnx"])
@pytest.mark.parametrize("lines", [0, 2000])
def test_other_files_are_refused(tmp_path, name, lines):
    (tmp_path / name).write_text("not a picture\n" * lines)
    with pytest.raises(SightcheckError, match=f"{name} is not a readable"):
        Recording(tmp_path / name)


def test_a_missing_path_and_an_empty_folder_are_refused(tmp_path):
    with pytest.raises(SightcheckError, match="no file or folder"):
        Recording(tmp_path / "absent")
    with pytest.raises(SightcheckError, match="holds no images"):
        Recording(tmp_path)


def test_names_that_are_not_utf8_do_no_harm(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    (folder / os.fsdecode(b"\xe9.png")).touch()
    recording = Recording(folder)
    assert recording.name.endswith("caf\ufffd")
    assert [frame.name for frame in recording] == ["\ufffd.png"]
    assert len(list(Recording(write_video(tmp_path / "clip.mp4", 2).rename(folder / "clip.mp4")))) == 2


def test_the_decoders_print_nothing(tmp_path):
    (tmp_path / "words.mp4").write_text("not a video")
    damage_the_middle(write_video(tmp_path / "clip.mp4", 60))
    script = """
import contextlib, pathlib
from sightcheck.runtime.frames.recording import Recording, SightcheckError
with contextlib.suppress(SightcheckError):
    Recording(pathlib.Path("words.mp4"))
print(len(list(Recording(pathlib.Path("clip.mp4")))))
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env={}, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("60\n", "")


def test_a_video_with_frames_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(image_files, "MAX_PIXELS", 64 * 48 - 1)
    with pytest.raises(SightcheckError, match=r"clip\.mp4 is over the limit"):
        Recording(write_video(tmp_path / "clip.mp4", 2))
