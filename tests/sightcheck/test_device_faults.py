"""The command line, with every writer on, under faults of the disk, the clock and the model."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from datetime import datetime

import numpy as np
import pytest
import streets
from broker import mosquitto, subscriber
from fashion import CLASSES, COMMAND, json_lines, stream_split, write_frames
from faults import (
    LIBFAKETIME,
    OWN_MOUNTS,
    FalseClock,
    can_mount,
    fill,
    on_small_disk,
    poisoned,
    seen_by,
    write_fragile_model,
)
from http_client import ask
from processes import PATIENCE_SECONDS, free_port, is_listening, wait_until

from sightcheck import api
from sightcheck.demo import data_files
from sightcheck.runtime.delivery.outbox import outbox_path
from sightcheck.runtime.outputs.rolling_folder import digest

pytestmark = pytest.mark.slow

needs_mounts = pytest.mark.skipif(not can_mount(), reason="needs user and mount namespaces")
WRITERS = "--state", "state", "--frames", "frames.jsonl", "--audit-budget", 10_000


@pytest.fixture(scope="module")
def classifier(tmp_path_factory, calibration):
    """A bundle, a source and the option that saves pictures. Every tenth frame gives NaN."""
    folder = tmp_path_factory.mktemp("fragile")
    model = write_fragile_model(folder / "fragile.onnx")
    api.export(model, calibration, folder / "bundle", classes=data_files.CLASSES, effort=0.05, tolerance=0.02)
    images = [image if number % 10 else poisoned(image) for number, image in enumerate(stream_split(100)[0])]
    return folder / "bundle", write_frames(folder / "frames", images), "--review", "pictures"


@pytest.fixture(scope="module")
def segmenter(tmp_path_factory, segmenter_bundle):
    frames = write_frames(tmp_path_factory.mktemp("street"), streets.scenes(500, 20)[0])
    return segmenter_bundle, frames, "--overlays", "pictures", "--overlay-every", 0


class Run:
    def __init__(self, process, port, receive):
        self.process, self._port, self._receive = process, port, receive

    def status(self):
        return ask(self._port, "/status").json()

    def goes_on(self):
        """Returns a report of frames that were scored and published from now on."""
        sequence = self.status()["sequence"]
        while True:
            report = json.loads(self._receive().payload)
            if report["sequence"] > sequence + 2 and report["since_last"]["frames"]:
                return report

    def end(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_SECONDS) == 0


@contextmanager
def run(*arguments, before=(), **options):
    port = free_port()
    with mosquitto() as broker, subscriber(broker, "sightcheck/+/report") as receive:
        usual = "--loop", "--json", "--id", "gate", "--report-every", 0.1, "--port", port
        command = [*before, *COMMAND, "run", *arguments, *usual, "--mqtt", f"mqtt://127.0.0.1:{broker}"]
        # A pipe is read only at the end, and one of the usual size would be full of reports in seconds.
        with subprocess.Popen(list(map(str, command)), pipesize=2**20, **options) as process:
            try:
                wait_until(lambda: is_listening(port) or process.poll() is not None)
                yield Run(process, port, receive)
            finally:
                process.kill()


def stored(state, suffix=".sqlite"):
    with closing(sqlite3.connect(outbox_path(state, "gate").with_suffix(suffix))) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return [json.loads(payload) for (payload,) in database.execute("SELECT payload FROM reports")]


def whole_pictures(folder):
    pictures = [path for path in folder.iterdir() if path.suffix != ".json"]
    assert all(p.stem.endswith(digest(p.read_bytes(), p.with_suffix(".json").read_bytes())) for p in pictures)
    assert len(list(folder.iterdir())) == 2 * len(pictures)
    return len(pictures)


@needs_mounts
@pytest.mark.parametrize(("model", "full_at_start"), [("classifier", False), ("segmenter", True)])
def test_a_full_disk_stops_nothing_and_every_writer_resumes(request, tmp_path, model, full_at_start):
    prepare = "exec 2>log" + ("; cat /dev/zero >filler; true" if full_at_start else "")
    before = on_small_disk(tmp_path, 16, prepare)
    with run(*request.getfixturevalue(model), *WRITERS, before=before) as device:
        disk = seen_by(device.process, tmp_path)
        device.goes_on()
        earlier = {path: path.read_bytes() for path in (disk / "out", disk / "frames.jsonl")}
        fill(disk)
        for _ in range(4):
            last = device.goes_on()["sequence"]
        size = (disk / "frames.jsonl").stat().st_size
        (disk / "filler").unlink()
        device.goes_on()
        wait_until(lambda: (disk / "frames.jsonl").stat().st_size > size and any((disk / "pictures").glob("*")))

        handle = os.open(disk, os.O_RDONLY)  # keeps the disk after the run
        device.end()
        shutil.copytree(f"/proc/self/fd/{handle}", kept := tmp_path / "kept")
        os.close(handle)
    assert all((kept / path.name).read_bytes().startswith(content) for path, content in earlier.items())
    reports = stored(kept / "state")
    assert [report["sequence"] for report in reports] == list(range(1, len(reports) + 1))
    assert json_lines((kept / "out").read_text())[-1]["sequence"] == len(reports) > last
    assert json_lines((kept / "frames.jsonl").read_text()) and whole_pictures(kept / "pictures")


@needs_mounts
@pytest.mark.parametrize("with_writers", [False, True])
def test_on_a_read_only_root_it_infers_prints_and_publishes_from_memory(classifier, tmp_path, with_writers):
    with run(*classifier, *WRITERS, cwd=tmp_path, stdout=subprocess.DEVNULL) as device:
        device.goes_on()
        device.end()
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    remount = 'for place in $(findmnt -lno TARGET); do mount -o remount,bind,ro "$place" 2>/dev/null; done'
    before = [*OWN_MOUNTS, "sh", "-c", f'{remount}; ! touch probe 2>/dev/null && exec "$@"', "sh"]
    arguments = (*classifier, *WRITERS) if with_writers else classifier[:2]
    with run(*arguments, before=before, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as device:
        published = device.goes_on()
        device.end()
        printed, log = (output.decode() for output in device.process.communicate())
    assert published in json_lines(printed)
    assert "It is in memory" in log and "Traceback" not in log
    assert files == {path: path.read_bytes() for path in files}


@pytest.mark.needs(libfaketime=LIBFAKETIME)
def test_a_clock_that_jumps_either_way_moves_only_the_time_of_the_reports(classifier, tmp_path):
    clock, year = FalseClock(tmp_path / "clock"), datetime.now().year
    with run(*classifier, *WRITERS, cwd=tmp_path, env=os.environ | clock.environment, stdout=subprocess.PIPE) as device:
        for years in 20, -50, 0:
            clock.set(round(365.25 * years))
            wait_until(lambda: abs(int(device.goes_on()["time"][:4]) - year - years) <= 1)  # noqa: B023
        device.process.terminate()
        printed = json_lines(device.process.communicate()[0].decode())
    assert device.process.returncode == 0
    assert stored(tmp_path / "state") == printed
    assert stored(tmp_path / "state", ".samples")
    scored = np.cumsum([report["since_last"]["frames"] for report in printed])
    assert [report["frames"] for report in printed] == np.minimum(scored, 300).tolist()
    assert len(printed) < printed[-1]["uptime"] / 0.1 + 10


def test_nan_outputs_count_as_wrong_and_sigterm_at_any_moment_leaves_every_file_whole(classifier, tmp_path):
    printed, moments = [], random.Random(0)
    for _ in range(2):
        with run(*classifier, *WRITERS, "--review-limit", 5, cwd=tmp_path, stdout=subprocess.PIPE) as device:
            wait_until(lambda: device.goes_on()["broken"].get("output", 0) > 2)
            time.sleep(moments.uniform(0, 0.1))
            device.process.terminate()
            reports = json_lines(device.process.communicate()[0].decode())
        assert device.process.returncode == 0
        assert stored(tmp_path / "state") == (printed := printed + reports)
        frames = json_lines((tmp_path / "frames.jsonl").read_text())
        assert len(frames) == sum(report["since_last"]["frames"] for report in printed)
        void = [frame for frame in frames if frame["frame"].endswith("0.png")]
        assert {(frame["prediction"], frame["probability"]) for frame in void} == {(None, 0)}
        assert all(frame["prediction"] in CLASSES for frame in frames if frame not in void)
        assert 0.6 < reports[-1]["accuracy"]["estimate"] < 0.91
        assert whole_pictures(tmp_path / "pictures")
    assert reports[0]["frames"] > reports[0]["since_last"]["frames"]  # the window was resumed
    assert stored(tmp_path / "state", ".samples")
