"""The whole loop in Chromium, with a process for each of mosquitto, the collector, the camera and every command."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
import rivals
from collectors import guarded_broker
from fashion import COMMAND, stream_split, write_frames
from http_client import ask
from operators import invite, label
from playwright.sync_api import expect
from processes import free_port, is_listening, running, wait_until
from videos import film

from sightcheck.demo import data_files
from sightcheck.fleet.audits.first_labels import ENOUGH

pytestmark = pytest.mark.slow

IMAGES, LABELS = stream_split(600)
TRUTH = {np.dstack([image] * 3).tobytes(): number for image, number in zip(IMAGES, LABELS, strict=True)}


def test_from_no_labels_to_a_verdict_on_a_candidate(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    shutil.copy(data_files.MODEL, "clothes.onnx")
    frames, port = write_frames(tmp_path / "frames", IMAGES), free_port()
    home = f"http://127.0.0.1:{port}/"

    def sightcheck(*words):
        subprocess.run([*COMMAND, *map(str, words)], check=True, stdout=subprocess.DEVNULL)

    def device():
        return next(iter(ask(port, "/api/devices").json()["items"]), {})

    def drawn():
        with closing(sqlite3.connect("fleet.sqlite")) as database:
            return database.execute("SELECT count(*) FROM samples").fetchone()[0]

    @contextmanager
    def camera(*words):
        earlier = device().get("boot")
        with running(*COMMAND, "run", *words, "--loop", "--report-every", 1, *gate):
            wait_until(lambda: device().get("boot") != earlier)
            page.goto(f"{home}device?id=gate")
            yield

    sightcheck("export", "clothes.onnx", "--unlabelled", frames, "--classes", data_files.CLASSES, "--out", "first")
    with (
        guarded_broker(tmp_path) as broker,
        running(
            *COMMAND,
            "collect",
            "--port",
            port,
            "--db",
            "sqlite:///fleet.sqlite",
            "--mqtt",
            f"mqtt://collector@127.0.0.1:{broker}",
        ),
    ):
        gate = "--id", "gate", "--mqtt", f"mqtt://gate@127.0.0.1:{broker}", "--state", "state"
        wait_until(lambda: is_listening(port) and "does not hear" not in ask(port, "/").text)

        with camera("first", frames, "--audit-budget", ENOUGH):
            expect(page.locator("#first-labels")).to_contain_text("its accuracy is unknown")
            assert (device()["accuracy"]["estimate"], device()["trouble"]) == (None, None)
            while (before := drawn()) < ENOUGH:
                page.click("#ask-audits")
                wait_until(lambda: ask(port, "/api/requests?device=gate").json().get("audits") not in (None, "waiting"))
                wait_until(lambda: drawn() >= min(before + 25, ENOUGH))
        label(page, invite(page, home), drawn(), lambda pixels, points: str((TRUTH[pixels.tobytes()] + 1) % 10))
        wait_until(lambda: "full-bundle" in ask(port, "/device?id=gate").text)
        page.goto(f"{home}device?id=gate")
        assert ask(port, "/api/audits").json()["label_free"] is None
        subprocess.run(page.inner_text(".command") + " --effort 0.1", shell=True, check=True, stdout=subprocess.DEVNULL)

        still = [cv2.resize(np.dstack([IMAGES[LABELS == 9][0]] * 3), (56, 56))] * 100
        noise = np.random.default_rng(0).normal(0, 2, (250, 56, 56, 3))
        spoilt = (np.array(still + [np.full_like(still[0], 40)] * 150) + noise).clip(0, 255).astype(np.uint8)
        sightcheck("run", "full-bundle", film(tmp_path / "taped.avi", list(spoilt), 1), "--send-pictures", *gate)
        page.goto(f"{home}device?id=gate")
        expect(page.locator("h3")).to_have_text("When trouble began (covered)")
        assert page.locator("#pictures img").first.evaluate("image => image.decode().then(() => image.naturalWidth)")

        candidate = rivals.changed(tmp_path / "full-bundle", tmp_path / "cropped", crop=0.6)
        sightcheck("run", "full-bundle", frames, "--candidate", candidate, "--candidate-share", 1, *gate)
        page.goto(f"{home}candidates")
        expect(page.locator("main")).to_contain_text("worse", ignore_case=True)
        assert [row["verdict"] for row in ask(port, "/api/candidates").json()["items"]] == ["worse"]
