"""The optional methods, as users call them."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from fashion import SHOES, export, json_lines, sightcheck, stream_split

from sightcheck import api
from sightcheck.demo import data_files
from sightcheck.runtime.backends.batch import infer_all
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.frames.recording import Recording
from sightcheck.runtime.messages.choices import CALIBRATORS, ESTIMATORS, ICOS_KINDS, LIVE_ESTIMATORS
from sightcheck.runtime.methods.calibrators import confidence_of
from sightcheck.runtime.methods.companions import GraphRunner, vote
from sightcheck.runtime.methods.selection import load_calibrator, missing, select_all
from sightcheck.runtime.oracle.monitored_stream import MonitoredStream
from sightcheck.terminal import describe_report

IMAGES, LABELS = stream_split(300)


def frames_of(bundle, source, folder, **options):
    (report,) = api.estimate(bundle, source, frames=folder / "frames.jsonl", **options)
    return report, json_lines((folder / "frames.jsonl").read_text())


def accuracy_of(frames):
    return np.mean([frame["class_index"] for frame in frames] == LABELS)


def logits_of(bundle):
    return GraphRunner(CpuBackend(bundle / "model.onnx", Cores())).infer(np.repeat(IMAGES[..., None], 3, axis=3))[0]


def test_compare_fits_everything_and_each_estimator_is_near_the_truth(full_bundle, clean_frames):
    bundle = load_bundle(full_bundle)
    assert not missing(bundle)
    assert set(bundle.manifest.methods.calibration) == {"raw", *CALIBRATORS}
    stream = MonitoredStream(bundle, "cpu", None, methods=select_all(bundle).follow(None))
    batches = infer_all(CpuBackend(bundle.graph, Cores()), Recording(clean_frames))
    truth = np.mean([result.class_index for batch in batches for result in stream.observe(batch)] == LABELS)
    assert stream.estimates() == pytest.approx(dict.fromkeys(["default", *ESTIMATORS], truth), abs=0.12)
    assert len(set(stream.estimates().values())) >= len(ESTIMATORS) - 1


@pytest.mark.parametrize("name", LIVE_ESTIMATORS)
def test_a_live_estimator_is_named_and_has_its_own_interval(full_bundle, clean_frames, dark_frames, tmp_path, name):
    for source in clean_frames, dark_frames:
        report, frames = frames_of(full_bundle, source, tmp_path, estimator=name)
        own, default = report.accuracy, api.estimate(full_bundle, source)[0].accuracy
        assert (own.estimator, default.estimator) == (name, "default")
        assert own.low <= min(own.estimate, accuracy_of(frames)) and max(own.estimate, accuracy_of(frames)) <= own.high
        assert own.estimate != default.estimate and own.high - own.low > default.high - default.low


def test_icos_counts_the_frames_of_a_rolling_window(full_bundle):
    monitor = api.Monitor(full_bundle, estimator="icos", window=50)
    assert monitor.report().accuracy.estimator == "icos"
    results = [monitor.observe(image, {"aisle": "shoes"} if n % 4 == 0 else {}) for n, image in enumerate(IMAGES[:130])]
    broken, report = (
        np.array([[kind in result.broken for kind in ICOS_KINDS] for result in results[-50:]]),
        monitor.report(),
    )
    assert report.accuracy.estimate == pytest.approx(1 - broken.any(1).mean())
    assert [report.broken.get(kind, 0) for kind in ICOS_KINDS] == broken.sum(0).tolist() != [0, 0, 0]
    assert report.review == sum(result.decision == "review" for result in results[-50:])


def test_the_hand_off_keeps_its_tolerance_and_fills_the_review_folder(full_bundle, clean_frames, tmp_path):
    report, frames = frames_of(full_bundle, clean_frames, tmp_path, review=tmp_path / "review", review_limit=5)
    accepted = np.array([frame["decision"] == "accept" for frame in frames])
    assert accepted.mean() > 0.6 and report.review == (~accepted).sum()
    assert np.mean(([frame["class_index"] for frame in frames] != LABELS)[accepted]) <= 0.05 < 1 - accuracy_of(frames)
    notes = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("review/*.json"))]
    assert [note["frame"] for note in notes] == [f["frame"] for f in frames if f["decision"] == "review"][-5:]


def test_a_report_says_when_the_tolerance_is_not_proven(full_bundle, bundle, clean_frames, dark_frames, tmp_path):
    api.approve(full_bundle, dark_frames, name="night", state=tmp_path)
    reports = api.estimate(full_bundle, clean_frames, dark_frames)
    reports += api.estimate(full_bundle, dark_frames, state=tmp_path) + api.estimate(bundle, dark_frames)
    assert [report.shift.status for report in reports] == ["stable", "shifted", "stable", "shifted"]
    assert [report.tolerance_proven for report in reports] == [True, False, False, None]
    assert ["may exceed the tolerance" in describe_report(report) for report in reports] == [False, True, True, False]


@pytest.mark.parametrize("verb", [api.estimate, api.run])
def test_the_review_folder_cannot_become_part_of_its_source(verb, bundle, clean_frames):
    with pytest.raises(api.SightcheckError, match="keep --review outside"):
        verb(bundle, clean_frames, review=clean_frames / "review")


def test_the_vote_ranks_agreement_and_accepts_only_unanimity(full_bundle, clean_frames, tmp_path):
    assert vote(np.zeros(5), np.array([[0, 0], [0, 1], [1, 0], [1, 1], [1, 2]])).tolist() == [1, 0.5, 0.5, 0.5, 0.1]
    frames = frames_of(full_bundle, clean_frames, tmp_path, vote=True)[1]
    assert {(frame["vote"] == 1, frame["decision"]) for frame in frames} == {
        (True, "accept"),
        (True, "review"),
        (False, "review"),
    }


@pytest.mark.slow
def test_a_calibrator_gives_the_confidence_and_leaves_the_class(bundle, calibration, clean_frames, tmp_path):
    export(calibration, tmp_path / "bundle", calibrator="isotonic", estimator="atc")
    loaded, logits = load_bundle(tmp_path / "bundle"), logits_of(bundle)
    assert {"isotonic", "atc"} == {*ESTIMATORS, *CALIBRATORS[1:]} - set(missing(loaded))
    frames = frames_of(tmp_path / "bundle", clean_frames, tmp_path)[1]
    assert [frame["class_index"] for frame in frames] == logits.argmax(1).tolist()
    expected = confidence_of(load_calibrator(loaded, "isotonic"), logits)
    assert [frame["confidence"] for frame in frames] == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_reclassifying_changes_some_classes_and_is_measured_on_other_images(bundle, calibration, tmp_path):
    manifest = export(calibration, tmp_path / "bundle", calibrator="matrix", reclassify=True)
    assert manifest.measured.images == load_bundle(bundle).manifest.measured.images // 2
    assert 0 < np.mean(logits_of(tmp_path / "bundle").argmax(1) != logits_of(bundle).argmax(1)) < 0.1


def test_tags_beside_the_frames_reach_estimate_and_run(bundle, clean_frames, tmp_path):
    source = shutil.copytree(clean_frames, tmp_path / "frames")
    (source / "tags.csv").write_text("frame;aisle\n" + "".join(f"frame{n}.png;shoes\n" for n in range(100)))
    estimated = frames_of(bundle, source, tmp_path)[1]
    api.run(bundle, source, frames=tmp_path / "run.jsonl")
    for frames in estimated, json_lines((tmp_path / "run.jsonl").read_text()):
        expected = [n < 100 and frame["prediction"] not in SHOES for n, frame in enumerate(frames)]
        assert ["allowed_class" in frame["broken"] for frame in frames] == expected


def test_min_accuracy_has_its_own_exit_code(bundle, clean_frames, dark_frames):
    assert sightcheck("estimate", bundle, clean_frames, "--min-accuracy", 0.85).returncode == 0
    failed = sightcheck("estimate", bundle, clean_frames, dark_frames, "--min-accuracy", 0.85, "--json")
    assert (failed.returncode, len(json_lines(failed.stdout))) == (3, 2)
    assert str(dark_frames) in failed.stderr and str(clean_frames) not in failed.stderr


def test_unselected_methods_are_not_even_imported(bundle, clean_frames):
    code = f"import sys, sightcheck.api as api; api.estimate(r'{bundle}', r'{clean_frames}'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {name.split(".")[-1] for name in modules if ".runtime.methods." in name} == {"options"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "icos"}, "export it with --estimator icos"),
        ({"estimator": "atc"}, "choose default, icos"),
        ({"vote": True}, "--companions"),
        ({"review": "unused"}, "--tolerance"),
    ],
)
def test_selecting_what_a_bundle_lacks_says_how_to_get_it(bundle, options, message):
    with pytest.raises(api.SightcheckError, match=message):
        api.Monitor(bundle, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": 2}, "such as 0.02"),
        ({"tolerance": 0.0001}, "takes 29,956 or more"),
        ({"estimator": "cro"}, "--companions"),
        ({"calibrator": "plat"}, "choose temperature"),
        ({"reclassify": True}, "--calibrator vector"),
        ({"companions": (data_files.MODEL, data_files.MODEL)}, "vote twice"),
    ],
)
def test_export_refuses_bad_choices_before_the_long_work(calibration, tmp_path, options, message):
    with pytest.raises(api.SightcheckError, match=message):
        export(calibration, tmp_path / "bundle", progress=lambda *_: pytest.fail("began to infer"), **options)


def test_a_segmenter_is_no_companion(calibration, segmenter_bundle, tmp_path):
    with pytest.raises(api.SightcheckError, match="is no classifier"):
        export(calibration, tmp_path / "bundle", companions=(segmenter_bundle.with_name("streets.onnx"),) * 2)
