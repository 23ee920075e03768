"""A camera's status, on a simulated clock. The encoded pictures are real."""

import shutil
import subprocess

import cv2
import numpy as np
import pytest
from fashion import stream_split
from view_events import Stage, photograph, stamp, yard

from sightcheck.runtime.frames.camera_health import CameraWatch
from sightcheck.runtime.frames.freeze_watch import FreezeWatch
from sightcheck.runtime.frames.recording import Recording
from sightcheck.runtime.session.thermal import hottest

PICTURES = [cv2.resize(np.dstack([image] * 3), (112, 112)) for image in stream_split(20)[0]]
X264 = "-c:v libx264 -preset veryfast -tune zerolatency"
needs_ffmpeg = pytest.mark.needs("ffmpeg")


def encoded(tmp_path, encoder, noise=0):
    """Twenty changing pictures, and then the last of them for twenty seconds."""
    rng = np.random.default_rng(0)
    still = [(PICTURES[-1] + rng.normal(0, noise, (112, 112, 1))).clip(0, 255).round() for _ in range(200)]
    command = f"ffmpeg -v error -f rawvideo -pix_fmt bgr24 -s 112x112 -r 10 -i - {encoder} -threads 1 -pix_fmt yuv420p"
    pictures = np.stack(PICTURES + still).astype(np.uint8)
    subprocess.run([*command.split(), tmp_path / "clip.mkv"], input=pictures.tobytes(), check=True)
    return [(frame.image, frame.predicted) for frame in Recording(tmp_path / "clip.mkv")]


def whole(pictures):
    return [(picture, False) for picture in pictures]


def frozen_times(frames, rate=10, **expected):
    watch, times = FreezeWatch(**expected), []
    for number, (picture, predicted) in enumerate(frames):
        watch.add(picture, number / rate, predicted)
        times += [number / rate] * watch.frozen
    return times


@needs_ffmpeg
@pytest.mark.parametrize("encoder", [f"{X264} -crf 20 -g 20", f"{X264} -qp 28 -g 40", "-c:v mjpeg -q:v 5"])
def test_an_encoded_picture_is_frozen_from_ten_seconds_on_until_it_moves(tmp_path, encoder):
    frames = encoded(tmp_path, encoder)
    times = frozen_times(frames + whole(PICTURES))
    assert 2 + 3 < times[0] < 2 + 10
    assert times == [n / 10 for n in range(round(10 * times[0]), len(frames))]


@needs_ffmpeg
@pytest.mark.parametrize("settings", ["-qp 28 -g 10", "-qp 36 -g 40", "-crf 30 -g 20", "-qp 32 -g 120"])
def test_a_still_scene_that_repeats_between_key_frames_is_live(tmp_path, settings):
    frames = encoded(tmp_path, f"{X264} {settings}", noise=1)
    assert len({picture.whole().tobytes() for picture, _ in frames}) < len(frames) / 2
    assert frozen_times(frames) == []


@needs_ffmpeg
@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize(
    ("encoder", "has_clock"),
    [
        (f"{X264} -crf 23 -g 10", True),
        ("-c:v mjpeg -q:v 5", True),
        (f"{X264} -g 10 -b:v 20k -maxrate 20k -bufsize 20k", False),
    ],
)
def test_a_picture_is_frozen_under_a_running_clock_and_at_a_low_bit_rate(tmp_path, encoder, has_clock, noise):
    place = photograph(yard(0))
    pictures = [photograph(place, noise) for _ in range(300)]
    if has_clock:
        pictures = [photograph(stamp(each, Stage(number / 5)), 0) for number, each in enumerate(pictures)]
    command = f"ffmpeg -v error -f rawvideo -pix_fmt bgr24 -s 192x144 -r 5 -i - {encoder} -threads 1 -pix_fmt yuv420p"
    subprocess.run([*command.split(), tmp_path / "clip.mkv"], input=np.stack(pictures).tobytes(), check=True)
    frames = [(frame.image, frame.predicted) for frame in Recording(tmp_path / "clip.mkv")]
    times = frozen_times(frames + whole(PICTURES), rate=5)
    assert times[-1:] == ([] if noise else [59.8])


def test_a_source_that_hides_its_key_frames_gets_longer():
    assert frozen_times([(PICTURES[0], True)] * 400)[0] == pytest.approx(30, abs=0.2)


def test_a_camera_known_to_repeat_itself_is_live():
    assert frozen_times(whole(PICTURES[:1]) * 400, may_repeat=lambda mark: True) == []


def test_a_freeze_takes_seconds_at_any_rate_and_longer_under_a_raised_limit():
    for rate in 1, 5, 60:
        assert 4 <= frozen_times(whole(PICTURES[:1]) * 10 * rate, rate)[0] <= 5
    assert frozen_times(whole(PICTURES[:1]) * 200, frozen_frames=150)[0] == pytest.approx(10, abs=0.3)


def test_a_covered_lens_is_left_to_the_oracle():
    assert frozen_times(whole([np.zeros_like(PICTURES[0])]) * 100) == []


def test_the_status_follows_the_frames_that_arrive():
    watch = CameraWatch(FreezeWatch(), now=0)
    assert [watch.read(now).status for now in (7, 9)] == ["starting", "absent"]
    for number, picture in enumerate(PICTURES):
        watch.add(picture, 10 + number / 4)
    assert watch.read(15).model_dump() == {"status": "live", "size": (112, 112), "frame_rate": 4}
    assert watch.read(20).model_dump() == {"status": "stalled", "size": (112, 112), "frame_rate": 0}
    for number, picture in enumerate(PICTURES[:12]):
        watch.add(picture[:56], 30 + number)
        assert watch.read(30 + number).status == ("resized" if number < 10 else "live")
    assert watch.read(41).model_dump() == {"status": "live", "size": (112, 56), "frame_rate": 1}


def test_a_slow_replay_of_mixed_sizes_is_live():
    watch = CameraWatch(FreezeWatch(), now=0, pace=20)
    for number, picture in enumerate(PICTURES):
        watch.add(picture[number:], 20 * number)
        assert watch.read(20 * number + 19).status == "live"


def test_the_temperature_is_the_hottest_credible_sensors(tmp_path):
    assert hottest(tmp_path) is None
    files = {
        "thermal/thermal_zone0/temp": "48250",
        "thermal/thermal_zone1/temp": "-256000",
        "thermal/thermal_zone2/temp": "",
        "hwmon/hwmon0/name": "nct6775",
        "hwmon/hwmon0/temp1_input": "127000",
        "hwmon/hwmon1/name": "k10temp",
        "hwmon/hwmon1/temp1_input": "61375",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert hottest(tmp_path) == 61.4
    shutil.rmtree(tmp_path / "hwmon")
    assert hottest(tmp_path) == 48.2


def test_without_a_live_camera_it_takes_identical_frames_in_a_row():
    watch = FreezeWatch(3)
    assert [watch.count(mark) for mark in (5, 5, 5, 5, 6, 6, 5)] == [False, False, True, True, False, False, False]
    assert not watch.frozen


def test_each_track_counts_its_own_identical_crops():
    watch = FreezeWatch(3)
    flags = [watch.count(mark, track) for mark, track in zip([5, 1, 5, 2, 5, 2], [1, 2] * 3, strict=True)]
    assert flags == [False, False, False, False, True, False]


def test_scored_frames_end_an_idle_freeze_only_with_a_new_picture():
    watch = FreezeWatch(3)
    watch.count(7)
    assert [watch.count(5, idle=True) for _ in range(3)] == [False, False, True]
    assert (watch.count(7), watch.frozen) == (False, True)
    assert (watch.count(8), watch.frozen) == (False, False)
    assert not any(watch.count(None, idle=True) for _ in range(9))
