"""RTSP cameras that fail and return, from a real mediamtx to a real collector."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import cv2
import numpy as np
import pytest
from broker import mosquitto
from cameras import RATE, Camera, mediamtx
from fashion import COMMAND, json_lines, stream_split, write_frames
from fleets import receiver
from http_client import ask
from processes import PATIENCE_SECONDS, free_port, is_listening, running, wait_until
from programs import program

from sightcheck import api
from sightcheck.runtime.frames import freeze_watch

pytestmark = pytest.mark.slow

NAMES = "absent", "stalled", "frozen", "resized"


@pytest.mark.needs("mediamtx", "ffmpeg")
def test_each_fault_shows_everywhere_without_an_estimate_and_ends_by_itself(bundle, tmp_path):
    port, fleet = free_port(), free_port()

    def status(name):
        return ask(port, f"/status?device={name}").json()

    def in_fleet(name):
        return next(iter(ask(fleet, f"/api/devices?name={name}").json()["items"]), {})

    def works(name):
        wait_until(lambda: status(name)["shift"]["status"] != "warming" and status(name)["accuracy"]["estimate"])
        wait_until(lambda: in_fleet(name).get("state") in ("healthy", "shifted"))

    def is_dead(name):
        wait_until(lambda: status(name)["camera"]["status"] == name)
        report = status(name)
        assert (report["accuracy"]["estimate"], report["frames"], report["precision"]) == (None, 0, {})
        metrics = ask(port, "/metrics").text
        assert f'sightcheck_camera_status{{device="{name}",status="{name}"}} 1' in metrics
        assert f'sightcheck_accuracy_estimate_ratio{{device="{name}"}}' not in metrics

        wait_until(lambda: in_fleet(name).get("state") == "blind")
        assert in_fleet(name)["accuracy"]["estimate"] is None
        lines = [line for line in ask(fleet, "/metrics").text.splitlines() if f'device="{name}"' in line]
        assert any(f'cause="{name}"' in line and 'state="blind"' in line for line in lines)
        assert not any("estimate" in line for line in lines)
        time.sleep(1)  # as its read times out, a decoder gives up old frames
        assert status(name)["camera"]["status"] == name

    def fail(name):
        url = f"{server}/{name}"
        if name == "absent":
            is_dead(name)
            wait_until(lambda: any(alert["text"].startswith("No frames (absent): absent") for alert in pager.taken))
        with Camera(url) as camera:
            works(name)
            if name in ("stalled", "frozen"):
                camera.scene = name
                is_dead(name)
                camera.scene, returned = "moving", time.monotonic()
                wait_until(lambda: status(name)["camera"]["status"] == "live")
                # The frames of before, and the frozen ones, are gone.
                assert status(name)["frames"] < RATE * (time.monotonic() - returned + 2)
                works(name)
        if name == "resized":
            with Camera(url, side=168):
                wait_until(lambda: status(name)["camera"]["size"] == [168, 168])
                works(name)

    with ExitStack() as stack:
        server, pager = stack.enter_context(mediamtx(tmp_path)), stack.enter_context(receiver())
        mqtt = "--mqtt", f"mqtt://127.0.0.1:{stack.enter_context(mosquitto())}"
        alerts = "--webhook", pager.url, "--alert-wait", 0
        stack.enter_context(running(*COMMAND, "collect", *mqtt, "--port", fleet, *alerts))
        cameras = [argument for name in NAMES for argument in (f"{server}/{name}", "--camera-id", name)]
        command = map(str, [*COMMAND, "run", bundle, *cameras, *mqtt, "--port", port])
        run = stack.enter_context(subprocess.Popen(list(command), stdout=subprocess.PIPE, text=True))
        stack.callback(run.kill)
        wait_until(lambda: is_listening(port) and is_listening(fleet))
        wait_until(lambda: all(status(name)["backend"] != "loading" for name in NAMES))
        with ThreadPoolExecutor(len(NAMES)) as pool:
            list(pool.map(fail, NAMES))
        subprocess.run(
            [program("promtool"), "check", "metrics"], input=ask(port, "/metrics").text, text=True, check=True
        )
        run.terminate()
        printed = run.stdout.read()
    assert all(f"camera {name}, accuracy unknown" in printed for name in NAMES[:3])
    assert "warming" in next(line for line in printed.splitlines() if "camera resized to 168x168" in line)


def reports_until(is_done, *arguments, **options):
    stop, reports = threading.Event(), []

    def on_report(report):
        reports.append(report)
        if is_done(reports) or report.uptime > PATIENCE_SECONDS:
            stop.set()

    api.run(*arguments, loop=True, report_every=0.1, on_report=on_report, stop=stop, **options)
    assert is_done(reports)
    return reports


@pytest.mark.needs("ffmpeg")
def test_a_long_run_of_repeats_between_key_frames_is_not_frozen_by_any_rule(bundle, tmp_path, monkeypatch):
    monkeypatch.setattr(freeze_watch, "SECONDS", 0.2)
    picture = cv2.resize(stream_split(1)[0][0], (112, 112))
    pictures = np.random.default_rng(0).normal(picture, 1, (500, 112, 112)).clip(0, 255).astype(np.uint8)
    command = "ffmpeg -v error -f rawvideo -pix_fmt gray -s 112x112 -r 150 -i - -preset veryfast -qp 36 -g 250"
    subprocess.run([*command.split(), clip := tmp_path / "clip.mkv"], input=pictures.tobytes(), check=True)
    assert "frozen" not in api.estimate(bundle, clip)[0].broken

    def has_passed_a_key_frame(reports):  # the second loop would repeat them, so a slow machine's losses count
        return sum(each.since_last.frames + each.since_last.dropped for each in reports) > 250

    reports = reports_until(has_passed_a_key_frame, bundle, clip)
    assert not [each for each in reports if "frozen" in (each.camera.status, each.shift.cause, *each.broken)]


def test_a_frozen_cameras_frames_are_marked_and_enter_no_sum_of_accuracy(bundle, tmp_path, monkeypatch):
    def is_done(reports):
        if reports[-1].frames:  # it is not to freeze before a frame has been scored
            monkeypatch.setattr(freeze_watch, "SECONDS", 0.2)
        return sum(each.since_last.unreadable for each in reports) > 9

    monkeypatch.setattr(freeze_watch, "SECONDS", PATIENCE_SECONDS)
    clip, lines = write_frames(tmp_path / "clip", stream_split(1)[0]), tmp_path / "frames.jsonl"
    reports = reports_until(is_done, bundle, clip, frames=lines)
    _, *later = [report.since_last for report in reports if report.camera.status == "frozen"]
    assert {(sums.frames, sums.expected_right) for sums in later} == {(0, 0)}
    marked = ["frozen" in line["broken"] for line in json_lines(lines.read_text())]
    assert sum(marked) == sum(report.since_last.unreadable for report in reports) < len(marked)
