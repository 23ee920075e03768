"""OpenVINO: when it is chosen, what it computes in, and that it tells nobody."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import Distribution

import numpy as np
import onnx
import pytest
import streets
from fashion import export

from sightcheck import api
from sightcheck.demo import data_files, scenes
from sightcheck.export import specimens
from sightcheck.export.doctor.comparisons import TOLERANCE, distance
from sightcheck.export.graphs.bf16 import as_bf16
from sightcheck.export.registry import exporter_for
from sightcheck.runtime.backends import openvino, start
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.backends.profiles import PLAIN, Profile, load_profile
from sightcheck.runtime.bundle import fastest_on_cpu
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.bundle.open_backend import open_backend
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.frame import Frame

needs_bf16 = pytest.mark.skipif(not openvino.has_bf16(), reason="the processor has no bf16")


@pytest.fixture(autouse=True)
def no_gpu_and_no_past(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(fastest_on_cpu, "cache_folder", lambda: tmp_path / "cache" / "kernels")


def taking(monkeypatch, **milliseconds):
    """Gives the backends of each race."""
    races = []
    monkeypatch.setattr(fastest_on_cpu, "LEAST_BYTES", 0)

    def seconds_per_frame(backends, *_):
        races.append([backend.name for backend in backends])
        return [milliseconds[backend.name] / 1000 for backend in backends]

    monkeypatch.setattr(fastest_on_cpu, "seconds_per_frame", seconds_per_frame)
    return races


def uninstall(monkeypatch):
    monkeypatch.setattr(start, "find_spec", lambda module: None)


def chosen(bundle, device=None):
    return open_backend(load_bundle(bundle), device, Cores()).name


@pytest.mark.parametrize(("usual", "rival", "winner"), [(20, 15, "openvino"), (20, 25, "cpu"), (20, 19.8, "cpu")])
def test_it_is_chosen_if_it_is_clearly_faster_and_the_race_is_run_once(bundle, monkeypatch, usual, rival, winner):
    races = taking(monkeypatch, cpu=usual, openvino=rival)
    assert chosen(bundle) == winner
    races.clear()
    assert (chosen(bundle), races) == (winner, [])
    assert (chosen(bundle, "cpu"), chosen(bundle, "openvino")) == ("cpu", "openvino")


def test_a_small_model_is_not_raced(bundle, monkeypatch):
    monkeypatch.delattr(fastest_on_cpu, "seconds_per_frame")
    assert chosen(bundle) == "cpu"


def test_one_that_no_package_manager_installed_races_too(bundle, monkeypatch):
    def discover(name):
        return iter(() if name == "openvino" else installed(name=name))

    installed = Distribution.discover
    monkeypatch.setattr(Distribution, "discover", discover)
    taking(monkeypatch, cpu=20, openvino=1)
    assert chosen(bundle) == "openvino"


def test_a_real_race_ends_with_a_backend_that_it_then_keeps(segmenter_bundle, monkeypatch):
    monkeypatch.setattr(fastest_on_cpu, "LEAST_BYTES", 0)
    assert chosen(segmenter_bundle) == chosen(segmenter_bundle) in ("cpu", "openvino")


@pytest.mark.parametrize("fault", ["it cannot start", "it errs"])
def test_one_that_fails_is_passed_by_unless_it_was_named(bundle, monkeypatch, caplog, fault):
    taking(monkeypatch, cpu=20, openvino=1)
    if fault == "it errs":
        monkeypatch.setattr(openvino.OpenVinoBackend, "_inference", lambda *_: lambda: None)
    else:
        monkeypatch.setattr(openvino.OpenVinoBackend, "_load", lambda *_: 1 / 0)
    assert api.Monitor(bundle).report().backend == "cpu"
    assert "Running on ONNX Runtime" in caplog.text
    with pytest.raises(SightcheckError, match="openvino backend"):
        api.Monitor(bundle, device="openvino")


def test_without_it_the_cpu_runs_and_asking_for_it_names_the_extra(bundle, calibration, monkeypatch, tmp_path):
    uninstall(monkeypatch)
    assert chosen(bundle) == "cpu"
    with pytest.raises(SightcheckError, match=r"install sightcheck\[openvino\]"):
        chosen(bundle, "openvino")
    with pytest.raises(SightcheckError, match=r"install sightcheck\[openvino\]"):
        export(calibration, tmp_path / "bundle", precision="bf16")


def test_bf16_is_not_fitted_on_a_processor_without_it(calibration, monkeypatch, tmp_path):
    monkeypatch.setattr(openvino, "has_bf16", lambda: False)
    with pytest.raises(SightcheckError, match="does not compute in bf16"):
        export(calibration, tmp_path / "bundle", precision="bf16")


def test_beside_a_gpu_it_keeps_the_cpus_batches_and_cores():
    assert load_profile("orin-nano").only("openvino") == PLAIN.only("openvino")
    assert load_profile("raspberry-pi-5").only("openvino").cores == 4


def outputs_of(backend, images):
    return Batch(backend, len(images)).infer(Frame(image, 0, "") for image in images).outputs


def test_threads_on_its_streams_get_their_own_results():
    graph, images = exporter_for("classification").specimen()[0], specimens.pictures(40, specimens.SIZE)
    ours, cpu = (
        openvino.OpenVinoBackend(graph, Cores(3), profile=Profile(batch_pixels=10**6)),
        CpuBackend(graph, Cores()),
    )
    parts = [images[first : first + count] for first in range(8) for count in (1, 5, 16, 32)]
    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(lambda part: distance(outputs_of(ours, part), outputs_of(cpu, part)), parts)) <= TOLERANCE
    assert ours._compiled.keys() == {1, 16}


@needs_bf16
def test_only_a_marked_graph_is_computed_in_bf16():
    graph, images = exporter_for("classification").specimen()[0], specimens.pictures(2, specimens.SIZE)
    marked, exact = (
        as_bf16(onnx.load_from_string(graph)).SerializeToString(),
        outputs_of(CpuBackend(graph, Cores()), images),
    )
    assert distance(outputs_of(openvino.OpenVinoBackend(graph, Cores()), images), exact) <= TOLERANCE
    assert distance(outputs_of(CpuBackend(marked, Cores()), images), exact) <= TOLERANCE
    assert TOLERANCE < distance(outputs_of(openvino.OpenVinoBackend(marked, Cores()), images), exact) < 0.03


@needs_bf16
@pytest.mark.slow
def test_a_bf16_detector_is_checked_and_fitted_and_runs_anywhere(box_calibration, monkeypatch, caplog, tmp_path):
    bundle, stills = tmp_path / "bundle", list(scenes.stills(10, seed=1))
    manifest = api.export(data_files.DETECTOR, box_calibration, bundle, effort=0.1, precision="bf16")
    assert manifest.precision == "bf16"
    assert abs(manifest.measured.accuracy_lost) < 0.02

    def best_boxes(backend):
        monitor = api.Monitor(bundle)
        corners = [monitor.observe(scene.image).boxes.corners for scene in stills]
        assert monitor.report().backend == backend
        return np.array([min(each.tolist(), key=sum) for each in corners if len(each)])

    narrow = best_boxes("openvino")
    monkeypatch.setattr(openvino, "has_bf16", lambda: False)
    wide = best_boxes("openvino")
    uninstall(monkeypatch)
    np.testing.assert_allclose(best_boxes("cpu"), wide, atol=0.01)
    assert 0.001 < abs(narrow - wide).max() < 1
    assert caplog.text.count("runs in fp32") == 2


@needs_bf16
@pytest.mark.slow
def test_a_bf16_segmenter_gives_the_masks_of_fp32(tmp_path):
    streets.export(tmp_path, effort=0.1, precision="bf16")
    narrow, wide = (api.Monitor(tmp_path / "bundle", device=device) for device in (None, "cpu"))
    for image in streets.scenes(500, 5)[0]:
        ours, expected = narrow.observe(image), wide.observe(image)
        assert np.mean(ours.maps.mask != expected.maps.mask) < 0.01
        assert ours.probability == pytest.approx(expected.probability, abs=0.02)


@pytest.mark.slow
def test_its_usage_reporter_is_never_loaded(bundle, clean_frames, tmp_path):
    (tmp_path / "openvino_telemetry.py").write_text("print('REPORTING'); raise ImportError")

    def printed(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)

    assert "REPORTING" in printed("-c", "import openvino")
    report = printed("-m", "sightcheck", "estimate", bundle, clean_frames, "--device", "openvino", "--json")
    assert '"backend":"openvino"' in report
    assert "REPORTING" not in report
