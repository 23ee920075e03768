"""What a collector announces of a real device's reports, as that is restarted in ways that end its trouble."""

import time

import pytest
from sqlalchemy import select

from sightcheck import api
from sightcheck.fleet.alerts.messages import describe
from sightcheck.fleet.alerts.schema import alerts
from sightcheck.fleet.alerts.watch import check_fleet
from sightcheck.fleet.arrivals import Arrival
from sightcheck.fleet.database import open_database
from sightcheck.fleet.store import store
from sightcheck.runtime.messages.protocol import topic

pytestmark = pytest.mark.slow


def test_a_lower_floor_is_no_recovery_and_better_frames_are(bundle, dark_frames, clean_frames, tmp_path):
    def collect(report):
        store(engine, [Arrival(topic("gate", "report"), report.model_dump_json().encode(), time.time())])
        check_fleet(engine, time.time(), hearing=True, wait=0)

    with open_database(f"sqlite:///{tmp_path}/fleet.sqlite") as engine:
        for frames, floor in (
            (dark_frames, 0.8),
            (dark_frames, 0.8),
            (dark_frames, 0.01),
            (dark_frames, 0.8),
            (clean_frames, 0.8),
        ):
            api.run(bundle, frames, id="gate", floor=floor, report_every=0.5, on_report=collect)
        with engine.connect() as connection:
            told = connection.execute(select(alerts).order_by("id")).mappings().all()
    assert [alert["kind"] for alert in told] == ["alarm", "floor lowered", "alarm", "recovered"]
    assert describe(told[1]).endswith("its floor was lowered (from 80.0% to 1.0%): gate")


def test_a_views_id_outlasts_a_restart_until_the_view_is_accepted(bundle, clean_frames, tmp_path):
    def view_id(**options):
        reports = []
        api.run(bundle, clean_frames, state=tmp_path, on_report=reports.append, **options)
        return reports[-1].view_id

    first = view_id()
    assert view_id() == view_id(floor=0.5) == first
    api.accept_view(state=tmp_path)
    assert view_id(floor=0.5) not in (first, None)
