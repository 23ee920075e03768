import json

import numpy as np
import pytest
from fashion import json_lines, sightcheck, write_frames
from graphs import tensors
from streets import CLASSES, as_input, export, scenes, segmenter, write_set

from sightcheck import api
from sightcheck.export.evaluation.calibration_metrics import reliability_bins
from sightcheck.export.segmentation.pixel_metrics import PixelConfusion
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.oracle.monitored_stream import MonitoredStream

IMAGES, MASKS = scenes(500, 40)
DUSK = (IMAGES * 0.55).astype(np.uint8)


def watch(monitor, images, masks=MASKS):
    maps, confusion = [monitor.observe(image).maps for image in images], PixelConfusion(len(CLASSES))
    confusion.add(np.stack([frame.mask for frame in maps]), masks)
    return maps, confusion


def ece(maps, name):
    values, right = (
        np.stack([getattr(frame, name) for frame in maps]),
        np.stack([frame.mask for frame in maps]) == MASKS,
    )
    return reliability_bins(values[MASKS != 255], right[MASKS != 255]).ece


def test_clean_frames_are_stable_and_keep_the_models_masks(segmenter_bundle):
    maps, truth = watch(monitor := api.Monitor(segmenter_bundle), IMAGES)
    report, own = monitor.report(), tensors(segmenter(), ["fine"], as_input(IMAGES))[0].argmax(1)
    assert (np.stack([frame.mask for frame in maps]) == own).mean() > 0.9995
    assert report.accuracy.low < truth.accuracy < report.accuracy.high < report.accuracy.low + 0.12
    assert report.miou.estimate == pytest.approx(truth.miou, abs=0.06)
    assert report.miou.low < report.miou.estimate < report.miou.high
    assert list(report.iou.values()) == pytest.approx(list(truth.iou.values()), abs=0.1)
    assert (report.shift.status, report.accuracy.alarm) == ("stable", False)


def test_dusk_lowers_the_estimates_and_raises_the_alarm_until_it_passes(segmenter_bundle):
    maps, truth = watch(monitor := api.Monitor(segmenter_bundle, window=40), DUSK)
    report = monitor.report()
    assert truth.accuracy < report.accuracy.baseline - 0.2
    assert (report.accuracy.estimate, report.miou.estimate) == pytest.approx((truth.accuracy, truth.miou), abs=0.1)
    assert (report.shift.cause, report.accuracy.alarm) == ("dark", True)
    assert np.mean([frame.unfamiliarity for frame in maps]) > 0.5
    watch(monitor, IMAGES)
    report = monitor.report()
    assert (report.shift.status, report.accuracy.alarm) == ("stable", False)


@pytest.mark.slow
def test_the_chosen_calibrator_and_the_oracle_beat_one_temperature_at_dusk(segmenter_bundle, tmp_path):
    assert export(tmp_path, calibrator="temperature").segmentation.calibrator == "temperature"
    chosen, plain = (watch(api.Monitor(bundle), DUSK)[0] for bundle in (segmenter_bundle, tmp_path / "bundle"))
    assert ece(chosen, "confidence") < 0.75 * ece(plain, "confidence")
    assert ece(chosen, "probability") < 0.75 * ece(plain, "confidence")


@pytest.mark.slow
def test_a_model_far_better_than_its_second_opinion_is_trusted_on_clean_frames(tmp_path):
    images = np.concatenate([scenes(0, 40)[0], IMAGES])
    own = tensors(segmenter(), ["fine"], as_input(images))[0].argmax(1).astype(np.uint8)
    write_set(tmp_path / "data", images[:40], own[:40])
    export(tmp_path)
    for pictures, is_sound in (IMAGES, True), (DUSK, False):
        truth = watch(monitor := api.Monitor(tmp_path / "bundle"), pictures, own[40:])[1].accuracy
        accuracy = monitor.report().accuracy
        assert accuracy.estimate == pytest.approx(truth, abs=0.03 if is_sound else 0.15)
        assert accuracy.alarm != is_sound


def test_a_strange_object_is_unfamiliar_where_it_lies(segmenter_bundle):
    image = IMAGES[0].copy()
    image[8:20, 8:20] = 0, 255, 0
    unfamiliar = api.Monitor(segmenter_bundle).observe(image).maps.unfamiliar
    assert unfamiliar[10:18, 10:18].min() > 0.5 > np.quantile(unfamiliar[:, 28:], 0.9)


def test_a_rule_zeroes_only_the_pixels_of_a_forbidden_class(segmenter_bundle):
    monitor = api.Monitor(segmenter_bundle)
    free, ruled = monitor.observe(IMAGES[0]), monitor.observe(IMAGES[0], {"place": "park"})
    cars = free.maps.mask == CLASSES.index("car")
    assert ("allowed_class" in free.broken, "allowed_class" in ruled.broken) == (False, True)
    np.testing.assert_allclose(ruled.maps.probability, free.maps.probability * ~cars, atol=1e-5)
    assert free.probability - cars.mean() - 0.01 < ruled.probability < free.probability - 0.01


def test_a_covered_lens_is_a_guess(segmenter_bundle):
    result = api.Monitor(segmenter_bundle).observe(np.full_like(IMAGES[0], 110))
    assert result.probability <= 1 / len(CLASSES)
    assert result.maps.probability.mean() < 1.2 / len(CLASSES)


def test_an_output_that_is_not_finite_counts_as_wrong(segmenter_bundle):
    bundle = load_bundle(segmenter_bundle)
    batch = Batch(CpuBackend(bundle.graph, Cores(), bundle.task.post_processor), 2).infer(
        Frame(image, 0, "") for image in IMAGES[:2]
    )
    batch.processed.cells[0, 3, 2, 1] = np.nan
    spoilt, sound = (stream := MonitoredStream(bundle, "cpu", None)).observe(batch)
    assert (spoilt.prediction, spoilt.probability, spoilt.maps.probability.max()) == (None, 0, 0)
    assert "output" in spoilt.broken
    assert stream.report().accuracy.estimate == pytest.approx(sound.probability / 2, abs=1e-3)
    assert 0 < stream.report().miou.estimate < 0.6


def test_an_empty_window_has_unknown_figures(segmenter_bundle):
    report = json.loads(api.Monitor(segmenter_bundle).report().model_dump_json())
    assert (report["miou"], report["iou"]) == ({"estimate": None, "low": None, "high": None}, {})


def test_estimate_and_run_agree(segmenter_bundle, tmp_path):
    frames = write_frames(tmp_path / "frames", DUSK)
    (whole,) = json_lines(sightcheck("estimate", segmenter_bundle, frames, "--json", "--frames", tmp_path / "f").stdout)
    api.run(segmenter_bundle, frames, on_report=(reports := []).append)
    assert reports[-1].miou.estimate == pytest.approx(whole["miou"]["estimate"], abs=1e-3)
    lines = json_lines((tmp_path / "f").read_text())
    assert np.mean([line["probability"] for line in lines]) == pytest.approx(whole["accuracy"]["estimate"], abs=1e-3)
    assert min(line["unfamiliarity"] for line in lines) > 0.2
