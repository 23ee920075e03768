"""Results for applications: over MQTT, over HTTP, and for posted images."""

import json
import re
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timezone
from http.client import HTTPConnection
from pathlib import Path
from urllib.request import urlopen

import cv2
import pytest
from broker import mosquitto, subscriber
from fashion import json_lines, stream_split, write_frames
from http_client import ask
from processes import PATIENCE_SECONDS, wait_until
from runs import running

from sightcheck import api
from sightcheck.demo import scenes
from sightcheck.runtime.delivery import broadcast
from sightcheck.runtime.frames.posted_images import MAX_AT_ONCE
from sightcheck.runtime.session import result_routes

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("patient_delivery")]

ROOT = Path(__file__).parents[2]
IMAGES = stream_split(40)[0]
BULKY_TAGS = json.dumps({str(number): "x" * 256 for number in range(32)})


def post(port, image, device=None):
    body = image if isinstance(image, bytes) else cv2.imencode(".png", image)[1].tobytes()
    return ask(port, f"/frames?device={device}" if device else "/frames", body, method="POST")


def events(stream):
    return (json.loads(line[6:]) for line in stream if line.startswith(b"data: "))


def listening(port):
    (connection := HTTPConnection("127.0.0.1", port)).request("GET", "/results", headers={"Connection": "close"})
    return connection.getresponse()


def lost(port):
    return float(re.search(r"^sightcheck_lost_results_total (.*)", ask(port, "/metrics").text, re.MULTILINE)[1])


def test_every_frame_of_a_recording_is_published_as_its_line_with_more(bundle, clean_frames, tmp_path):
    shipped = (ROOT / "fleet/mosquitto/devices.acl").read_text()
    (acl := tmp_path / "acl").write_text(f"{shipped}topic read sightcheck/+/result\n")
    settings, began, reports = f"allow_anonymous true\nacl_file {acl}", datetime.now(timezone.utc), []
    with mosquitto(settings=settings) as broker, subscriber(broker, "sightcheck/+/result") as receive:
        options = {"id": "gate", "mqtt": f"mqtt://gate:secret@127.0.0.1:{broker}", "on_report": reports.append}
        api.run(bundle, clean_frames, publish_results=True, frames=tmp_path / "lines", **options)
        messages = [receive() for _ in range(300)]
    assert {(message.topic, message.qos) for message in messages} == {("sightcheck/gate/result", 0)}
    for number, (message, line) in enumerate(zip(messages, json_lines((tmp_path / "lines").read_text()), strict=True)):
        result = json.loads(message.payload)
        assert began < datetime.fromisoformat(result.pop("time").replace("Z", "+00:00")) < datetime.now(timezone.utc)
        assert all(result[field] == line[field] for field in line.keys() - {"time"})
        assert (result["device"], result["model"], result["sequence"]) == ("gate", reports[0].model, number + 1)
        assert result["scores"][0] == {"label": line["prediction"], "confidence": line["confidence"]}
        scores = [each["confidence"] for each in result["scores"]]
        assert len(scores) == 5 and scores == sorted(scores, reverse=True) and 0.5 < sum(scores) < 1.0001


def test_results_stay_on_the_device_unless_asked_for(bundle, clean_frames):
    with mosquitto() as broker, subscriber(broker) as receive:
        api.run(bundle, clean_frames, id="gate", mqtt=f"mqtt://127.0.0.1:{broker}", port=0)
        topics = set()
        while (message := receive()).payload != b"offline":
            topics.add(message.topic)
    assert topics == {"sightcheck/gate/online", "sightcheck/gate/report"}
    with pytest.raises(api.SightcheckError, match="give --mqtt too"):
        api.run(bundle, clean_frames, publish_results=True)


def test_the_manuals_application_prints_the_trusted_boxes(detector_bundle, tmp_path):
    program = re.search(r"```python\n(.*?)```", (ROOT / "docs/guides/results.md").read_text(), re.DOTALL)[1]
    assert len(program.splitlines()) == 10
    frames = write_frames(tmp_path / "frames", [scene.image for scene in scenes.stills(20)])
    with running(detector_bundle, frames, id="gate", frames=tmp_path / "lines") as (port, _):
        command = [sys.executable, "-c", program.replace("8080", str(port))]
        application = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        printed = {application.stdout.readline() for _ in range(10)}
    application.communicate(timeout=PATIENCE_SECONDS)
    assert application.returncode == 0  # it ends with the run
    boxes = [box for line in json_lines((tmp_path / "lines").read_text()) for box in line["boxes"]]
    assert printed <= {f"gate sees {box['label']} at {box['box']}\n" for box in boxes if box["probability"] > 0.8}


def test_posted_images_get_a_monitors_results_each_under_its_cameras_name(bundle, clean_frames):
    monitor = api.Monitor(bundle)
    with running(bundle, "post", "post", clean_frames, camera_id=["porch", "yard", "own"]) as (port, reports):
        assert ask(port, "/result?device=porch").json() is None
        with urlopen(f"http://127.0.0.1:{port}/results?device=porch", timeout=PATIENCE_SECONDS) as stream:
            assert stream.readline() == b": listening\n"
            for image, event in zip(IMAGES, [events(stream)] * len(IMAGES), strict=True):
                post(port, image // 8, "yard").json()
                answer, expected = post(port, image, "porch").json(), monitor.observe(image)
                assert answer["prediction"] == expected.prediction
                assert answer["probability"] == pytest.approx(expected.probability, abs=1e-6)
                assert answer == next(event) == ask(port, "/result").json()["porch"]
        assert [post(port, IMAGES[0], name).status for name in ("other", "own", None)] == [404, 409, 409]
        assert [post(port, body, "porch").status for body in (b"", b"words", b"\xff\xd8\xff")] == [422] * 3
    last = {report.device: report for report in reports}
    assert [(last[name].frames, last[name].shift.cause) for name in ("porch", "yard")] == [(40, None), (40, "dark")]
    assert sum(report.since_last.unreadable for report in reports) == 3


def test_a_detector_answers_an_idle_post_with_empty_boxes(detector_bundle, tmp_path):
    *empty, image = (scene.image for scene in scenes.video(9, items=0))
    with running(detector_bundle, "post", background=write_frames(tmp_path, empty)) as (port, _):
        assert post(port, image).json().items() >= {"idle": True, "boxes": []}.items()


def test_posts_are_bounded_in_size_and_number(bundle, monkeypatch):
    with pytest.raises(api.SightcheckError, match="give --port too"):
        api.run(bundle, "post")
    with running(bundle, "post") as (port, _):
        assert post(port, IMAGES[0]).status == ask(port, "/readyz").status == 200
        too_long = {"Content-Length": str(result_routes.MAX_IMAGE_BYTES + 1)}
        assert ask(port, "/frames", b"", too_long, "POST").status == 413
        assert ask(port, "/frames", b"--", {"Content-Type": "multipart/form-data"}, "POST").status == 415
        with stalled_posts(port):
            wait_until(lambda: post(port, IMAGES[0]).status == 429)
        wait_until(lambda: post(port, IMAGES[0]).status == 200)
        monkeypatch.setattr(result_routes, "POST_SECONDS", 0.1)
        with stalled_posts(port) as connections:
            assert connections[0].recv(12) == b"HTTP/1.1 408"
            wait_until(lambda: post(port, IMAGES[0]).status == 200)


@contextmanager
def stalled_posts(port):
    """As many as a device takes at once."""
    with ExitStack() as stack:
        connections = [stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(MAX_AT_ONCE)]
        for each in connections:
            each.sendall(b"POST /frames HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n")
        yield connections


def test_a_stalled_listener_loses_results_and_another_gets_them_all(bundle, monkeypatch, caplog):
    monkeypatch.setattr(broadcast, "MAX_WAITING", 5)
    monkeypatch.setattr(result_routes, "MAX_LISTENERS", 2)
    with socket.socket() as stalled, running(bundle, "post") as (port, _):
        ask(port, "/tags", BULKY_TAGS).json()
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", port))
        stalled.sendall(b"GET /results HTTP/1.1\r\nHost: localhost\r\n\r\n")
        with urlopen(f"http://127.0.0.1:{port}/results", timeout=PATIENCE_SECONDS) as stream:
            stream.readline()
            assert ask(port, "/results").status == 429
            for number in range(60):
                assert post(port, IMAGES[number % 40]).json()["sequence"] == next(events(stream))["sequence"]
        assert lost(port) > 20
        with ExitStack() as stack:  # the one that left has made room
            wait_until(lambda: stack.enter_context(listening(port)).status == 200)
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []


@contextmanager
def slow_line(broker):
    """Passes on 100 KB a second from a device. Yields the port."""

    def carry(source, target, pause):
        with suppress(OSError):
            while not over.wait(pause) and (data := source.recv(1000)):
                target.sendall(data)

    def connect():
        with server.accept()[0] as device, socket.create_connection(("127.0.0.1", broker)) as far:
            threading.Thread(target=carry, args=(far, device, 0), daemon=True).start()
            carry(device, far, 0.01)

    over = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        threading.Thread(target=connect, daemon=True).start()
        yield server.getsockname()[1]
        over.set()


def test_on_a_slow_line_results_are_lost_and_reports_get_through(bundle, clean_frames, monkeypatch):
    monkeypatch.setattr(broadcast, "MAX_WAITING", 5)
    with mosquitto() as broker, subscriber(broker, "sightcheck/+/report") as receive, slow_line(broker) as line:
        options = {"mqtt": f"mqtt://127.0.0.1:{line}", "publish_results": True, "report_every": 1}
        with running(bundle, clean_frames, **options) as (port, reports):
            ask(port, "/tags", BULKY_TAGS).json()
            wait_until(lambda: lost(port) > 10)
            made = len(reports)
            wait_until(lambda: json.loads(receive().payload)["sequence"] > made)
