"""RTSP cameras that fail and return, from a real mediamtx to a real collector."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from broker import mosquitto
from cameras import INSTALLED, Camera, mediamtx
from fashion import COMMAND, stream_split, write_frames
from fleets import receiver
from http_client import ask
from processes import free_port, is_listening, running, wait_until

from sightcheck import api
from sightcheck.runtime import frozen

NAMES = "absent", "stalled", "frozen", "resized"


@pytest.mark.skipif(not INSTALLED, reason="needs mediamtx and ffmpeg")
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
        assert any(f'state="blind",cause="{name}"' in line for line in lines)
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
                camera.scene = "moving"
                wait_until(lambda: status(name)["camera"]["status"] == "live")
                assert status(name)["frames"] < 50  # the frames of before, and the frozen ones, are gone
                works(name)
        if name == "resized":
            with Camera(url, side=168):
                wait_until(lambda: status(name)["camera"]["size"] == [168, 168])
                assert (status(name)["camera"]["status"], status(name)["shift"]["status"]) == ("resized", "warming")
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
        wait_until(lambda: is_listening(port) and is_listening(fleet) and all(status(name)["camera"] for name in NAMES))
        with ThreadPoolExecutor(len(NAMES)) as pool:
            list(pool.map(fail, NAMES))
        subprocess.run(["promtool", "check", "metrics"], input=ask(port, "/metrics").text, text=True, check=True)
        run.terminate()
        printed = run.stdout.read()
    for text in *(f"camera {name}, accuracy unknown" for name in NAMES[:3]), "camera resized to 168x168":
        assert text in printed


@pytest.mark.parametrize("option", [{"trigger": True}, {"background": "empty"}])
def test_a_scene_that_may_stand_still_is_not_frozen_by_repeats(bundle, tmp_path, monkeypatch, option):
    """A replay of two pictures, a level apart, is what an encoder leaves of a still scene between key frames."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(frozen, "SECONDS", 0.2)
    picture = stream_split(1)[0][0] // 2
    write_frames(tmp_path / "empty", [picture, picture + 1])
    write_frames(tmp_path / "clip", [picture] * 70 + [picture + 1])

    def last_report(**options):
        stop, reports = threading.Event(), []

        def on_report(report):
            reports.append(report)
            if report.camera.status == "frozen" or report.idle > 62:
                stop.set()

        api.run(bundle, "clip", loop=True, port=0, report_every=0.1, on_report=on_report, stop=stop, **options)
        return reports[-1]

    assert last_report().camera.status == "frozen"
    still = last_report(**option)
    assert (still.camera.status, still.shift.status) == ("live", "stable")
