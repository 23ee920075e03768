import time

import pytest
from fleets import report, trouble

from sightcheck.fleet.dashboard.history import MAX_REPORTS, read_history
from sightcheck.fleet.dashboard.overview import Filter, summarise, worst_first
from sightcheck.fleet.health import STATES
from sightcheck.fleet.schema import TROUBLE_COUNTS, hours, reports
from sightcheck.fleet.store import store
from sightcheck.runtime.messages.protocol import Wait

NOW = time.time() // 3600 * 3600


def test_each_state_is_found_and_the_worst_comes_first(engine):
    arrivals = [report(state, state, NOW) for state in ["healthy", "warming", "shifted", "blind", "view", "alarm"]]
    arrivals += [
        report("collapsed", "collapsed", NOW),
        report("healthy: idle", "idle", NOW),
        report("silent", "healthy", NOW - 1000),
        report("stale: allowed to be away", "healthy", NOW - 1000, max_silence=86_400),
        report("stale: sending its backlog", "healthy", NOW - 1000, received=NOW),
        report("alarm: lower", "alarm", NOW, accuracy={"estimate": 0.2}),
    ]
    store(engine, arrivals)
    with engine.connect() as connection:
        rows = connection.execute(worst_first(Filter(), NOW)).all()
    assert all(row.device.startswith(row.state) for row in rows)
    assert (rows[0].device, tuple(dict.fromkeys(row.state for row in rows))) == ("alarm: lower", STATES)


def test_a_report_with_a_trouble_field_is_judged_by_that_alone(engine):
    cases = {
        ("alarm", "doubtful"): ("healthy", trouble("accuracy", "doubtful")),
        ("alarm", "blurred"): ("alarm", trouble("accuracy", "low")),
        ("alarm", "heat"): ("healthy", trouble("a later release's", "heat")),
        ("blind", "untriggered"): ("idle", trouble("camera", "untriggered")),
        ("view", "covered"): ("alarm", trouble("view", "covered")),
        ("collapsed", None): ("healthy", trouble("rate", "collapsed")),
        ("warming", None): ("blind", None),
        ("healthy", None): ("idle", None),
    }
    store(engine, [report(str(key), looks, NOW, trouble=found) for key, (looks, found) in cases.items()])
    with engine.connect() as connection:
        rows = connection.execute(worst_first(Filter(), NOW)).all()
    assert {row.device: (row.state, row.cause) for row in rows} == {str(key): key for key in cases}


def test_an_hour_counts_each_kind_of_trouble(engine):
    kinds = ["view", "view", "view", "camera", "rate", "accuracy", "accuracy", None]
    arrivals = [
        report("gate", "healthy", NOW - 3000 + second, trouble=kind and trouble(kind, "cause"))
        for second, kind in enumerate(kinds)
    ]
    store(engine, arrivals[:4])
    store(engine, arrivals)
    statuses = [status(point) for point in history(engine, NOW - 3000).points]
    assert statuses == ["view", "view", "view", "blind", "collapsed", "alarm", "alarm", "stable", "gap"]
    with engine.begin() as connection:
        hour = connection.execute(hours.select()).mappings().one()
        connection.execute(reports.delete())
    assert {kind: hour[name] for kind, name in TROUBLE_COUNTS.items()} == {
        kind: kinds.count(kind) for kind in kinds[:-1]
    }
    shares = {"view": 3 / 8, "blind": 1 / 8, "collapsed": 1 / 8, "alarm": 2 / 8}
    assert history(engine, NOW - 20_000).points[0].states == shares


def test_a_clock_that_is_a_little_slow_hides_no_alarm_and_prolongs_no_report(engine):
    store(engine, [report("gate", "alarm", NOW - 50, received=NOW, wait=Wait(0, True), report_every=5)])
    with engine.connect() as connection:
        states = [connection.execute(worst_first(Filter(), NOW + later)).one().state for later in (5, 30)]
    assert states == ["alarm", "stale"]


def test_an_interval_does_not_narrow_with_more_devices_and_ignores_silent_ones(engine):
    store(engine, [report(f"old-{number}", "healthy", NOW, model="old") for number in range(299)])
    store(engine, [report("new-1", "alarm", NOW, model="new"), report("new-2", "healthy", NOW - 1000, model="new")])
    with engine.connect() as connection:
        whole, models = summarise(connection, Filter(), NOW)
    figures = [(name, [model[key] for key in ["low", "estimate", "high"]]) for name, model in models.items()]
    assert figures == [("new", pytest.approx([0.64, 0.71, 0.78])), ("old", pytest.approx([0.9, 0.93, 0.96]))]
    assert (whole["low"], models["old"].further) == (pytest.approx((299 * 0.9 + 0.64) / 300), {})


def status(point):
    return next(iter(point.states), "stable")


def history(engine, start, end=NOW):
    with engine.connect() as connection:
        return read_history(connection, "gate", start, end, lifetime=180)


def test_a_short_history_has_each_report_and_its_gaps(engine):
    minutes = {-50: "healthy", -49: "alarm", -30: "blind", -29: "shifted"}
    miou = {"estimate": 0.5, "low": 0.4, "high": 0.6}
    store(engine, [report("gate", state, NOW + 60 * minute, miou=miou) for minute, state in minutes.items()])
    start, hourly, points = history(engine, NOW - 86_400)
    assert (start, hourly, points[0].figures["miou"]) == (NOW - 3000, False, (0.5, 0.4, 0.6))
    expected = [(-50, "stable"), (-49, "alarm"), (-48, "gap"), (-30, "blind"), (-29, "shifted"), (-28, "gap")]
    assert [((point.time - NOW) / 60, status(point)) for point in points] == expected
    assert [status(point) for point in history(engine, NOW - 2400).points[:2]] == ["gap", "blind"]


def test_a_long_or_deleted_history_is_hourly(engine):
    store(engine, [report("gate", "healthy", NOW - 4 * 3600 + second) for second in range(MAX_REPORTS)])
    store(engine, [report("gate", "alarm", NOW - 60, since_last={"frames": 10, "expected_right": 5})])
    before = history(engine, NOW - 86_400)
    assert [status(point) for point in before.points] == ["stable", "stable", "gap", "alarm"]
    assert before.points[-1].figures == {"accuracy": (0.5, 0.43, 0.57)}
    with engine.begin() as connection:
        connection.execute(reports.delete())
    assert history(engine, NOW - 7200).points[-1] == before.points[-1]


def test_an_idle_stretch_is_no_blindness_in_reports_or_in_hours(engine):
    store(engine, [report("gate", "idle", NOW - 7000), report("gate", "blind", NOW - 3000)])
    assert [status(point) for point in history(engine, NOW - 7000).points] == ["stable", "gap", "blind", "gap"]
    with engine.begin() as connection:
        connection.exec_driver_sql("DELETE FROM reports")
    assert [status(point) for point in history(engine, NOW - 20_000).points] == ["stable", "gap", "blind", "gap"]


def test_an_hours_miou_weighs_each_window_by_its_new_frames(engine):
    for minute, frames, miou in (1, 10, 0.2), (2, 30, 0.6), (3, 50, None), (61, 10, None):
        changes = {"since_last": {"frames": frames, "expected_right": 1}, "miou": None}
        if miou:
            changes["miou"] = {"estimate": miou, "low": miou - 0.1, "high": miou + 0.2}
        store(engine, [report("gate", "healthy", NOW - 7200 + 60 * minute, **changes)])
    with engine.begin() as connection:
        connection.execute(reports.delete())
    points = history(engine, NOW - 86_400).points
    assert [point.figures.get("miou") for point in points if point.figures] == [(0.5, 0.4, 0.7), (0.5, 0.4, 0.7), None]
