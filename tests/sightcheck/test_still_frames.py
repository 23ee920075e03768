"""Still frames, as users and the oracle see them."""

import cv2
import numpy as np
import pytest
from fashion import json_lines
from http_client import ask
from processes import wait_until
from runs import running
from still_cameras import RATE, Light, photograph
from videos import film

from sightcheck import api
from sightcheck.demo import scenes
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.scheduler import Scheduler
from sightcheck.runtime.frames import freeze_watch
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.stillness import Stillness
from sightcheck.runtime.session.camera_session import CameraModel
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.session.options import ModelOptions
from sightcheck.runtime.stats.window_limits import WindowLimits


def photographs(count, each):
    cv2.setRNGSeed(0)
    views = (scene.image.astype(np.float32) for scene in scenes.stills(count, seed=1))
    return [photograph(view, Light(1, 2)) for view in views for _ in range(each)]


@pytest.fixture
def clip(tmp_path, monkeypatch):
    """Its noise repeats as it loops, which would be a freeze before a slow machine has done."""
    for wait in "SECONDS", "UNSEEN_KEY_SECONDS":
        monkeypatch.setattr(freeze_watch, wait, 3600)
    return film(tmp_path / "clip.avi", photographs(1, 40), 100)


def total(reports, name):
    return sum(getattr(report.since_last, name) for report in reports)


@pytest.mark.parametrize("name", ["bundle", "detector_bundle"])
def test_still_frames_fill_the_window_and_add_no_evidence(name, request):
    model = LoadedModel.open(request.getfixturevalue(name), ModelOptions(), Cores())
    frames, reports = [Frame(image, n / RATE, "") for n, image in enumerate(photographs(5, 50))], []
    for stillness in Stillness(), None:
        camera = CameraModel.new(model, WindowLimits(), "").on(model.backend, Scheduler(model.backend, 1), stillness)
        for frame in frames:
            camera.stream.observe(camera.batch.infer([frame]))
        reports.append(camera.stream.report())
    ours, every = reports
    assert (ours.frames, ours.since_last.frames, every.since_last.still) == (250, 250, 0)
    assert ours.since_last.still > 180
    assert ours.effective_frames <= every.effective_frames
    assert ours.accuracy.estimate == pytest.approx(every.accuracy.estimate, abs=0.03)
    assert ours.accuracy.high - ours.accuracy.low > 0.95 * (every.accuracy.high - every.accuracy.low)


@pytest.mark.slow
def test_a_cameras_still_frames_have_results_and_are_counted_apart(detector_bundle, clip, tmp_path):
    with running(detector_bundle, clip, frames=(lines := tmp_path / "frames.jsonl"), report_every=0.1) as (port, heard):
        wait_until(lambda: total(heard, "still") >= 20)
        metrics = dict(line.rsplit(" ", 1) for line in ask(port, "/metrics").text.splitlines())
    assert 20 <= float(metrics["sightcheck_still_frames_total"]) < float(metrics["sightcheck_frames_total"])
    results = json_lines(lines.read_text())
    assert len({result["time"] for result in results}) == total(heard, "frames") > total(heard, "still")
    assert all(result["boxes"] for result in results)


@pytest.mark.slow
def test_every_frame_is_inferred_on_request_and_in_a_recording(detector_bundle, clip):
    with running(detector_bundle, clip, every_frame=True, report_every=0.1) as (_, reports):
        wait_until(lambda: total(reports, "frames") >= 40)
    api.run(detector_bundle, clip, on_report=reports.append)
    assert total([*reports, *api.estimate(detector_bundle, clip)], "still") == 0
