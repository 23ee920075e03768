import json
import subprocess
import sys

import pytest
import tensorrt_stand_in
from kernel_forms import require_gpu

from sightcheck import api
from sightcheck.export.doctor import pipeline
from sightcheck.export.doctor.findings import check_wheels
from sightcheck.runtime.backends.registry import BACKENDS


def statuses(diagnosis):
    return {check.name: check.status for check in diagnosis.checks}


def doctor(*arguments):
    return subprocess.run([sys.executable, "-m", "sightcheck", "doctor", *arguments], capture_output=True, text=True)


@pytest.mark.slow
def test_without_a_gpu_the_cpu_passes_and_the_rest_is_skipped(bundle, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = doctor(bundle, "--json", "--device", "cpu")
    found = json.loads(result.stdout)
    assert (result.returncode, found["passed"]) == (0, True)
    assert {"python", "numba", "numpy"} <= set(found["versions"])
    assert "CPUExecutionProvider" in found["providers"]
    passed = [check["name"] for check in found["checks"] if check["status"] == "passed"]
    on_backends = ["cpu backend", "bundle on cpu", "openvino backend", "bundle on openvino"]
    assert passed == ["ONNX Runtime wheels", "device profile", *on_backends]
    assert list(found["speeds"])[:2] == ["--device cpu", "--device openvino"]
    assert found["speeds"][found["fastest"]] == max(found["speeds"].values()) > 0


@pytest.mark.slow
def test_a_named_gpu_that_is_not_there_fails(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = doctor("--device", "orin-nano")
    assert result.returncode == 1
    assert "FAILED" in result.stdout


def test_two_wheels_in_one_folder_clash(tmp_path, monkeypatch):
    for name in "onnxruntime", "onnxruntime_gpu", "onnxruntime_extensions":
        (folder := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    check = check_wheels()
    assert check.status == "failed"
    assert check.detail.startswith("onnxruntime and onnxruntime-gpu overwrite")


@pytest.mark.parametrize(("factor", "status"), [(1, "passed"), (1.0004, "failed"), (float("nan"), "failed")])
def test_a_backend_that_errs_like_tf32_fails(simulated, monkeypatch, factor, status):
    from sightcheck.runtime.backends import cuda_base

    arrays = []
    to_device = cuda_base.CudaStream.to_device
    monkeypatch.setattr(cuda_base.CudaStream, "to_device", lambda *each: arrays.append(to_device(*each)) or arrays[-1])

    def spoil_logits(self):
        run(self)
        address = self._addresses["sightcheck/logits"]
        next(each for each in arrays if each.__cuda_array_interface__["data"][0] == address).memory[:] *= factor

    run = tensorrt_stand_in.IExecutionContext._run
    monkeypatch.setattr(tensorrt_stand_in.IExecutionContext, "_run", spoil_logits)
    monkeypatch.setattr(pipeline, "BACKENDS", {name: BACKENDS[name] for name in ("cpu", "tensorrt")})
    monkeypatch.setattr(pipeline, "KERNELS", {})
    diagnosis = api.doctor()
    assert (statuses(diagnosis)["tensorrt backend"], diagnosis.passed) == (status, status == "passed")


def test_on_a_gpu_every_kernel_passes():
    require_gpu()
    kernels = [status for name, status in statuses(api.doctor()).items() if name.startswith("CUDA")]
    assert kernels == ["passed"] * 4
