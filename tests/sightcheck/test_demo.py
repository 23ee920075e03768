import os
import re
import signal
import subprocess
import sys

import cv2
import pytest
from fashion import sightcheck
from http_client import ask
from processes import wait_until

from sightcheck.demo import data_files, scenes
from sightcheck.demo.show import CONDITIONS

pytestmark = pytest.mark.slow


def test_the_demo_follows_the_truth_down_and_up_and_saves_a_picture(tmp_path):
    output = sightcheck("demo", check=True, env=os.environ | {"TMPDIR": str(tmp_path)}).stdout
    rows = re.findall(r"\d+% +(\d+)% to (\d+)% +(\d+)% +\d+% +\d+% +(accuracy|view|)", output)
    assert len(rows) == len(CONDITIONS)
    assert sum(int(low) <= int(truth) <= int(high) for low, high, truth, _ in rows) >= len(rows) - 2
    assert [bool(trouble) for *_, trouble in rows] == [int(truth) < 60 for *_, truth, _ in rows]
    assert [bool(trouble) for *_, trouble in rows] == [False, False, True, False, True, False]
    (picture,) = tmp_path.glob("*.jpg")
    assert output.split()[-1] == str(picture)
    assert cv2.imread(str(picture)).shape[1] > 3 * scenes.WIDTH


def test_the_served_demo_shows_a_fleet_and_leaves_nothing_behind(detector_bundle, tmp_path):
    def states():
        return {item["device"]: item["state"] for item in ask(port, "/api/devices").json()["items"]}

    # The test above exports the demo's bundle, which is slow.
    script = (
        "import pathlib, sightcheck.cli, sightcheck.demo.show\n"
        f"sightcheck.demo.show.export_bundle = lambda _: pathlib.Path({str(detector_bundle)!r})\n"
        "sightcheck.cli.main()"
    )
    environment = os.environ | {"STATE_DIRECTORY": str(tmp_path), "TMPDIR": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, "demo", "--serve"], env=environment, **pipes) as process:
        try:
            port = next(int(found[1]) for line in process.stdout if (found := re.search(r"127.0.0.1:(\d+)/", line)))
            wait_until(lambda: len(states()) == 7)
            wait_until(lambda: states().items() >= {"belt-1": "healthy", "dock-1": "alarm"}.items())
            wait_until(
                lambda: states()["belt-3"] == "view" and ask(port, "/api/pictures?device=belt-3").json()["items"]
            )
            wait_until(lambda: ask(port, "/api/candidates").json()["items"])
        finally:
            process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])
    assert "Traceback" not in errors


def test_the_demos_data_stays_under_three_megabytes():
    assert sum(path.stat().st_size for path in data_files.FOLDER.iterdir()) < 3e6
