import logging
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import streets
from replay import comparable
from trail import DAY, IMAGES, Camera, frames_in_outbox

from sightcheck import api
from sightcheck.demo import scenes
from sightcheck.runtime.delivery.route import Delivery
from sightcheck.runtime.service import checkpoint_file, turns
from sightcheck.runtime.service.checkpoint_file import CheckpointFile
from sightcheck.runtime.service.snapshot import take_snapshot
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.session.options import ModelOptions
from sightcheck.runtime.stats.window_limits import WindowLimits

DATA = Path(__file__).parents[2] / "data"
OF_THE_RUN = {"time", "uptime", "boot", "sequence", "source", "since_last", "view_id"}


@pytest.fixture
def camera(bundle, tmp_path, monkeypatch):
    return Camera(bundle, tmp_path, monkeypatch)


def execute(path, statement, *values):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement, values).fetchall()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("bundle", {}),
        ("full_bundle", {"estimator": "icos", "vote": True}),
        ("segmenter_bundle", {}),
        ("detector_bundle", {}),
    ],
)
def test_restarts_change_no_figure(kind, options, request, tmp_path, monkeypatch):
    images = streets.scenes(500, 90)[0] if "segmenter" in kind else IMAGES[:45].repeat(2, axis=0)
    images = np.stack([scene.image for scene in scenes.video(90)]) if "detector" in kind else images
    images[40:] //= 8
    results = []
    for wakes in 1, 4:
        camera = Camera(request.getfixturevalue(kind), tmp_path / str(wakes), monkeypatch)
        for part in np.array_split(images, wakes):
            camera.shoot(part)
            report = camera.wake(window=60, **options)
        results.append(
            (comparable(report.model_dump(exclude=OF_THE_RUN)), [line | {"time": 0} for line in camera.lines()])
        )
    assert results[0] == results[1]
    assert (report.frames, report.shift.status) == (60, "shifted")


def test_photos_age_across_reboots_and_leave_the_window(camera):
    camera.shoot(IMAGES[:40])
    assert camera.wake().shift.status == "stable"
    frames = []
    for _ in range(3):
        camera.sleep(2 * DAY, reboot=True)
        frames.append((report := camera.wake()).frames)
    assert (frames, report.accuracy.estimate) == ([40, 40, 0], None)


def test_sleep_counts_though_the_calendar_stands_still(camera):
    camera.shoot(IMAGES[:40])
    camera.wake(max_age=3600)
    camera.sleep(7200, calendar=0)
    assert camera.wake(max_age=3600).frames == 0


@pytest.mark.parametrize("calendar", [7 * DAY, -DAY, -1.7e9], ids=["right", "set back", "unset"])
def test_after_a_week_no_old_estimate_shows_whatever_the_age_allowed_but_the_alarm_stands(camera, calendar):
    camera.shoot(IMAGES[:60] // 8)
    assert camera.wake(max_age=30 * DAY).accuracy.alarm
    camera.sleep(7 * DAY, reboot=True, calendar=calendar)
    assert camera.wake(max_age=30 * DAY).accuracy.alarm
    assert {report.accuracy.estimate for report in camera.last_reports} == {None}
    camera.shoot(IMAGES[60:63])
    report = camera.wake(max_age=30 * DAY)
    assert (report.frames, report.effective_frames) == (3, 3)
    assert report.accuracy.estimate == pytest.approx(np.mean([x["probability"] for x in camera.lines()[-3:]]), abs=1e-3)


@pytest.mark.parametrize("change", ["bundle", "window", "floor", "bytes"])
def test_other_or_damaged_state_is_not_mixed_in_and_no_file_is_scored_again(camera, change, caplog):
    camera.shoot(IMAGES[:60] // 8)
    assert camera.wake().accuracy.alarm
    if change == "bundle":
        camera.bundle = DATA / "bundle-format-1"
    if change == "bytes":
        [(saved,)] = execute(camera.state_file, "SELECT arrays FROM checkpoint")
        damaged = saved[: len(saved) // 2] + bytes(8) + saved[len(saved) // 2 + 8 :]
        execute(camera.state_file, "UPDATE checkpoint SET arrays = ?", damaged)
    camera.shoot(IMAGES[60:65])
    report = camera.wake(**{"window": {"window": 100}, "floor": {"floor": 0.5}}.get(change, {}))
    assert (report.frames, report.since_last.frames, report.accuracy.alarm) == (5, 5, False)
    assert "is not resumed" in caplog.text


def test_a_window_that_holds_empty_frames_is_not_resumed_once_they_are_left_out(camera):
    camera.shoot(IMAGES[:40] * 0)
    assert camera.wake().accuracy.alarm
    report = camera.wake(region=(0, 0, 1, 1))
    assert (report.frames, report.accuracy.alarm) == (0, False)


def test_a_damaged_file_is_kept_and_a_newer_one_refused(camera):
    camera.shoot(IMAGES[:5])
    camera.wake()
    camera.state_file.write_bytes(b"noise" * 1000)
    assert camera.wake().frames == 5
    assert [path.read_bytes() for path in camera.state.glob("*damaged*")] == [b"noise" * 1000]
    execute(camera.state_file, "PRAGMA user_version=2")
    with pytest.raises(api.SightcheckError, match="newer format 2"):
        camera.wake()


def test_a_second_run_is_kept_out(camera):
    camera.wake()
    with closing(CheckpointFile(camera.state_file)), pytest.raises(api.SightcheckError, match="its own --id"):
        camera.wake()


def test_a_report_that_missed_the_outbox_gets_there_at_the_next_start(camera, monkeypatch):
    def die(_, report):
        if report and report.since_last.frames:
            raise KeyboardInterrupt

    camera.shoot(IMAGES[:5])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Delivery, "turn", die)
        camera.wake()
    assert frames_in_outbox(camera.state) == 0
    camera.wake()
    assert (frames_in_outbox(camera.state), len(camera.lines())) == (5, 5)


def test_a_disk_that_refuses_stops_nothing_and_is_caught_up_with(camera, monkeypatch, caplog):
    write, calls = CheckpointFile.write, []

    def refuse_the_first(*arguments):
        calls.append(arguments)
        if len(calls) == 1:
            raise sqlite3.OperationalError("database or disk is full")
        write(*arguments)

    monkeypatch.setattr(CheckpointFile, "write", refuse_the_first)
    camera.shoot(IMAGES[:5])
    monkeypatch.setattr("sightcheck.runtime.service.checkpoints.FILES_SECONDS", 0)
    assert camera.wake().frames == 5
    assert "disk is full" in caplog.text
    assert camera.wake().since_last.frames == 0


def test_a_disk_too_full_for_a_new_file_stops_only_a_followed_folder(camera, bundle, clean_frames, monkeypatch, caplog):
    monkeypatch.setattr(checkpoint_file, "SCHEMA", f"PRAGMA max_page_count=1; {checkpoint_file.SCHEMA}")
    reports = []
    api.run(bundle, clean_frames, state=camera.state, on_report=reports.append)
    assert reports[-1].frames and "disk is full" in caplog.text
    camera.shoot(IMAGES[:5])
    with pytest.raises(api.SightcheckError, match="disk is full"):
        camera.wake()


def test_a_live_camera_wakes_without_warming(bundle, clean_frames, tmp_path, monkeypatch):
    def peek_and_watch(source, session, start):
        assert session.stream.report_fields(0)["accuracy"].estimate is None  # no frame has vouched for the window yet
        return turns.watch(source, session, start)

    monkeypatch.setattr("sightcheck.runtime.service.frame_loop.watch", peek_and_watch)

    def watch_until(is_done):
        reports, stop = [], threading.Event()

        def take(report):
            reports.append(report)
            if is_done(report):
                stop.set()

        api.run(bundle, clean_frames, loop=True, state=tmp_path, report_every=0.2, on_report=take, stop=stop)
        return reports

    before, after = watch_until(lambda report: report.shift.status != "warming"), watch_until(bool)
    assert before[0].shift.status == "warming" != after[0].shift.status
    assert after[0].frames == before[-1].frames + after[0].since_last.frames
    assert after[0].since_last.dropped >= 0


def test_state_of_format_1_is_resumed(tmp_path, monkeypatch, caplog):
    """The file holds 40 dark photos, scored with the released bundle. Never write it again."""
    camera = Camera(DATA / "bundle-format-1", tmp_path, monkeypatch, calendar=1.8e9 + DAY)
    camera.state.mkdir()
    shutil.copy(DATA / "format-1.state", camera.state_file)
    with caplog.at_level(logging.WARNING):
        report = camera.wake(window=50)
    assert (report.frames, report.shift.cause, report.accuracy.alarm, caplog.text) == (40, "dark", True, "")


def test_the_stored_names_stay_as_they_are(full_bundle):
    """A name that goes or changes needs a step in `snapshot_upgrade.py`."""
    stream = LoadedModel.open(full_bundle, ModelOptions(estimator="icos")).new_stream(WindowLimits())
    groups = {
        "oracle.scenes": "centres positions recency last_key begun",
        "oracle.task.context": "filled logits candidates shares residuals directions notes residual_sum drift",
        "oracle.task.reversals.suspicion": "leans evidence tested_tracks tallies",
        "oracle.alarm": "scene_means state",
        "oracle.window": "times start stop rows products",
        "oracle.window.counts": "scenes tracks classes amounts further further_sums by_class scene_pairs track_pairs",
        "input": "idle.times idle.counts freeze.runs freeze.uncounted frames first_time last_time",
        "counters": "totals reported inherited",
        "assessor": "status",
        "trouble": "looked view_id camera_spell view_spell accuracy_spell rate_spell doubt.scene doubt.run",
        "candidate": "model sums",
        "trouble.rest": "scene candidate votes returns",
        "trouble.supply": "last_frame readable surplus is_unreadable unreadable_since has_triggered stretch is_busy "
        "busy_stretches busy_since",
        "trouble.view": "shown_level is_settled accepts_plain is_new_model locator.pose",
        "trouble.view.usual": "pixels aspect seconds looks daylit tone levels recent_edges busy",
        "trouble.view.opinion": "answer probability strangeness",
        "trouble.view.sights": "pixels time steady was_plain",
        "trouble.view.travel": "journey age stood came_by_journey has_left",
        **dict.fromkeys(["trouble.view.fault", "trouble.doubt.fault"], "seconds onset cause rival_seconds"),
        "methods": "scores.icos.totals reviewed.totals recent.errors recent.accepted recent.total trend",
    }
    names = {f"{group}.{name}" for group, names in groups.items() for name in names.split()}
    assert set(take_snapshot(stream)) == names | {"oracle.task.context.scene_belief", "oracle.task.context.scene"}
