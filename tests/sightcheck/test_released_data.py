"""What users stored with a release opens whole."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import belt
import numpy as np
import pytest
import streets
from collectors import collector
from fashion import SHOES, stream_split, write_frames
from http_client import ask
from processes import free_port
from released import CALENDAR, FOLDER, WAKE, belt_photos, changes_from
from trail import Camera

from sightcheck import api
from sightcheck.fleet.database import open_database

FORMAT_1 = Path(__file__).parents[1] / "data" / "bundle-format-1"


def test_a_format_1_bundle_gives_the_figures_of_its_release(clean_frames):
    (report,) = api.estimate(FORMAT_1, clean_frames)
    accuracy = report.accuracy
    assert (accuracy.estimate, accuracy.low, accuracy.high) == pytest.approx((0.9214, 0.8969, 0.9458), abs=1e-3)
    assert (report.model, report.shift.status) == ("model-e7156793", "stable")
    assert report.broken == {"training_data": 7, "algorithm": 13}


def test_a_format_1_bundle_keeps_its_rules():
    monitor = api.Monitor(FORMAT_1)
    results = [monitor.observe(image, {"aisle": "shoes"}) for image in stream_split(20)[0]]
    assert {result.prediction in SHOES for result in results} == {True, False}
    assert all(("allowed_class" in result.broken) == (result.prediction not in SHOES) for result in results)


def test_format_2_bundles_give_the_figures_of_their_release(tmp_path):
    for name, images in ("classifier", belt_photos()[0][:80]), ("segmenter", streets.scenes(500, 30)[0]):
        (report,) = api.estimate(FOLDER / name, write_frames(tmp_path / name, images))
        assert changes_from(name, report.model_dump(mode="json")) == []


def test_an_approved_condition_still_holds(tmp_path):
    rng = np.random.default_rng(5)
    night = write_frames(tmp_path / "night", belt.photograph(belt.parts(300, rng, share=0.2)[0], rng, **belt.NIGHT))
    (report,) = api.estimate(FOLDER / "classifier", night, state=FOLDER / "state")
    assert changes_from("night", report.model_dump(mode="json")) == []


def test_a_state_file_resumes_with_its_window_methods_scored_files_and_freeze(tmp_path, monkeypatch, caplog):
    # On a slow machine, the freeze would be noticed in time for a report of its own.
    monkeypatch.setattr("sightcheck.runtime.session.reporter.ASSESS_SECONDS", 3600)
    camera = Camera(FOLDER / "classifier", tmp_path, monkeypatch, calendar=CALENDAR + 3600)
    shutil.copytree(FOLDER / "state", camera.state)
    for photos in belt_photos():
        camera.shoot(photos)
    report = camera.wake(background=belt.write_background(tmp_path / "empty"), **WAKE)
    assert changes_from("resumed", report.model_dump(mode="json")) == []
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_an_outbox_reaches_a_collector_with_its_audit_frames(tmp_path, monkeypatch, patient_delivery):
    camera = Camera(FOLDER / "classifier", tmp_path, monkeypatch, calendar=CALENDAR + 3600)
    shutil.copytree(FOLDER / "state", camera.state)
    drawn, broker = rows_of(next(camera.state.glob("*.samples")))["reports"], free_port()
    with collector(db=f"sqlite:///{tmp_path}/fleet.sqlite", broker_port=broker) as home:
        options = {"background": belt.write_background(tmp_path / "empty"), "audit_budget": 12} | WAKE
        camera.wake(mqtt=f"mqtt://127.0.0.1:{broker}", **options)
        stored = ask(urlsplit(home).port, "/api/devices/trail/reports").json()["items"]
    assert changes_from("outbox", [report for report in stored if report["site"] == "north"]) == []
    assert len(rows_of(tmp_path / "fleet.sqlite")["samples"]) == len(drawn) > 0


def test_a_collectors_database_keeps_its_rows_and_its_answers(tmp_path):
    database = Path(shutil.copy(FOLDER / "fleet.sqlite", tmp_path))
    before = rows_of(database)
    with open_database(f"sqlite:///{database}"):
        after = rows_of(database)
    assert {table: len(after[table]) for table in before} == {table: len(rows) for table, rows in before.items()}
    with collector(db=f"sqlite:///{database}", broker_port=free_port(), keep_days=36500) as home:
        paths = "/api/devices/street/reports", "/api/devices/belt/reports", "/api/alerts"
        assert changes_from("collector", {path: ask(urlsplit(home).port, path).json() for path in paths}) == []


def rows_of(path):
    with closing(sqlite3.connect(path)) as database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {table: database.execute(f"SELECT * FROM {table}").fetchall() for table in tables}
