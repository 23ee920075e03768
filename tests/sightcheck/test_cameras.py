"""Several cameras in one run."""

import socket
import subprocess
from pathlib import Path

import pytest
from broker import mosquitto, subscriber
from fashion import json_lines, sightcheck
from http_client import ask
from processes import free_port, wait_until
from programs import program
from runs import running

from sightcheck import api

pytestmark = pytest.mark.slow

DEVICES_ACL = Path(__file__).parents[2] / "fleet/mosquitto/devices.acl"


def test_each_camera_has_its_own_verdict_while_another_stalls(bundle, clean_frames, dark_frames, tmp_path):
    names = ["clean", "dark/ö", "stalled"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        sources = clean_frames, dark_frames, f"rtsp://127.0.0.1:{silent.getsockname()[1]}/live"
        with running(bundle, *sources, camera_id=names, frames=tmp_path / "frames.jsonl") as (port, reports):
            wait_until(lambda: min(ask(port, "/status").json()[name]["frames"] for name in names[:2]) >= 60)
            assert ask(port, "/status?device=dark/%C3%B6").json()["schema"] == 1
            assert ask(port, "/status?device=other").status == 404
            assert ask(port, "/readyz").status == ask(port, "/livez").status == 200
            metrics = ask(port, "/metrics").text
    last = {report.device: report for report in reports}
    assert [last[name].shift.status for name in names] == ["stable", "shifted", "warming"]
    assert [last[name].accuracy.alarm for name in names] == [False, True, False]
    assert len({report.boot for report in reports}) == 3

    assert 'sightcheck_frames_total{device="stalled"} 0.0\n' in metrics
    assert 'sightcheck_shift_status{device="dark/ö",status="shifted"} 1.0\n' in metrics
    subprocess.run([program("promtool"), "check", "metrics"], input=metrics, text=True, check=True)

    logged = [line["source"] for line in json_lines((tmp_path / "frames.jsonl").read_text())]
    for name in names:
        own = [report for report in reports if report.device == name]
        assert [report.sequence for report in own] == list(range(1, len(own) + 1))
        assert sum(report.since_last.frames for report in own) == logged.count(last[name].source)


def test_tags_reach_one_camera_or_all(bundle, clean_frames):
    with running(bundle, clean_frames, clean_frames, id="gate") as (port, _):
        assert ask(port, "/status").json()["gate-2"]["source"] == f"{clean_frames} (gate-2)"
        ask(port, "/tags?device=gate-2", '{"aisle": "shoes"}').json()
        assert ask(port, "/tags").json() == {"gate-1": {}, "gate-2": {"aisle": "shoes"}}
        wait_until(lambda: "allowed_class" in ask(port, "/status?device=gate-2").json()["broken"])
        assert "allowed_class" not in ask(port, "/status?device=gate-1").json()["broken"]
        ask(port, "/tags", '{"aisle": "hats"}').json()
        assert ask(port, "/tags?device=gate-1").json() == {"aisle": "hats"}


def test_each_camera_publishes_under_its_own_name(bundle, clean_frames):
    with mosquitto() as broker, subscriber(broker) as receive:
        options = {"id": "gate", "mqtt": f"mqtt://127.0.0.1:{broker}", "report_every": 0.2}
        with running(bundle, clean_frames, clean_frames, **options):
            waiting = {"sightcheck/gate-1/report", "sightcheck/gate-2/report"}
            wait_until(lambda: waiting.discard(receive().topic) or not waiting)


def test_with_the_shipped_acl_each_camera_logs_in_as_itself(bundle, clean_frames, tmp_path):
    (acl := tmp_path / "acl").write_text(f"{DEVICES_ACL.read_text()}topic read sightcheck/+/report\n")
    settings = f"allow_anonymous true\nacl_file {acl}"
    with mosquitto(settings=settings) as broker, subscriber(broker, "sightcheck/+/report") as receive:
        urls = [f"mqtt://{name}:secret@127.0.0.1:{broker}" for name in ("in", "out")]
        with running(bundle, clean_frames, clean_frames, camera_id=["in", "out"], camera_mqtt=urls, report_every=0.2):
            waiting = {"sightcheck/in/report", "sightcheck/out/report"}
            wait_until(lambda: waiting.discard(receive().topic) or not waiting)
    with pytest.raises(api.SightcheckError, match="--camera-mqtt"):
        api.run(bundle, clean_frames, clean_frames, loop=True, camera_mqtt=urls[0])


@pytest.mark.parametrize("failing", ["gate-1", "gate-2"])
def test_an_error_in_any_cameras_loop_ends_the_run(bundle, clean_frames, failing):
    def on_report(report):
        if report.device == failing:
            raise KeyError(failing)

    with pytest.raises(KeyError, match=failing):
        api.run(bundle, clean_frames, clean_frames, loop=True, id="gate", report_every=0.1, on_report=on_report)


@pytest.mark.parametrize("names", [["a"], ["a", "a"], ["a", ""], ["a", "b", "c"], "ab"])
def test_each_camera_needs_a_name_of_its_own(bundle, clean_frames, names):
    with pytest.raises(api.SightcheckError, match="--camera-id"):
        api.run(bundle, clean_frames, clean_frames, loop=True, camera_id=names)


def test_cameras_and_recordings_do_not_mix(bundle, clean_frames):
    with pytest.raises(api.SightcheckError, match="--loop"):
        api.run(bundle, clean_frames, f"rtsp://127.0.0.1:{free_port()}/live")


@pytest.mark.parametrize("value", ['"gate"', '["gate"]'])
def test_a_name_comes_from_the_settings_file(bundle, clean_frames, tmp_path, value):
    (config := tmp_path / "run.toml").write_text(f"camera-id = {value}\n")
    assert (
        json_lines(sightcheck("run", bundle, clean_frames, "--json", "--config", config).stdout)[0]["device"] == "gate"
    )
