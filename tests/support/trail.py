"""A simulated trail camera: real images in a folder, and clocks that a test moves on."""

import os
import sqlite3
import time
from contextlib import closing

import cv2
from fashion import json_lines, stream_split

from sightcheck import api
from sightcheck.runtime.common.clock import Moment, uptime
from sightcheck.runtime.delivery.outbox import outbox_path

IMAGES, LABELS = stream_split(400)
DAY = 86400
REAL_TIME = time.time


def frames_in_outbox(state):
    """Counting each report once, as a collector does."""
    with closing(sqlite3.connect(outbox_path(state, "trail"))) as database:
        payloads = database.execute("SELECT DISTINCT payload FROM reports").fetchall()
    return sum(api.DeviceReport.model_validate_json(payload).since_last.frames for (payload,) in payloads)


class Camera:
    def __init__(self, bundle, folder, monkeypatch, calendar=None):
        self.bundle, self.photos, self.state, self.log = bundle, folder / "photos", folder / "state", folder / "frames"
        self.state_file = outbox_path(self.state, "trail").with_suffix(".state")
        self.photos.mkdir(parents=True)
        self._taken, self._boots, self._booted = 0, 0, uptime()
        self._ahead = 0 if calendar is None else calendar - REAL_TIME()
        monkeypatch.setattr(time, "time", lambda: REAL_TIME() + self._ahead)
        monkeypatch.setattr(Moment, "now", lambda: Moment(time.time(), uptime() - self._booted, str(self._boots)))

    def sleep(self, seconds, reboot=False, calendar=None):
        """`calendar` is how far that clock moves meanwhile, if it is wrong."""
        self._ahead += seconds if calendar is None else calendar
        self._boots, self._booted = (self._boots + 1, uptime()) if reboot else (self._boots, self._booted - seconds)

    def write(self, name, content, age=0):
        (self.photos / name).parent.mkdir(parents=True, exist_ok=True)
        (self.photos / name).write_bytes(content)
        os.utime(self.photos / name, (time.time() - age,) * 2)
        self.sleep(1)

    def shoot(self, images, age=0):
        for image in images:
            self._taken += 1
            self.write(f"IMG_{self._taken}.png", cv2.imencode(".png", image)[1], age)

    def wake(self, **options):
        self.last_reports = []
        usual = {"id": "trail", "state": self.state, "frames": self.log, "on_report": self.last_reports.append}
        api.run(self.bundle, self.photos, once=True, **usual | options)
        return self.last_reports[-1]

    def lines(self):
        return [line | {"source": ""} for line in json_lines(self.log.read_text())]
