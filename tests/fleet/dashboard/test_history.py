import time
from urllib.parse import urljoin

import pytest
from fleets import dashboard, report, trouble
from playwright.sync_api import expect

from sightcheck.fleet.dashboard.history import GAP, read_history
from sightcheck.fleet.database import open_database
from sightcheck.fleet.schema import reports
from sightcheck.fleet.store import store

START = time.time() // 3600 * 3600 - 6 * 3600
LOWER = {"model": "night-2", "accuracy": {"estimate": 0.8, "low": 0.75, "high": 0.85, "alarm": False}}
LOWER["accuracy"] |= {"baseline": 0.81, "floor": 0.7}
PAINTED = """(row) => {
  const { left, top, width, height } = plot.bbox;
  const { data } = plot.ctx.getImageData(left, top + height + LANE_HEIGHT * (row + 1) - 2, width, 1);
  return data.filter((value, i) => i % 4 === 3 && value === 255).length;
}"""


def eventful_hours(engine):
    """A stall from 0:30 to 1:30, one report of each other trouble, no reports from 3:10 to 3:59, then another model."""
    odd = {125: "collapsed", 126: "view", 127: "alarm"} | dict.fromkeys(range(30, 90), "dead")
    arrivals = [report("gate", odd.get(minute, "healthy"), START + 60 * minute) for minute in range(190)]
    arrivals += [
        report("gate", "healthy", START + 60 * minute, **LOWER if minute >= 260 else {}) for minute in range(240, 300)
    ]
    store(engine, arrivals[::2])
    store(engine, arrivals[1::2])


def points_of(engine):
    with engine.connect() as connection:
        return read_history(connection, "gate", START - 3600, START + 5 * 3600, lifetime=190).points


def forget_reports(engine):
    with engine.begin() as connection:
        connection.execute(reports.delete())


def test_hours_keep_every_state_gap_model_and_floor_of_their_reports(engine):
    def findings(points):
        periods = {(point.model, point.baseline, point.floor): point.time for point in reversed(points) if point.model}
        gaps = [(point.time, points[index + 1].time) for index, point in enumerate(points) if point.states == GAP]
        return {(point.time // 3600, state) for point in points for state in point.states}, periods, gaps

    eventful_hours(engine)
    one_by_one = findings(points_of(engine))
    forget_reports(engine)
    assert findings(hourly := points_of(engine)) == one_by_one
    assert one_by_one[1] == {("signs-7be1", 0.94, 0.85): START, ("night-2", 0.81, 0.7): START + 260 * 60}
    assert one_by_one[2] == [(START + 189 * 60 + 190 / 3, START + 240 * 60)]
    assert [point.states for point in hourly[:2]] == [{"blind": 0.5}] * 2


def test_a_lost_view_has_no_figure_in_its_reports_or_its_hours(engine):
    store(engine, [report("gate", "view", START), report("gate", "healthy", START + 3600)])
    for _ in "reports", "hours":
        assert [bool(point.figures["accuracy"]) for point in points_of(engine) if point.model] == [False, True]
        forget_reports(engine)


def test_a_later_releases_trouble_is_an_alarm_in_the_hours_too(engine):
    store(engine, [report("gate", "healthy", START, trouble=trouble("heat", "sun"))])
    forget_reports(engine)
    assert points_of(engine)[0].states == {"alarm": 1}


@pytest.fixture
def chart(tmp_path, page):
    with open_database(f"sqlite:///{tmp_path}/fleet.sqlite") as engine, dashboard(engine) as port:
        eventful_hours(engine)
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(f"http://127.0.0.1:{port}/device?id=gate")
        yield engine


def test_one_bad_report_shows_among_a_years_hours_on_a_phone(chart, page):
    store(chart, [report("gate", "healthy", START - 3600 * hour) for hour in (8000, 8001)])
    forget_reports(chart)
    page.click("text=Year")
    page.wait_for_url("**span=**")
    expect(page.locator("#past h2")).to_contain_text("Hourly")
    assert all(page.evaluate(PAINTED, lane) >= 2 for lane in range(6))
    assert page.evaluate("plot.bbox.width") > 200
    assert page.eval_on_selector("#past", "card => card.scrollWidth <= card.clientWidth")


def test_the_chart_is_read_by_keys_and_keeps_its_place_through_a_renewal(chart, page):
    def renew(minute):
        store(chart, [report("gate", "healthy", START + 60 * minute, **LOWER)])
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        page.wait_for_function(f"() => plot.data[0].includes({START + 60 * minute})")

    reading = page.locator("#reading")
    page.focus("#chart")
    page.keyboard.press("Home")
    expect(reading).to_contain_text("Accuracy 93.0% (90.0% to 96.0%) · baseline 94.0% · floor 85.0%")
    page.keyboard.press("Shift+ArrowRight")
    expect(reading).to_contain_text("No frames · stalled")
    before = reading.inner_text()
    renew(300)
    assert reading.inner_text() == before

    page.hover(".u-over", position={"x": page.evaluate(f"plot.valToPos({START + 280 * 60}, 'x')"), "y": 50})
    renew(301)
    expect(reading).to_contain_text("floor 70.0%")
    page.press("#chart", "Home")
    page.keyboard.press("Enter")
    page.wait_for_url("**span=**")
    assert page.evaluate("plot.data[0].at(-1)") < START + 3600


def test_paper_gets_the_whole_chart_and_every_column(chart, page):
    page.set_viewport_size({"width": 1400, "height": 800})
    for path in "/device?id=gate", "/":
        page.goto(urljoin(page.url, path))
        page.emulate_media(media="print")
        page.evaluate("document.body.style.width = '640px'")  # as in printing, no script hears of it
        assert page.eval_on_selector_all(".card", "cards => cards.every(c => c.scrollWidth <= c.clientWidth)")
        page.emulate_media(media="screen")
