import time

import pytest
from fleets import AWKWARD_NAMES, dashboard, report
from playwright.sync_api import expect

from sightcheck.fleet.alerts.watch import check_fleet
from sightcheck.fleet.database import open_database
from sightcheck.fleet.schema import devices
from sightcheck.fleet.store import store

TOKEN = "s3cret-of-16-chars"


@pytest.fixture
def engine(tmp_path):
    """The queries are tested on both databases elsewhere."""
    with open_database(f"sqlite:///{tmp_path}/fleet.sqlite") as engine:
        yield engine


@pytest.fixture
def home(engine, page):
    """A console error fails the test, and the content policy makes one of any file from another host."""
    errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    with dashboard(engine) as port:
        yield f"http://127.0.0.1:{port}/"
    assert errors == []


def test_the_fleet_is_paged_and_filtered_with_the_worst_first(engine, page, home):
    now = time.time()
    store(engine, [report(f"cam-{number:02}", "healthy", now, site="north") for number in range(60)])
    store(engine, [report("dock", "alarm", now, site="south", model="new"), report("truck", "healthy", now - 7300)])
    page.goto(home)
    rows, names = page.locator("#devices tbody tr"), page.locator("#devices td a")
    assert rows.nth(0).inner_text().split()[:6] == ["Alarm", "dock", "south", "blurred", "71.0%", "64\N{EN DASH}78%"]
    assert rows.nth(1).inner_text().split() == ["Silent", "truck", "unknown", "signs-7be1", "2", "h", "ago"]
    expect(page.locator("#models td a")).to_have_text(["new", "signs-7be1"])
    page.select_option("[name=site]", "north")
    expect(names).to_have_text([f"cam-{number:02}" for number in range(50)])
    page.click("text=Next")
    expect(names).to_have_text([f"cam-{number}" for number in range(50, 60)])
    page.goto(home)
    page.click(".tile.alarm")
    expect(names).to_have_text(["dock"])
    expect(page.locator("#accuracy")).to_contain_text("61 of 62")


def test_a_devices_page_shows_its_camera_and_a_dead_one_leaves_no_figure(engine, page, home):
    camera = {"status": "live", "size": [1920, 1080], "frame_rate": 12.5}
    sums = {"frames": 90, "expected_right": 80, "dropped": 10}
    store(engine, [report("gate", "healthy", time.time() - 2, camera=camera, temperature=61.2, since_last=sums)])
    page.goto(f"{home}device?id=gate")
    expect(page.locator("#camera")).to_contain_text("live, 12.5 fps")
    expect(page.locator("#camera")).to_contain_text("Dropped 10 of the last 100 frames")
    expect(page.locator("#temperature")).to_contain_text("61 °C")
    store(engine, [report("gate", "dead", time.time())])
    page.reload()
    expect(page.locator("#accuracy")).to_contain_text("unknown")
    page.goto(home)
    assert page.locator("#devices tbody tr").inner_text().split()[:5] == ["No", "frames", "gate", "stalled", "unknown"]


def test_names_stay_text_on_every_page(engine, page, home):
    names = [*AWKWARD_NAMES, "</script><i>x"]
    store(engine, [report(name, "alarm", time.time(), site=name, model=name, shift={"cause": name}) for name in names])
    check_fleet(engine, time.time(), True, wait=0)
    page.goto(home)
    assert sorted(page.locator("#devices td a").all_text_contents()) == sorted(names)
    links = page.locator("#devices td a").evaluate_all("links => links.map(link => [link.textContent, link.href])")
    for name, address in links:
        page.goto(address)
        assert page.text_content("h1 .name") == name
        assert (page.locator("main img, main i").count(), page.locator("canvas").count()) == (0, 1)
    page.goto(f"{home}alerts")
    assert (page.locator("main img, main i").count(), page.locator("#alerts tr").count()) == (0, len(names))


def test_the_chart_plots_both_figures_with_a_gap_and_zooms(engine, page, home):
    miou, now = {"estimate": 0.5, "low": 0.4, "high": 0.6}, time.time()
    store(engine, [report("gate", "alarm", now - 60 * ago, miou=miou) for ago in [21, 20, 1, 0]])
    page.goto(f"{home}device?id=gate")
    expect(page.locator("#figure-miou")).to_contain_text("50.0%")
    assert page.evaluate("plot.data.slice(1)") == [[v, v, None, v, v] for v in [0.71, 0.64, 0.78, 0.5, 0.4, 0.6]]
    page.hover(".u-over", position={"x": 2, "y": 50})
    expect(page.locator("#reading")).to_contain_text("71.0% (64.0% to 78.0%)")
    page.mouse.down()
    page.hover(".u-over", position={"x": 300, "y": 50})
    page.mouse.up()
    page.wait_for_url("**span=**")
    assert page.evaluate("plot.data[1]") == [0.71, 0.71, None]


def test_with_the_token_an_operator_mutes_unmutes_and_retires(engine, page):
    name = AWKWARD_NAMES[3] + "/1"
    store(engine, [report(name, "alarm", time.time() - 1000)])
    with dashboard(engine, token=TOKEN) as port:
        page.goto(f"http://operator:{TOKEN}@127.0.0.1:{port}/")
        page.fill("[name=name]", "/1")
        expect(page.locator("#count-silent")).to_have_attribute("href", "./?state=silent&name=%2F1")
        page.click("#devices td a")
        page.click("text=Mute this device")
        page.fill("[name=reason]", "new lens")
        page.click("button:text-is('Mute')")
        expect(page.locator("h1")).to_contain_text("muted")
        page.click("header >> text=Alerts")
        expect(page.locator("#mutes")).to_contain_text(f"Alerts of device {name} are muted")
        page.click("text=Unmute")
        expect(page.locator("#mutes")).to_have_count(0)
        page.click("header >> text=Fleet")
        page.click("#devices td a")
        page.click("text=Retire")
        expect(page.locator("h1")).to_contain_text("Retired")


def test_an_open_page_follows_a_device_into_silence_and_says_when_it_is_out_of_date(engine, page):
    store(engine, [report("gate", "healthy", time.time())])
    page.clock.install()
    with dashboard(engine, hearing=False) as port:
        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("main .banner")).to_contain_text("does not hear the MQTT broker")
        page.focus("[name=name]")
        with engine.begin() as connection:
            connection.execute(devices.update().values(last_contact=0))
        page.clock.run_for(10_000)
        expect(page.locator("#devices .badge")).to_have_text("Silent")
        expect(page.locator("#offline")).to_be_hidden()
    page.clock.run_for(10_000)
    expect(page.locator("#offline")).to_be_visible()
