"""What happens when a GPU is missing, does not start, or fails."""

import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import tensorrt_stand_in
from fashion import export
from processes import free_port

from sightcheck import api
from sightcheck.runtime.backends import onnx_session
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.service import frame_loop

BLACK = np.zeros((28, 28, 3), np.uint8)


def test_a_detected_gpu_is_used(simulated, bundle):
    assert api.Monitor(bundle).report().backend == "tensorrt"


@pytest.mark.parametrize(("fault", "cause"), [("parse", "No importer"), ("build", "build an"), ("execute", "run the")])
def test_a_named_device_that_cannot_start_is_an_error_and_a_detected_one_a_warning(
    simulated, bundle, caplog, fault, cause
):
    simulated.refuses.add(fault)
    with pytest.raises(SightcheckError, match=f"tensorrt backend cannot start.*{cause}.*--device cpu"):
        api.Monitor(bundle, device="rtx")
    report = api.Monitor(bundle).report()
    assert (report.backend, report.unused_gpu) == ("cpu", "start")
    assert api.Monitor(bundle, device="cpu").report().unused_gpu is None
    assert "Running on the CPU" in caplog.text
    assert cause in caplog.text


def test_a_plain_install_beside_a_gpu_runs_on_the_cpu_and_names_the_fix(
    simulated, bundle, calibration, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("sightcheck.runtime.backends.start.find_spec", lambda name: None)
    assert api.Monitor(bundle).report().unused_gpu == "libraries"
    assert "sightcheck[cuda13,onnxruntime-cuda]" in caplog.text
    with pytest.raises(SightcheckError, match=r"lacks tensorrt, pycuda, numba-cuda: install sightcheck\["):
        api.Monitor(bundle, device="agx-orin")
    with pytest.raises(SightcheckError, match="lacks tensorrt"):
        export(calibration, tmp_path / "bundle", engine="rtx")
    assert not (tmp_path / "bundle").exists()


def test_without_a_gpu_the_cuda_backend_is_a_one_line_error(bundle, clean_frames, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    command = [sys.executable, "-m", "sightcheck", "estimate", bundle, clean_frames, "--device", "cuda"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert "onnxruntime-cuda" in result.stderr


def test_a_cpu_user_loads_nothing_of_cuda(bundle):
    program = "import sys; from sightcheck import api; api.Monitor(sys.argv[1], device='cpu'); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", program, bundle], text=True).split())
    assert "sightcheck.runtime.bundle.open_backend" in modules
    assert not {"numba.cuda", "cuda.bindings", "sightcheck.runtime.gpu", "tensorrt", "pycuda"} & modules


def test_tensorrt_and_an_engine_of_the_users_own_import_no_onnx_runtime(bundle):
    program = (
        "import sys; from sightcheck import api; from sightcheck.runtime.backends import start; "
        "import sightcheck.runtime.service.run; start.missing_parts('tensorrt'); "
        "api.Monitor(sys.argv[1], engine='mine'); print(*sys.modules)"
    )
    assert "onnxruntime" not in subprocess.check_output([sys.executable, "-c", program, bundle], text=True).split()


@pytest.mark.parametrize(
    ("online", "crashes", "is_refused"), [("0-7", True, True), ("0-7", False, False), ("0-11", True, False)]
)
def test_an_onnx_runtime_that_cores_switched_off_would_crash_is_an_error_with_the_remedy(
    bundle, tmp_path, monkeypatch, online, crashes, is_refused
):
    onnx_session.onnx_runtime()  # this process keeps the real one
    (tmp_path / "present").write_text("0-11\n")
    (tmp_path / "online").write_text(f"{online}\n")
    (tmp_path / "onnxruntime.py").write_text("import os; os.kill(os.getpid(), 9)" * crashes)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(onnx_session, "CORES_FOLDER", tmp_path)
    monkeypatch.setattr(onnx_session, "platform", SimpleNamespace(machine=lambda: "aarch64"))
    onnx_session.onnx_runtime.cache_clear()
    with pytest.raises(SightcheckError, match=r"core is switched off.*nvpmodel") if is_refused else nullcontext():
        api.Monitor(bundle, device="cpu")


def test_wrong_outputs_fail_the_probe(simulated, bundle, monkeypatch):
    monkeypatch.setattr(tensorrt_stand_in.IExecutionContext, "_run", lambda self: None)
    with pytest.raises(SightcheckError, match="probe, the tensorrt backend"):
        api.Monitor(bundle)


def test_a_gpu_that_has_failed_once_is_not_trusted_again(simulated, bundle):
    monitor = api.Monitor(bundle)
    for refuses in {"execute"}, set():
        simulated.refuses = refuses
        with pytest.raises(SightcheckError, match=r"GPU failed.*restart"):
            monitor.observe(BLACK)


def test_a_fatal_error_fails_livez_and_ends_the_run(simulated, bundle, clean_frames, monkeypatch):
    port, answers, watch = free_port(), [], frame_loop.watch

    def ask():
        try:
            answers.append(urllib.request.urlopen(f"http://127.0.0.1:{port}/livez").status)
        except urllib.error.HTTPError as error:
            answers.append(error.code)

    def watch_until_it_fails(*arguments):
        try:
            for turn in watch(*arguments):
                if turn.batch and not answers:
                    ask()
                    simulated.refuses.add("execute")
                yield turn
        finally:
            ask()

    monkeypatch.setattr(frame_loop, "watch", watch_until_it_fails)
    with pytest.raises(SightcheckError, match="GPU failed"):
        api.run(bundle, clean_frames, loop=True, port=port)
    assert answers == [200, 503]


@pytest.mark.parametrize(("batch_pixels", "largest"), [(1, 1), (5 * 28 * 28, 5)])
def test_a_profiles_batch_pixels_set_the_batch(simulated, bundle, clean_frames, tmp_path, batch_pixels, largest):
    (tmp_path / "own.toml").write_text(f'backends = ["tensorrt"]\nbatch_pixels = {batch_pixels}')
    api.estimate(bundle, clean_frames, device=tmp_path / "own.toml")
    assert max(simulated.batches) == largest


def test_a_new_bundle_that_the_gpu_cannot_take_is_refused_and_not_run_on_the_cpu(simulated, bundle, segmenter_bundle):
    monitor = api.Monitor(bundle)
    simulated.refuses.add("build")
    with pytest.raises(SightcheckError, match="tensorrt backend cannot start"):
        monitor.reload(segmenter_bundle)
    monitor.observe(BLACK)
    assert (monitor.report().backend, monitor.report().frames) == ("tensorrt", 1)
