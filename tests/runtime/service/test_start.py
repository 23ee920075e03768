import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import runs
from broker import mosquitto, subscriber
from http_client import ask
from processes import PATIENCE_SECONDS, free_port, is_listening, running, wait_until

from sightcheck import api
from sightcheck.demo import scenes
from sightcheck.runtime.session import loaded_model, served_cameras

COMPILING_FOREVER = """
import threading
from numba.core.compiler_lock import global_compiler_lock
from sightcheck import cli
from sightcheck.runtime.frames import camera_health

global_compiler_lock._lock = threading.Semaphore(0)
camera_health.ABSENT_SECONDS = 0.5
cli.main()
"""


def test_a_run_is_alive_and_not_ready_while_its_model_loads(bundle, clean_frames, monkeypatch):
    port, built, open_backend = free_port(), threading.Event(), loaded_model.open_backend

    def build_slowly(*arguments):
        built.wait(PATIENCE_SECONDS)
        return open_backend(*arguments)

    monkeypatch.setattr("sightcheck.runtime.session.served_cameras.LOADING_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(loaded_model, "open_backend", build_slowly)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(api.run, bundle, clean_frames, port=port)
        wait_until(lambda: is_listening(port))
        codes = [ask(port, path)[0] for path in ("/livez", "/readyz", "/status")]
        built.set()
        run.result()
    assert codes == [200, 503, 503]


def test_a_stop_says_that_it_waits_for_the_model(bundle, clean_frames, monkeypatch, caplog):
    caplog.set_level("INFO", "sightcheck")
    stop, open_backend = threading.Event(), loaded_model.open_backend

    def build_until_told(*arguments):
        stop.set()
        wait_until(lambda: "Stopping once the model has loaded" in caplog.text)
        return open_backend(*arguments)

    monkeypatch.setattr(loaded_model, "open_backend", build_until_told)
    api.run(bundle, clean_frames, stop=stop)
    assert caplog.text.count("Stopping once") == 1


@pytest.mark.slow
def test_before_any_kernel_is_compiled_an_absent_camera_is_reported_and_a_working_one_is_warming(
    detector_bundle, tmp_path
):
    port, frames = free_port(), scenes.write_labelled(tmp_path, scenes.video(20)) / "images"
    sources = f"rtsp://127.0.0.1:{free_port()}/live", frames, "--camera-id", "absent", "--camera-id", "working"
    options = "--loop", "--port", port, "--state", tmp_path / "state", "--report-every", 0.1, "--audit-budget", 5
    command = sys.executable, "-c", COMPILING_FOREVER, "run", detector_bundle, *sources, *options
    with (
        mosquitto() as broker,
        subscriber(broker, "sightcheck/absent/report") as receive,
        running(*command, "--mqtt", f"mqtt://127.0.0.1:{broker}"),
    ):
        reports = [json.loads(receive().payload) for _ in range(2)]
        wait_until(lambda: ask(port, "/status").json()["working"]["camera"]["status"] == "live")
        absent, working = ask(port, "/status").json().values()
        assert [ask(port, path).status for path in ("/livez", "/readyz", "/metrics")] == [200, 503, 200]
    assert [each["trouble"]["cause"] for each in (*reports, absent)] == ["absent"] * 3
    assert (working["shift"]["status"], working["trouble"], working["backend"]) == ("warming", None, "loading")
    assert (working["accuracy"]["estimate"], working["since_last"]["dropped"]) == (None, 0)


@pytest.mark.slow
def test_a_resumed_window_waits_for_the_model_and_a_model_that_fails_sends_no_report(
    bundle, clean_frames, tmp_path, monkeypatch
):
    with runs.running(bundle, clean_frames, state=tmp_path) as (port, _):
        wait_until(lambda: ask(port, "/status").json()["shift"]["status"] != "warming")
    built, open_backend = threading.Event(), loaded_model.open_backend
    monkeypatch.setattr(loaded_model, "open_backend", lambda *given: built.wait() and open_backend(*given))
    with runs.running(bundle, clean_frames, state=tmp_path, report_every=0.01) as (port, reports):
        try:
            wait_until(lambda: ask(port, "/status").json()["camera"]["status"] == "live")
            status, early = ask(port, "/status").json(), list(reports)
        finally:
            built.set()
    assert (status["shift"]["status"], status["accuracy"]["estimate"], early) == ("warming", None, [])
    assert reports[0].backend == "cpu" and reports[0].frames >= 30

    monkeypatch.setattr(loaded_model, "open_backend", lambda *_: 1 / 0)
    with pytest.raises(api.SightcheckError, match="cannot be loaded"):
        api.run(bundle, clean_frames, loop=True, report_every=0.01, on_report=early.append)
    assert early == []


@pytest.mark.slow
def test_a_trigger_is_not_taken_while_no_frame_can_be_scored(bundle, clean_frames, monkeypatch):
    built, open_backend = threading.Event(), loaded_model.open_backend
    monkeypatch.setattr(loaded_model, "open_backend", lambda *given: built.wait() and open_backend(*given))
    with runs.running(bundle, clean_frames, trigger=True) as (port, _):
        try:
            wait_until(lambda: ask(port, "/status").json()["camera"]["status"] == "live")
            monkeypatch.setattr(served_cameras, "LOADING_PATIENCE_SECONDS", 0)
            assert ask(port, "/trigger", method="POST").status == 503
        finally:
            built.set()
        wait_until(lambda: ask(port, "/trigger", method="POST").status == 204)


@pytest.mark.parametrize(("cores", "cameras", "shared"), [(16, 1, (1, 16)), (16, 4, (4, 4)), (2, 4, (2, 1))])
def test_the_cameras_share_out_the_cores(bundle, clean_frames, monkeypatch, cores, cameras, shared):
    asked, open_backend, stop = [], loaded_model.open_backend, threading.Event()
    monkeypatch.setattr("sightcheck.runtime.service.run.usable_cores", lambda: cores)
    monkeypatch.setattr(loaded_model, "open_backend", lambda *given: asked.append(given[2]) or open_backend(*given))
    stop.set()
    api.run(bundle, *[clean_frames] * cameras, loop=True, stop=stop)
    assert asked == [shared]
