import threading
from types import SimpleNamespace

import numpy as np
import pytest
import streets
from fashion import CLASSES, json_lines, stream_split, write_frames
from processes import PATIENCE_SECONDS, wait_until
from rivals import changed
from runs import running

from sightcheck import api, terminal
from sightcheck.demo import data_files, scenes
from sightcheck.fleet.arrivals import read_fields
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.delivery import outbox
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.delivery.route import shorten
from sightcheck.runtime.messages.report import Camera
from sightcheck.runtime.service import bundle_watcher, candidate
from sightcheck.runtime.tasks.rival import Rival

OF_THE_RUN = {"time", "uptime", "boot", "temperature", "candidate", "trouble"}


def run(*arguments, **options):
    reports = []
    api.run(*arguments, on_report=reports.append, **options)
    return reports


@pytest.fixture
def worse(bundle, tmp_path):
    return changed(bundle, tmp_path / "worse", crop=0.6)


@pytest.fixture
def samples(monkeypatch):
    """Those that reach an outbox, at the end of a day, when its whole budget is there."""
    monkeypatch.setattr("sightcheck.runtime.outputs.audit_sampler.time", lambda: 86400 * 20_001 - 1.0)
    found, add = [], outbox.Outbox.add
    monkeypatch.setattr(outbox.Outbox, "add", lambda own, each: found.append(each) or add(own, each))
    return lambda: [each for each in found if hasattr(each, "chance")]


def test_the_verdict_has_the_true_sign_either_way_round(bundle, worse, clean_frames, tmp_path):
    right = []
    for old, new, verdict in (bundle, worse, "worse"), (worse, bundle, "better"):
        last = run(old, clean_frames, candidate=new, candidate_share=1, frames=(log := tmp_path / f"{verdict}.log"))[-1]
        right.append([line["class_index"] for line in json_lines(log.read_text())])
        assert (last.candidate.verdict, last.candidate.frames) == (verdict, 300)
        assert f"candidate {last.candidate.model} {verdict} (" in terminal.describe_report(last)
    assert last.candidate.differing == pytest.approx(np.mean(np.not_equal(*right)))
    before, after = np.equal(right, stream_split(300)[1]).mean(1)
    assert before > after + 0.1


def test_results_trouble_and_reports_are_as_without_it(bundle, worse, clean_frames, dark_frames, tmp_path):
    alone, beside = (
        run(bundle, clean_frames, dark_frames, frames=tmp_path / name, report_every=5, candidate=other)
        for name, other in (("alone", None), ("beside", worse))
    )
    assert (tmp_path / "alone").read_text() == (tmp_path / "beside").read_text()
    assert [each.model_dump(exclude=OF_THE_RUN) for each in alone] == [
        each.model_dump(exclude=OF_THE_RUN) for each in beside
    ]
    assert [each.trouble and each.trouble.cause for each in alone] == [
        each.trouble and each.trouble.cause for each in beside
    ]
    assert alone[-1].candidate is None and 0 < beside[-1].candidate.frames < 600


def test_a_slow_candidate_holds_up_no_frame_and_rests_nine_times_as_long(bundle, worse, clean_frames, monkeypatch):
    """On the candidate's clock, its first comparison takes a second. It ends once 200 frames have been scored."""
    release, compare, clock, scored = threading.Event(), Rival.of, SimpleNamespace(now=0), []

    def compare_slowly(*given):
        assert release.wait(PATIENCE_SECONDS)
        clock.now = 1
        return compare(*given)

    def note(report):
        scored.append(report.since_last.frames)
        if sum(scored) >= 200:
            release.set()

    trials, take = [], candidate.CandidateTrial.take
    monkeypatch.setattr(
        candidate.CandidateTrial, "take", lambda trial, model: trials.append(trial) or take(trial, model)
    )
    monkeypatch.setattr(candidate, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(Rival, "of", compare_slowly)
    api.run(bundle, clean_frames, candidate=worse, report_every=1, on_report=note)
    assert (sum(scored), [trial._rested for trial in trials]) == (300, [pytest.approx(10)])


def test_a_candidate_that_fails_is_left_out_and_the_run_goes_on(bundle, worse, clean_frames, monkeypatch, caplog):
    monkeypatch.setattr(Rival, "of", lambda *_: 1 / 0)
    reports = run(bundle, clean_frames, candidate=worse, candidate_share=1)
    assert sum(each.since_last.frames for each in reports) == 300 and reports[-1].candidate is None
    assert caplog.text.count("The candidate has failed") == 1


def test_a_restart_goes_on_with_the_same_candidates_sums_alone(bundle, worse, tmp_path):
    def frames_after(name, other):
        write_frames(tmp_path / name, stream_split(20)[0])
        found = run(bundle, tmp_path / name, candidate=other, candidate_share=1, state=tmp_path / "state")[-1].candidate
        return found and found.frames

    others = [worse, worse, changed(bundle, tmp_path / "third", crop=0.9), None]
    assert [frames_after(str(index), other) for index, other in enumerate(others)] == [20, 40, 20, None]


def test_disputed_frames_get_most_of_the_audits(bundle, worse, clean_frames, tmp_path, samples):
    options = {"candidate_share": 1, "audit_budget": 30, "state": tmp_path / "state"}
    found = run(bundle, clean_frames, candidate=changed(bundle, tmp_path / "near", crop=0.85), **options)[-1].candidate
    disputed = [each for each in samples() if each.candidate_answer]
    assert len(samples()) == 30 and len(disputed) > 15 > 30 * found.differing
    assert all(each.predictions != each.candidate_answer.predictions for each in disputed)
    assert sum(not each.usual_share for each in disputed) > 8
    assert all(each.usual_share == 1 for each in samples() if not each.candidate_answer)
    assert sum(each.frames for each in samples()) == pytest.approx(300)
    assert sum(each.candidate_sums[4] for each in samples()) == pytest.approx(300 * found.differing)
    assert sum(1 / each.chance for each in disputed) == pytest.approx(300 * found.differing, rel=0.5)


def test_a_detector_is_compared_by_its_boxes(detector_bundle, tmp_path, samples):
    frames = write_frames(tmp_path / "frames", [scene.image for scene in scenes.stills(40, seed=5)])
    options = {"candidate_share": 1, "audit_budget": 10_000, "state": tmp_path / "state", "site": "north"}
    same = run(detector_bundle, frames, candidate=changed(detector_bundle, tmp_path / "same"), candidate_share=1)[-1]
    assert (same.candidate.estimate, same.candidate.differing, same.candidate.verdict) == (0, 0, "not known yet")

    swapped = changed(detector_bundle, tmp_path / "swapped", [*scenes.CLASSES[1::-1], *scenes.CLASSES[2:]])
    last = run(detector_bundle, frames, candidate=swapped, **options)[-1]
    assert last.candidate.differing > 0.1 and last.candidate.verdict == "not known yet"  # only labels can tell
    sample = next(each for each in samples() if each.candidate_answer)
    assert [[1, 0, *range(2, 99)][box[4]] for box in sample.boxes] == [box[4] for box in sample.candidate_answer.boxes]

    named = {"source": "rtsp://192.168.100.100:554/Streaming/Channels/101", "model": "people-yolo11n-1a2b3c4d"}
    named["camera"] = Camera(status="live", size=(1920, 1080), frame_rate=24.9876)
    named["candidate"] = last.candidate.model_copy(update={"model": "people-yolo11n-5e6f7a8b", "frames": 1_234_567})
    short = shorten(last.model_copy(update=named), ReportOptions.report_bytes).model_dump_json()
    assert len(short.encode()) <= ReportOptions.report_bytes
    assert api.DeviceReport.model_validate_json(short).candidate.frames == 1_234_567 and '"trouble":null' in short
    assert read_fields(short).candidate.answers == last.candidate.answers


def test_a_segmenter_is_compared_by_its_pixels_at_the_same_points(segmenter_bundle, tmp_path, samples):
    frames = write_frames(tmp_path / "frames", streets.scenes(500, 10)[0])
    swapped = changed(segmenter_bundle, tmp_path / "swapped", ["house", "sky", "road", "car"])
    options = {"candidate_share": 1, "audit_budget": 10_000, "state": tmp_path / "state"}
    found = run(segmenter_bundle, frames, candidate=swapped, **options)[-1].candidate
    assert found.differing == pytest.approx(np.mean(streets.scenes(500, 10)[1] < 2), abs=0.1)
    assert found.estimate == pytest.approx(0, abs=1e-6) and samples()
    for sample in samples():
        assert [[1, 0, 2, 3][index] for index in sample.predictions] == sample.candidate_answer.predictions


def test_a_bundle_without_labels_gives_no_label_free_verdict(worse, clean_frames, tmp_path):
    api.export(data_files.MODEL, unlabelled=clean_frames, out=(bare := tmp_path / "bare"), classes=data_files.CLASSES)
    for old, new in (bare, worse), (worse, bare):
        found = run(old, clean_frames, candidate=new, candidate_share=1)[-1].candidate
        assert (found.estimate, found.verdict) == (None, "not known yet") and found.differing > 0.1


def test_a_candidate_that_cannot_be_compared_is_refused(bundle, detector_bundle, clean_frames, tmp_path, caplog):
    renamed = changed(bundle, tmp_path / "renamed", ["other", *CLASSES[1:]])
    for other, problem in (detector_bundle, "same task"), (renamed, "lacks the class"), (tmp_path, "--candidate: "):
        with pytest.raises(SightcheckError, match=problem):
            run(bundle, clean_frames, candidate=other)
    with pytest.raises(SightcheckError, match="--candidate-share"):
        run(bundle, clean_frames, candidate_share=0)
    assert run(bundle, clean_frames, candidate=bundle)[-1].candidate is None  # as after it was put in place
    assert "nothing to compare" in caplog.text


@pytest.mark.slow
def test_a_live_comparison_ends_when_the_candidate_is_adopted(bundle, worse, clean_frames, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle_watcher, "POLL_SECONDS", 0.01)
    (link := tmp_path / "live").symlink_to(worse)
    with running(link, clean_frames, candidate=bundle, report_every=0.2) as (_, reports):
        wait_until(lambda: reports and reports[-1].candidate.frames > 2)
        (tmp_path / "next").symlink_to(bundle)
        (tmp_path / "next").replace(link)
        wait_until(lambda: reports[-1].model != "worse")
    assert all((report.candidate is None) == (report.model != "worse") for report in reports)
