import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pytest
import streets
from collectors import collector, guarded_broker
from fashion import SHOES, json_lines
from http_client import ask
from processes import PATIENCE_SECONDS, free_port, wait_until
from vehicle import LABELS, PICTURES, Engine, road

from sightcheck.api import Hub, Monitor, SightcheckError
from sightcheck.runtime.delivery.outbox_file import OutboxFile

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("patient_delivery")]


def test_a_vehicles_monitors_reach_the_collector_separately_over_one_login(bundle, segmenter_bundle, tmp_path):
    engine, right = Engine(segmenter_bundle), []

    def classify():
        for crops, tracks in road(60, 3, steps=5):
            right.append([result.class_index for result in signs.observe_crops(crops, tracks)] == LABELS[tracks])
            signs.observe_crops([])

    def segment():
        for second, picture in enumerate(streets.scenes(500, 50)[0]):
            surface.observe(picture, time=second, outputs=engine(picture))

    with guarded_broker(tmp_path) as broker, collector(mqtt=f"mqtt://collector@127.0.0.1:{broker}") as home:

        def devices():
            return {item["device"]: item["state"] for item in ask(urlsplit(home).port, "/api/devices").json()["items"]}

        def reports(name):
            return ask(urlsplit(home).port, f"/api/devices/van:{name}/reports?limit=1000").json()["items"]

        state, mqtt = tmp_path / "state", f"mqtt://van@127.0.0.1:{broker}"
        with Hub("van", mqtt=mqtt, state=state, port=0, report_every=0.5) as hub:
            signs, rear = (Monitor(bundle, hub=hub, name=name) for name in ("signs", "rear"))
            surface = Monitor(segmenter_bundle, engine="mine", hub=hub, name="road")
            surface.verify(engine)
            rear.observe_crops([])
            with ThreadPoolExecutor() as pool:
                for loop in pool.submit(classify), pool.submit(segment):
                    loop.result()
            assert signs.report().frames == ask(hub.port, "/status").json()["van:signs"]["frames"] == 300
            assert 'sightcheck_probe{device="van:road",status="passed"} 1' in ask(hub.port, "/metrics").text
            # The simulated crops are resampled twice, which blurs them. The rear camera is idle.
            wait_until(lambda: devices() == {"van:signs": "shifted", "van:road": "healthy", "van:rear": "healthy"})

        totals = [sum(report["since_last"]["frames"] for report in reports(name)) for name in ("signs", "road")]
        newest, newest_road = reports("signs")[0], reports("road")[0]
    assert totals == [300, 50]
    assert (newest["effective_frames"], newest["crops_per_frame"]) == (60, 1.5)
    assert newest["accuracy"]["low"] < np.mean(right) < newest["accuracy"]["high"]
    assert (newest_road["backend"], newest_road["probe"], newest_road["frames"]) == ("mine", "passed", 50)
    assert newest_road["miou"]["estimate"] > 0.5
    [outbox] = state.iterdir()
    assert OutboxFile(outbox).count == 0


def test_the_loop_goes_on_while_the_disk_hangs_and_the_broker_is_away(bundle, monkeypatch):
    stuck, released, append, reports = threading.Event(), threading.Event(), OutboxFile.append, []

    def hang(*arguments):
        stuck.set()
        if not released.wait(PATIENCE_SECONDS):
            raise sqlite3.OperationalError("the loop waited for the disk")
        append(*arguments)

    monkeypatch.setattr(OutboxFile, "append", hang)
    monkeypatch.setattr("sightcheck.runtime.delivery.uplink.FLUSH_SECONDS", 0)
    with Hub("van", mqtt=f"mqtt://127.0.0.1:{free_port()}", report_every=0.1, on_report=reports.append) as hub:
        monitor = Monitor(bundle, hub=hub, name="signs")
        assert stuck.wait(PATIENCE_SECONDS)
        with ThreadPoolExecutor(4) as pool:
            assert sum(map(len, pool.map(monitor.observe_crops, np.split(PICTURES[:400], 80)))) == 400
        assert (monitor.report().frames, reports) == (300, [])
        released.set()
    assert sum(report.since_last.frames for report in reports) == 400
    assert [report.sequence for report in reports] == list(range(1, len(reports) + 1))


def test_tags_from_the_port_reach_the_monitor(bundle):
    with Hub(port=0) as hub:
        monitor = Monitor(bundle, hub=hub, name="signs")
        ask(hub.port, "/tags", '{"aisle": "shoes"}').json()
        assert all(
            (each.probability > 0) == (each.prediction in SHOES) for each in monitor.observe_crops(PICTURES[:20])
        )


def test_names_are_checked_and_a_failing_callback_stops_no_report(bundle):
    reports = []
    with Hub("van", report_every=0.1, on_report=lambda report: reports.append(report) or 1 / 0) as hub:
        Monitor(bundle, hub=hub, name="signs")
        for name in "signs", "", "x" * 200:
            with pytest.raises(SightcheckError, match="name"):
                Monitor(bundle, hub=hub, name=name)
        wait_until(lambda: len(reports) > 1)
    with pytest.raises(SightcheckError, match="closed"):
        Monitor(bundle, hub=hub, name="late")


def test_a_program_that_never_closes_its_hub_still_sends_a_last_report(bundle, tmp_path):
    program = f"""
import numpy
from sightcheck.api import Hub, Monitor
hub = Hub("van", state={str(tmp_path)!r}, port=0, on_report=lambda report: print(report.model_dump_json()))
Monitor({str(bundle)!r}, hub=hub, name="signs").observe_crops(numpy.zeros((3, 9, 9, 3), "uint8"))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True, timeout=120)
    assert ([line["frames"] for line in json_lines(result.stdout)], result.stderr) == ([3], "")
