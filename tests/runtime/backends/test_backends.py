"""Every backend gives what the CPU gives, through each interface."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import streets
from fashion import export, stream_split

from sightcheck import api
from sightcheck.demo import scenes
from sightcheck.demo.data_files import write_class_folders
from sightcheck.export import specimens
from sightcheck.export.doctor.comparisons import TOLERANCE, compare_backend, distance
from sightcheck.export.registry import exporter_for
from sightcheck.kernels.boxes import BOX_COLUMNS, MAX_BOXES
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.backends.profiles import PLAIN, Profile
from sightcheck.runtime.backends.start import start_backend
from sightcheck.runtime.frames.frame import Frame


def results(batch, images):
    batch.infer(Frame(image, 0, "") for image in images)
    return batch.outputs[1:], batch.processed


def test_it_agrees_with_the_cpu_in_true_fp32(device):
    assert compare_backend(device, PLAIN) <= TOLERANCE


def test_estimate_and_run_name_the_backend_and_report_as_the_cpu_does(device, bundle, dark_frames):
    def reports(device):
        ran = []
        api.run(bundle, dark_frames, device=device, on_report=ran.append)
        return api.estimate(bundle, dark_frames, device=device)[0], ran[-1]

    for report, expected in zip(reports(device), reports("cpu"), strict=True):
        assert (report.backend, report.frames, report.shift.cause) == (device, expected.frames, expected.shift.cause)
        assert report.accuracy.estimate == pytest.approx(expected.accuracy.estimate, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("device", ["openvino", "cuda", "tensorrt"], indirect=True)
def test_a_converted_model_passes_its_probe_and_reports_much_as_on_the_cpu(
    device, precision, calibration, clean_frames, tmp_path
):
    export(calibration, tmp_path / "bundle", precision=precision, max_loss=5, effort=0.1)
    (ours,), (expected,) = (api.estimate(tmp_path / "bundle", clean_frames, device=each) for each in (device, "cpu"))
    assert ours.accuracy.estimate == pytest.approx(expected.accuracy.estimate, abs=0.01)


def test_evaluate_finds_the_cpus_accuracy(device, bundle, tmp_path):
    data = write_class_folders(tmp_path / "data", *stream_split(60))
    (ours,), (expected,) = (api.evaluate(bundle, data, device=each) for each in (device, "cpu"))
    assert ours.accuracy == expected.accuracy
    assert ours.estimates == pytest.approx(expected.estimates, abs=1e-3)


def test_a_monitor_gives_the_cpus_maps(device, segmenter_bundle):
    ours, expected = (api.Monitor(segmenter_bundle, device=each) for each in (device, "cpu"))
    for image in streets.scenes(500, 5)[0]:
        result, wanted = ours.observe(image), expected.observe(image)
        assert np.mean(result.maps.mask != wanted.maps.mask) < 0.002
        np.testing.assert_allclose(result.maps.confidence, wanted.maps.confidence, atol=1e-4)
        assert result.probability == pytest.approx(wanted.probability, abs=2e-3)
    assert ours.report().backend == device


@pytest.mark.parametrize("fixed", [False, True], ids=["engine takes two", "model takes one"])
def test_threads_with_batches_of_every_size_get_their_own_results(device, fixed):
    graph, mapping = exporter_for("segmentation").specimen()
    model = onnx.load_from_string(graph)
    for tensor in (*model.graph.input, *model.graph.output) if fixed else ():
        tensor.type.tensor_type.shape.dim[0].dim_value = 1
    graph, images = model.SerializeToString(), specimens.pictures(12, specimens.SIZE)
    backend = start_backend(device, graph, Cores(), mapping, Profile(batch_pixels=2 * images[0].size // 3))

    def worst(first):
        ours, cpu = Batch(backend, 3, with_logits=True), Batch(CpuBackend(graph, Cores(), mapping), 3)
        parts = [images[first : first + count] for count in (3, 1, 2, 3, 1)]
        return np.max([distance(results(ours, part), results(cpu, part)) for part in parts])

    with ThreadPoolExecutor(4) as pool:
        assert np.max(list(pool.map(worst, [0, 3, 6, 9]))) <= TOLERANCE


@pytest.mark.parametrize("task", ["classification", "detection"])
def test_a_model_fixed_at_one_frame_takes_a_batch_whose_rows_are_not_aligned(device, task):
    graph, post = exporter_for(task).specimen()
    model = onnx.load_from_string(graph)
    for tensor in *model.graph.input, *model.graph.output:
        tensor.type.tensor_type.shape.dim[0].dim_value = 1
    graph = model.SerializeToString()
    backends = start_backend(device, graph, Cores(), post, PLAIN), CpuBackend(graph, Cores(), post)
    ours, cpu = (Batch(backend, 5, with_logits=True) for backend in backends)
    images = specimens.pictures(5, specimens.SIZE)
    assert distance(results(ours, images), results(cpu, images)) <= TOLERANCE
    assert distance(ours.outputs.logits, cpu.outputs.logits) <= TOLERANCE
    assert ours.outputs.logits[0].nbytes % 256 and images[0].nbytes % 256


def test_a_segmenters_logits_stay_on_the_gpu(simulated, segmenter_bundle):
    monitor = api.Monitor(segmenter_bundle)
    logits = 1, len(streets.CLASSES), streets.HEIGHT // 2, streets.WIDTH // 2
    assert simulated.downloads.count(logits) == 1  # for the probe
    simulated.downloads.clear()
    monitor.observe(streets.scene(0)[0])
    assert (1, streets.HEIGHT, streets.WIDTH) in simulated.downloads
    assert logits not in simulated.downloads
    assert simulated.downloads.count((1, *logits[2:])) == 2  # margins and confidence


def test_a_monitor_gives_the_cpus_boxes(device, detector_bundle):
    ours, expected = (api.Monitor(detector_bundle, device=each) for each in (device, "cpu"))
    for scene in scenes.stills(2, seed=1):
        boxes, wanted = ours.observe(scene.image).boxes, expected.observe(scene.image).boxes
        assert len(boxes) == len(wanted) > 0
        np.testing.assert_allclose(boxes.corners, wanted.corners, atol=0.1)
        np.testing.assert_allclose(boxes.probability, wanted.probability, atol=2e-3)


def test_a_detectors_head_stays_on_the_gpu(simulated, detector_bundle):
    monitor, head = api.Monitor(detector_bundle), (1, 4 + len(scenes.CLASSES), 336)
    assert simulated.downloads.count(head) == 1  # for the probe
    simulated.downloads.clear()
    monitor.observe(next(scenes.stills(1)).image)
    assert (1, MAX_BOXES, BOX_COLUMNS) in simulated.downloads
    assert not [shape for shape in simulated.downloads if shape[-1] == head[-1]]
