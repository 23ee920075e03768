import json
import signal
import subprocess
import threading
import urllib.request
from contextlib import contextmanager

import pytest
from broker import mosquitto, subscriber
from fashion import COMMAND, json_lines, sightcheck
from processes import PATIENCE_SECONDS, free_port, is_listening, wait_until

from sightcheck import api

pytestmark = pytest.mark.slow


@contextmanager
def device(*arguments):
    with subprocess.Popen([*COMMAND, "run", *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def fetch(port, path, **options):
    with urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:{port}{path}", **options)) as response:
        return response.read().decode()


def test_recordings_play_as_one_stream_with_a_report_at_each_change(bundle, clean_frames, dark_frames):
    reports = []
    api.run(bundle, clean_frames, dark_frames, clean_frames, clean_frames, on_report=reports.append, id="gate")
    states = [(report.shift.status, report.accuracy.alarm) for report in reports]
    assert states[0] == states[-1] == ("stable", False)
    assert ("shifted", True) in states
    assert len(reports) <= 6
    assert all(report.accuracy.alarm for report in reports if report.accuracy.high < report.accuracy.floor)
    assert [report.sequence for report in reports] == list(range(1, len(reports) + 1))
    assert sum(report.since_last.frames for report in reports) == 1200
    assert reports[-1].frames == 300


def test_reports_come_at_the_chosen_pace_of_the_recording(bundle, clean_frames):
    result = sightcheck("run", bundle, clean_frames, "--json", "--report-every", 2, "--site", "north")
    reports = json_lines(result.stdout)
    assert len(reports) == 1 + 4 + 1  # the end of warming, every 2 of the folder's 10 seconds, and its end
    assert {report["site"] for report in reports} == {"north"}


def test_a_live_device_serves_takes_tags_publishes_and_says_goodbye(bundle, clean_frames):
    port = free_port()
    with mosquitto() as broker, subscriber(broker) as receive:
        options = ["--loop", "--json", "--id", "gate-3", "--port", port, "--mqtt", f"mqtt://127.0.0.1:{broker}"]
        with device(bundle, clean_frames, *options) as process:
            assert (receive().payload, is_listening(port)) == (b"online", True)
            message = receive()
            assert message.topic == "sightcheck/gate-3/report"
            assert json.loads(message.payload) == json.loads(process.stdout.readline())
            assert fetch(port, "/livez") == fetch(port, "/readyz") == "ok\n"
            assert "sightcheck_accuracy_estimate_ratio" in fetch(port, "/metrics")
            assert "allowed_class" not in json.loads(fetch(port, "/status"))["broken"]

            fetch(port, "/tags", method="PUT", data=b'{"aisle": "shoes"}')
            wait_until(lambda: json.loads(fetch(port, "/status"))["accuracy"]["alarm"])
            assert json.loads(fetch(port, "/status"))["broken"]["allowed_class"] > 5

            process.send_signal(signal.SIGTERM)
            assert process.wait(PATIENCE_SECONDS) == 0
            printed = json_lines(process.stdout.read())
        assert [json.loads(receive().payload) for _ in printed] == printed
        assert receive().payload == b"offline"


def test_a_killed_device_leaves_its_last_will(bundle, clean_frames):
    with mosquitto() as broker, subscriber(broker, "sightcheck/+/online") as receive:
        with device(bundle, clean_frames, "--loop", "--mqtt", f"mqtt://127.0.0.1:{broker}"):
            assert receive().payload == b"online"
        assert receive().payload == b"offline"


def test_a_slow_device_drops_live_frames_and_counts_them(bundle, clean_frames):
    reports, stop = [], threading.Event()

    def dawdle(report):
        reports.append(report)
        if len(reports) == 4:
            stop.set()
        stop.wait(0.3)

    api.run(bundle, clean_frames, loop=True, report_every=0.01, on_report=dawdle, stop=stop)
    assert sum(report.since_last.dropped for report in reports) > 0


def test_an_absent_camera_reports_no_figures_and_hides_its_password(bundle):
    url = f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/live"
    with device(bundle, url, "--json", "--report-every", 0.1) as process:
        line = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_SECONDS) == 130
    assert (json.loads(line)["accuracy"]["estimate"], json.loads(line)["shift"]["status"]) == (None, "warming")
    assert "hunter2" not in line
