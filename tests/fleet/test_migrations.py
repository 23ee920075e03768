"""The rows that release 0.2.0 stored, upgraded on either database."""

import shutil
import time
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from audits import rows
from fleets import dashboard, report
from http_client import ask
from released import CALENDAR, FOLDER, changes_from
from sqlalchemy import MetaData, create_engine

from sightcheck import api
from sightcheck.fleet import migrations, schema
from sightcheck.fleet.alerts.schema import alerts
from sightcheck.fleet.alerts.watch import check_fleet
from sightcheck.fleet.audits.review import review
from sightcheck.fleet.audits.schema import labellers, samples
from sightcheck.fleet.dashboard.history import read_history
from sightcheck.fleet.database import open_database
from sightcheck.fleet.store import store


@pytest.fixture
def engine(database_url, tmp_path):
    released = create_engine(f"sqlite:///{shutil.copy(FOLDER / 'fleet.sqlite', tmp_path)}")
    if database_url.startswith("postgresql"):
        config, server = Config(), create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        with released.connect() as source, server.begin() as target:
            config.attributes["connection"] = target
            command.upgrade(config, "5")
            (tables := MetaData()).reflect(source)
            for table in tables.sorted_tables:
                target.execute(table.delete())
                for row in source.execute(table.select()):
                    target.execute(table.insert(), row._asdict())
        server.dispose()
    released.dispose()
    with open_database(database_url) as engine:
        yield engine


def test_each_miou_is_what_the_release_gave(engine):
    with engine.begin() as connection:
        connection.execute(schema.devices.update().values(time=time.time(), last_contact=time.time()))
    with dashboard(engine) as port:
        paths = "/api/devices/street/reports", "/api/devices/belt/reports", "/api/alerts"
        assert changes_from("collector", {path: ask(port, path).json() for path in paths}) == []
        metrics = [line.split()[-1] for line in ask(port, "/metrics").text.split("\n") if "_miou_" in line[:25]]
        assert metrics == ["0.7817", "0.7438", "0.8252"]
        assert "78.2%" in ask(port, "/").text

    street = {"accuracy": (0.9016, 0.8793, 0.9238), "miou": (0.7817, 0.7438, 0.8252)}
    period = CALENDAR - 86_400, CALENDAR + 86_400, 10
    with engine.begin() as connection:
        assert read_history(connection, "street", *period).points[0].figures == street
        connection.execute(schema.reports.delete())
        hours = [read_history(connection, device, *period).points[0].figures for device in ("street", "belt")]
    assert hours == [street, {"accuracy": (0.9715, 0.9324, 0.9928)}]


def test_each_hour_gets_the_minutes_of_its_reports_and_its_floor(engine):
    reports = rows(engine, schema.reports)
    for hour in rows(engine, schema.hours):
        times = [each.time - hour.hour for each in reports if (each.device, each.model) == (hour.device, hour.model)]
        assert hour.minutes == sum({1 << int(time // 60) for time in times if 0 <= time < 3600}) > 0
        assert 0 < hour.floor < hour.baseline


def test_each_audit_gets_its_question(engine, database_url, tmp_path):
    assert {(row.device, row.question) for row in rows(engine, samples)} == {("belt", "image"), ("street", "points")}
    with engine.begin() as connection:
        connection.execute(labellers.update().values(trusted=True))
    review(engine)
    written = [api.audit_labels(tmp_path / name, db=database_url, id=name, all=True)[0] for name in ("belt", "street")]
    assert [len(list(tmp_path.glob(pattern))) for pattern in ("belt/*/*", "street/masks/*")] == written


def test_frames_that_training_had_taken_wait_for_audits_again(tmp_path):
    old = create_engine(url := f"sqlite:///{shutil.copy(FOLDER / 'fleet.sqlite', tmp_path)}")
    with old.begin() as connection:
        connection.exec_driver_sql("UPDATE labellers SET job = 'training', trusted = TRUE")
        connection.exec_driver_sql("UPDATE tasks SET prelabels = labels")
        taken = connection.exec_driver_sql("UPDATE samples SET job = 'training' WHERE answered > 0").rowcount
    old.dispose()
    with open_database(url) as engine:
        review(engine)
        assert {(row.wanted, row.gold, row.labels, row.evidence) for row in rows(engine, samples)} == {
            (0, False, None, None)
        }
        assert sum(bool(row.training_labels) for row in rows(engine, samples)) == taken > 0


def test_stored_troubles_keep_their_state_and_an_announced_alarm_its_floor(database_url, tmp_path):
    config, old = Config(), create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    config.set_main_option("script_location", str(Path(migrations.__file__).parent))
    states, now = ["alarm", "blind", "dead", "collapsed", "idle"], time.time()
    with open_database(f"sqlite:///{tmp_path}/new.sqlite") as new, new.connect() as source:
        store(new, [report(state, state, now) for state in states])
        with old.begin() as target:
            config.attributes["connection"] = target
            command.upgrade(config, "7")
            (tables := MetaData()).reflect(target)
            for name in "devices", "hours":
                table = tables.tables[name]
                target.execute(table.insert(), [row._asdict() for row in source.execute(table.select())])
            target.execute(tables.tables["announced"].insert(), {"device": "alarm", "state": "alarm"})
    old.dispose()
    with open_database(database_url) as engine:
        troubles = {row.device: row.trouble for row in rows(engine, schema.devices)}
        assert troubles == dict(zip(states, ["accuracy", "camera", "camera", "rate", None], strict=True))
        counts = {row.device: (row.accuracy_troubles, row.camera_troubles) for row in rows(engine, schema.hours)}
        assert (counts["alarm"], counts["blind"], counts["idle"]) == ((1, 0), (0, 1), (0, 0))
        store(engine, [report("alarm", "healthy", now + 1, accuracy={"alarm": False, "floor": 0.3})])
        check_fleet(engine, now + 1, hearing=True, wait=0)
        assert [row.kind for row in rows(engine, alerts) if row.devices == ["alarm"]] == ["floor lowered"]
