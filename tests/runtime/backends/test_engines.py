import select
import socket
import threading
import uuid
from dataclasses import replace
from pathlib import Path

import pytest
import runs
import tensorrt_stand_in
from fashion import export
from http_client import ask
from processes import PATIENCE_SECONDS, wait_until

from sightcheck import api, device_configs
from sightcheck.export.registry import exporter_for
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.profiles import PLAIN, Profile
from sightcheck.runtime.backends.start import start_backend
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.bundle.open_backend import open_backend
from sightcheck.runtime.common.errors import SightcheckError

pytestmark = pytest.mark.slow


def start(profile=PLAIN, segmenter=False):
    graph, post = exporter_for("segmentation" if segmenter else "classification").specimen()
    return start_backend("tensorrt", graph, Cores(), post, profile)


def test_an_engine_is_built_once_without_tf32_and_within_the_profiles_workspace(simulated, tmp_path):
    for _ in range(2):
        start(Profile(workspace_mb=77))
    assert [(build["tf32"], build["workspace"]) for build in simulated.builds] == [(False, 77 << 20)]
    assert [path.suffix for path in (tmp_path / "cache/engines").iterdir()] == [".engine"]


def test_another_model_batch_workspace_version_or_gpu_gets_its_own_engine(simulated, monkeypatch, tmp_path):
    from sightcheck.runtime.backends.tensorrt import pycuda_stream

    start()
    start(segmenter=True)
    start(Profile(batch_pixels=1))
    start(Profile(workspace_mb=1))
    monkeypatch.setattr(tensorrt_stand_in, "__version__", "11.4.0.106")
    start()
    simulated.gpu = "Simulated Thor"
    pycuda_stream.cache_clear()
    start()
    assert len(simulated.builds) == len(list((tmp_path / "cache/engines").iterdir())) == 6


@pytest.mark.parametrize("kept", [0, 20, 1000, None], ids=["empty", "short", "cut off", "stale"])
def test_an_engine_that_is_cut_off_or_stale_is_built_again_and_kept(simulated, tmp_path, kept):
    start()
    (path,) = (tmp_path / "cache/engines").iterdir()
    path.write_bytes(path.read_bytes()[:kept])
    simulated.driver += kept is None
    start()
    start()
    assert len(simulated.builds) == 2


def test_without_a_cache_it_runs_and_says_so(simulated, tmp_path, caplog):
    (tmp_path / "cache").touch()
    assert start().name == "tensorrt"
    assert "XDG_CACHE_HOME" in caplog.text


def test_tensorrt_8_is_refused(simulated, monkeypatch):
    monkeypatch.setattr(tensorrt_stand_in, "__version__", "8.6.2")
    with pytest.raises(SightcheckError, match=r"8\.6\.2 is older"):
        start()


def test_export_builds_the_engine_of_tensorrts_own_int8_form(simulated, calibration, tmp_path):
    export(calibration, folder := tmp_path / "bundle", engine="orin-nano", precision="int8", max_loss=20, effort=0.05)
    api.Monitor(folder, device="orin-nano")
    bundle = load_bundle(folder)
    assert [build["graph"] for build in simulated.builds] == [bundle.extra_graph("tensorrt").read_bytes()]

    without = replace(bundle, manifest=bundle.manifest.model_copy(update={"sha256": {}}))
    with pytest.raises(SightcheckError, match="--precision fp16"):
        open_backend(without, "orin-nano", Cores())


def test_livez_answers_and_systemd_waits_while_engines_are_built(
    simulated, bundle, detector_bundle, clean_frames, tmp_path, monkeypatch
):
    """Until READY, only the unit's time for a start runs. After it, the watchdog must be fed."""
    begun, allowed = threading.Semaphore(0), threading.Semaphore(0)
    build = tensorrt_stand_in.Builder.build_serialized_network

    def build_slowly(*arguments):
        begun.release()
        assert allowed.acquire(timeout=PATIENCE_SECONDS)
        return build(*arguments)

    def unread():
        return manager.recv(100) if select.select([manager], [], [], 0)[0] else None

    monkeypatch.setattr(tensorrt_stand_in.Builder, "build_serialized_network", build_slowly)
    monkeypatch.setenv("NOTIFY_SOCKET", address := f"@sightcheck-test-{uuid.uuid4().hex}")
    monkeypatch.setenv("WATCHDOG_USEC", "200000")
    (link := tmp_path / "current").symlink_to(bundle)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" + address[1:])
        manager.settimeout(PATIENCE_SECONDS)
        with runs.running(link, clean_frames, systemd=True, reload=(reload := threading.Event())) as (port, _):
            assert begun.acquire(timeout=PATIENCE_SECONDS)
            wait_until(lambda: ask(port, "/status").json()["camera"]["status"] == "live")
            assert (ask(port, "/livez").status, ask(port, "/readyz").status, unread()) == (200, 503, None)
            allowed.release()
            assert manager.recv(100) == b"READY=1"

            link.unlink()
            link.symlink_to(detector_bundle)
            reload.set()
            assert begun.acquire(timeout=PATIENCE_SECONDS)
            while unread():
                pass
            assert [manager.recv(100) for _ in range(3)] == [b"WATCHDOG=1"] * 3
            assert ask(port, "/livez").status == 200
            allowed.release()
            wait_until(lambda: ask(port, "/status").json()["task"] == "detection")
    assert "TimeoutStartSec=30min" in Path(device_configs.__file__).with_name("sightcheck.service").read_text()
