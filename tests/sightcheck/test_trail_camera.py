import os
import random
import signal
import time
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from collectors import collector, guarded_broker
from fashion import COMMAND, json_lines, sightcheck
from http_client import ask
from processes import running, wait_until
from trail import DAY, IMAGES, LABELS, Camera, frames_in_outbox

pytestmark = pytest.mark.slow


def test_twenty_photos_a_day_until_it_is_knocked_over(bundle, tmp_path, monkeypatch):
    camera, days = Camera(bundle, tmp_path, monkeypatch), []
    for day in range(11):
        for photos in np.split(IMAGES[20 * day : 20 * day + 20], 4):
            camera.sleep(DAY / 4, reboot=True)
            camera.shoot(np.rot90(photos, axes=(1, 2)) if day >= 8 else photos)
            report = camera.wake()
        days.append(report)
    assert all(report.shift.status == "stable" and not report.accuracy.alarm for report in days[:8])
    accuracy, right = days[7].accuracy, [line["class_index"] for line in camera.lines()] == LABELS[:220]
    assert days[7].frames == 100
    assert accuracy.low < right[60:160].mean() < accuracy.high < accuracy.low + 0.2
    assert days[10].accuracy.alarm
    assert frames_in_outbox(camera.state) == 220


def test_each_waking_delivers_its_report_before_it_exits(bundle, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    with guarded_broker(tmp_path) as broker, collector(mqtt=f"mqtt://collector@127.0.0.1:{broker}") as home:
        options = "--once", "--state", tmp_path / "state", "--id", "trail", "--mqtt", f"mqtt://trail@127.0.0.1:{broker}"
        for waking in range(2):
            for index in range(20 * waking, 20 * waking + 20):
                cv2.imwrite(str(photos / f"{index}.jpg"), IMAGES[index])
            result = sightcheck("run", bundle, photos, *options, "--json", check=True)
            [stored] = ask(urlsplit(home).port, "/api/devices/trail/reports?limit=1").json()["items"]
            assert stored.items() >= json_lines(result.stdout)[-1].items()
    assert (stored["frames"], stored["shift"]["status"]) == (40, "stable")


def test_kills_lose_no_file_and_count_none_twice(bundle, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    state, log, rng = tmp_path / "state", tmp_path / "frames", random.Random(0)
    options = "--state", state, "--id", "trail", "--frames", log
    log.touch()
    for kill in range(4):
        for index, image in enumerate(IMAGES):
            cv2.imwrite(path := str(photos / f"{kill}-{index}.png"), image)
            os.utime(path, (time.time() - 2,) * 2)
        size = log.stat().st_size
        with running(*COMMAND, "run", bundle, photos, "--follow", "--report-every", 0.05, *options) as process:
            wait_until(lambda size=size: log.stat().st_size > size)
            time.sleep(rng.uniform(0.05, 0.3))
            process.send_signal(signal.SIGKILL)
    sightcheck("run", bundle, photos, "--once", *options, check=True)
    assert frames_in_outbox(state) == len({line["frame"] for line in json_lines(log.read_text())}) == 4 * len(IMAGES)
