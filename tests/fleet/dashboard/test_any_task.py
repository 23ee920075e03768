"""The fleet shows a task that it knows nothing about, here a detector."""

import re
import time

import pytest
from arrivals import arrival
from fleets import dashboard, report, trouble
from http_client import ask
from sqlalchemy import select

from sightcheck.fleet import schema
from sightcheck.fleet.arrivals import MAX_FIGURES
from sightcheck.fleet.dashboard.history import read_history
from sightcheck.fleet.store import store

HOUR = time.time() // 3600 * 3600 - 7200
UNKNOWN = {"estimate": None, "low": None, "high": None}


def around(numerator, denominator):
    estimate = numerator / denominator if denominator else None
    return {"estimate": estimate, "low": estimate - 0.1, "high": estimate + 0.05} if denominator else UNKNOWN


def detector(when, right, false, missed, device="gate", **changes):
    """The report of ten frames with so many boxes."""
    sums = {"accuracy": (2 * right, 2 * right + false + missed), "precision": (right, right + false)}
    sums["recall"] = right, right + missed
    block = {"precision": around(*sums["precision"]), "recall": around(*sums["recall"]), "boxes": right + false}
    fields = {"task": "detection", "detection": block, "accuracy": around(*sums["accuracy"]) | {"alarm": False}}
    return report(
        device, "healthy", when, since_last={"frames": 10, "expected_right": 9, "sums": sums}, **fields | changes
    )


def hourly(engine):
    with engine.begin() as connection:
        connection.execute(schema.reports.delete())
        return read_history(connection, "gate", HOUR - 86_400, HOUR + 7200, lifetime=7200).points


def test_hours_add_up_boxes_and_not_frames(engine):
    store(engine, [detector(HOUR + 60, 300, 100, 200), detector(HOUR + 120, 0, 0, 0)])
    store(engine, [detector(HOUR + 180, 20, 80, 100), detector(HOUR + 3660, 0, 0, 0)])
    busy, empty = hourly(engine)
    expected = {"accuracy": 640 / 1120, "precision": 320 / 500, "recall": 320 / 620}
    assert busy.figures == {name: pytest.approx((x, x - 0.1, x + 0.05), abs=1e-4) for name, x in expected.items()}
    assert (empty.states, empty.figures) == ({}, dict.fromkeys(expected))


def test_a_report_that_is_dated_again_takes_its_figures_along(engine):
    store(engine, [detector(60, 30.1, 10.2, 20.3, received=HOUR + 3660, uptime=60)])
    store(engine, [detector(HOUR + 3600, 5, 5, 5, received=HOUR + 3700, uptime=3600)])
    assert [point.figures["precision"][0] for point in hourly(engine)] == [round(30.1 / 40.3, 4), 0.5]


def test_the_api_and_the_metrics_give_the_figures_that_are_known(engine):
    store(engine, [detector(time.time(), 30, 10, 20), detector(time.time(), 0, 0, 0, "yard")])
    with dashboard(engine) as port:
        gate, yard = ask(port, "/api/devices").json()["items"]
        metrics = ask(port, "/metrics").text
    assert (gate["task"], gate["detection"]["recall"]["estimate"]) == ("detection", 0.6)
    assert (yard["state"], yard["detection"]["recall"]) == ("healthy", UNKNOWN)
    found = re.findall(r'^sightcheck_device_(\w+)_estimate_ratio{device="(\w+)".* (.*)', metrics, re.MULTILINE)
    assert found == [("accuracy", "gate", str(2 / 3)), ("precision", "gate", "0.75"), ("recall", "gate", "0.6")]


def test_the_pages_show_each_tasks_figures_side_by_side(engine, page):
    now, miou = time.time(), {"estimate": 0.5, "low": 0.4, "high": 0.6}
    store(engine, [detector(now - 120, 10, 10, 30), detector(now - 60, 0, 0, 0), detector(now, 30, 10, 20)])
    store(engine, [detector(now, 0, 0, 0, "yard"), detector(now, 10, 30, 40, "dock")])
    store(engine, [report("street", "healthy", now, model="streets", miou=miou), detector(now - 999, 9, 1, 1, "gone")])

    def cells(table, name):
        texts = page.locator(f"#{table} tr", has_text=name).locator("td").all_inner_texts()
        row = dict(zip(page.locator(f"#{table} th").all_text_contents(), texts, strict=True))
        return [row[heading].split()[:1] for heading in row if heading.strip() in ("mIoU", "Precision", "Recall")]

    with dashboard(engine) as port:
        page.goto(f"http://127.0.0.1:{port}/")
        assert cells("models", "signs") == [[], ["50.0%"], ["40.0%"]]
        assert cells("models", "streets") == [["50.0%"], [], []]
        assert cells("devices", "gate") == [[], ["75.0%"], ["60.0%"]]
        assert cells("devices", "yard") == cells("devices", "gone") == [[], [], []]
        assert page.inner_text("#accuracy").startswith("Accuracy or F1,")
        page.click("text=gate")
        page.wait_for_url("**/device?id=gate")  # and for its scripts
        assert page.inner_text("#accuracy").startswith("F1,")
        assert "detection" in page.inner_text(".tiles") and "60.0%" in page.inner_text("#figure-recall")
        assert page.evaluate("[1, 4, 7].map(i => plot.series[i].label)") == ["F1", "Precision", "Recall"]
        assert page.evaluate("[plot.data[4], plot.data[7]]") == [[0.5, None, 0.75], [0.25, None, 0.6]]
        page.goto(f"http://127.0.0.1:{port}/device?id=yard")
        assert "unknown" in page.inner_text("#figure-precision")


def test_a_lost_view_has_no_figure_on_any_page(engine):
    store(engine, [detector(time.time(), 30, 10, 20, trouble=trouble("view", "covered"))])
    with dashboard(engine) as port:
        for address in "/", "/versions", "/device?id=gate":
            assert not re.search(r"66\.7%|75\.0%|60\.0%", ask(port, address).text), address


def test_figures_past_the_limits_stay_in_the_report_and_go_nowhere_else(engine):
    good = around(1, 2)
    odd = dict.fromkeys(["accuracy", "Upper", "a b", "a\n", "a\0", "é", "9", "x" * 33, '"}'], good)
    block = odd | {"over": good | {"high": 7}, "text": good | {"low": "?"}} | {f"f{n}": good for n in range(20)}
    store(engine, [arrival(time.time(), task="other", other=block)])
    with engine.connect() as connection, dashboard(engine) as port:
        names = [f"f{number}" for number in range(MAX_FIGURES)]
        assert sorted(connection.scalars(select(schema.hour_figures.c.figure))) == names
        metrics = ask(port, "/metrics").text
        assert re.findall(r"^sightcheck_device_(.*)_estimate_ratio", metrics, re.MULTILINE) == ["accuracy", *names]
        assert ask(port, "/api/devices").json()["items"][0]["other"] == block


@pytest.mark.parametrize("sums", [(2, 1), (-1, 1), (1e300, 1e300), (1,), None])
def test_sums_that_are_no_ratio_are_set_aside(engine, sums):
    store(engine, [arrival(HOUR, since_last={"sums": {"recall": sums}})])
    with engine.connect() as connection:
        assert connection.scalar(select(schema.set_aside.c.reason)).startswith("since_last")
