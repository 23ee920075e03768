"""An operator at the pages. The tests share one collector, and renew a page by moving its clock."""

import re
import time
from datetime import datetime, timezone
from pathlib import Path

import cv2
import numpy as np
import pytest
from fleets import dashboard, report
from playwright.sync_api import expect
from processes import PATIENCE_SECONDS, free_port

from sightcheck.fleet.alerts.messages import Group, add_alert
from sightcheck.fleet.alerts.mutes import Mute, active_mutes, add_mute
from sightcheck.fleet.alerts.schema import alerts, mutes
from sightcheck.fleet.arrivals import Arrival
from sightcheck.fleet.dashboard.app import collector_app
from sightcheck.fleet.dashboard.incidents import ADVICE_FOR_CAUSE
from sightcheck.fleet.database import open_database
from sightcheck.fleet.schema import boots, devices, reports
from sightcheck.fleet.store import store
from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.messages.pictures import Picture, PictureSet
from sightcheck.runtime.net.http_server import serve_app

TOKEN = "s3cret-of-16-chars"
PHONE = {"width": 390, "height": 700}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with open_database(f"sqlite:///{tmp_path_factory.mktemp('fleet')}/fleet.sqlite") as engine:
        app = collector_app(engine, lambda: True, lambda: True, [], "mqtts://broker.example:8883")
        with serve_app(app, "127.0.0.1", 0, TOKEN) as port:
            yield engine, f"http://127.0.0.1:{port}/"


@pytest.fixture
def engine(served):
    with served[0].begin() as connection:
        for table in devices, reports, boots, alerts, mutes:
            connection.execute(table.delete())
    return served[0]


@pytest.fixture
def page(browser, served):
    """It answers the browser's own login box."""
    login, errors = {"username": "ann", "password": TOKEN}, []
    with browser.new_context(base_url=served[1], http_credentials=login, timezone_id="Asia/Tokyo") as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        context.clock.install(time=0)
        context.clock.pause_at(DAY)  # no renewal comes unasked
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert errors == []


def since(kind, cause, seconds):
    return {"kind": kind, "cause": cause, "since": datetime.fromtimestamp(seconds, timezone.utc).isoformat()}


def picture(device, sequence, received):
    image = cv2.imencode(".png", np.zeros((4, 4), np.uint8))[1].tobytes()
    shown = [Picture(role="now", width=4, height=4, image=image)]
    message = PictureSet(boot="p", sequence=sequence, device=device, cause="covered", pictures=shown)
    return Arrival(f"sightcheck/{device}/picture", message.model_dump_json().encode(), received)


def muted(engine):
    with engine.connect() as connection:
        return [(mute["site"], mute["device"]) for mute in active_mutes(connection, time.time())]


def test_a_renewal_changes_every_figure_and_nothing_that_the_reader_holds(engine, page):
    now = time.time()
    store(engine, [report(f"{name}-{'x' * 30}", "healthy", now - 2, model="m" * 60) for name in "abc"])
    page.set_viewport_size({"width": 730, "height": 700})
    page.goto("./")
    page.click("text=Mute the fleet")
    page.fill("[name=reason]", "half typed")
    page.select_option("[name=hours]", "24")
    page.focus("#devices a:has-text('b-')")
    page.evaluate("""
        getSelection().selectAllChildren(document.activeElement);
        list.scrollLeft = 30;
        Object.assign(document.querySelector("#accuracy small"), {textContent: "mine"}).dataset.keep = "";
        document.addEventListener("refreshed", () => window.heard = true);
    """)
    held = "[document.activeElement.textContent, String(getSelection()), list.scrollLeft, window.heard]"
    store(engine, [report(f"c-{'x' * 30}", "alarm", now, model="m" * 60)])
    page.clock.run_for(10_000)
    expect(page.locator("#devices .badge")).to_have_text(["Alarm", "Healthy", "Healthy"])
    assert page.evaluate(held) == [f"b-{'x' * 30}", f"b-{'x' * 30}", 30, True]
    assert page.inner_text("[data-keep]") == "mine"
    assert [page.input_value(f".menu[open] [name={name}]") for name in ("reason", "hours")] == ["half typed", "24"]

    page.goto(f"device?id=a-{'x' * 30}")
    page.press(".menu summary", "Enter")
    page.press("[name=reason]", "Escape")
    expect(page.locator(".menu:not([open]) summary")).to_be_focused()
    store(engine, [report(f"a-{'x' * 30}", "alarm", now)])
    page.clock.run_for(10_000)
    expect(page.locator("h1 .badge")).to_have_text("Alarm")


def test_after_back_the_site_in_the_box_is_muted_once_and_unmuted_from_two_tabs(engine, page):
    store(engine, [report(site, "healthy", time.time(), site=site) for site in ("north", "south")])
    page.goto("./")
    for site in "north", "south":
        page.press("[name=site]", "ArrowDown")
        expect(page.locator("#devices td a")).to_have_text([site])
    expect(page.locator("[name=site]")).to_be_focused()
    page.go_back()
    expect(page.locator("[name=site]")).to_have_value("north")
    page.click("text=Mute this site")
    expect(page.locator(".menu form")).to_contain_text("alerts of site north")
    page.fill("[name=reason]", "new lens")
    page.dblclick("button:text-is('Mute')")
    expect(page.locator("#mutes")).to_contain_text("Alerts of site north are muted until")
    assert muted(engine) == [("north", None)]
    (other := page.context.new_page()).goto("device?id=north")
    expect(other.locator("#mutes")).to_contain_text(re.compile(r"\(5\d min left\): new lens"))
    for tab in page, other:
        tab.click("text=Unmute")
        expect(tab.locator("#mutes")).to_have_count(0)
        expect(tab.locator("#failure")).to_be_hidden()
    assert muted(engine) == []


def test_a_retired_device_keeps_its_page_and_can_be_brought_back(engine, page):
    store(engine, [report("gate", "healthy", time.time() - 1000)])
    page.goto("device?id=gate")
    page.click("text=Retire this device")
    expect(page.locator("h1 .badge")).to_have_text("Retired")
    page.hover("#retirement button")
    page.mouse.down(click_count=2)  # the second half of a slow double click
    page.mouse.up(click_count=2)
    page.goto("./")
    expect(page.locator("#devices")).to_have_count(0)
    page.click("text=1 retired")
    expect(page.locator("#list h2")).to_contain_text("Only those that read “Retired”")
    page.click("#devices a")
    expect(page.locator("canvas")).to_be_visible()
    page.click("text=Bring this device back")
    expect(page.locator("h1 .badge")).to_have_text("Silent")


def test_a_browser_gets_a_page_for_any_address_and_an_empty_collector_its_command(engine, page):
    answers = {"?page=0": 422, "device?id=nope": 404, "audits?days=x": 422, "api/pictures/9": 404, "a/b/c": 404}
    for address, status in answers.items():
        assert page.goto(address).status == status
        expect(page.locator("header")).to_have_css("display", "flex")
    page.click("text=Go to the fleet page")
    expect(page.locator(".command")).to_have_text("sightcheck run BUNDLE SOURCE --mqtt mqtts://broker.example:8883")
    assert page.goto("?state=").status == 200


def test_a_page_that_cannot_renew_or_act_says_why(engine, page):
    with dashboard(engine, token=TOKEN, port=free_port()) as port:
        page.goto(f"http://127.0.0.1:{port}/")
    with serve_app(collector_app(engine, bool, bool, []), "127.0.0.1", port, TOKEN + "2"):
        page.clock.run_for(10_000)
        expect(page.locator("#offline")).to_contain_text("asks for another token")
        page.click("text=Mute the fleet")
        page.click("button:text-is('Mute')")
        expect(page.locator("#failure")).to_contain_text("asks for another token")


def test_a_phones_first_screen_says_who_needs_a_person_what_it_lost_since_when_and_what_to_do(engine, page):
    now, name = time.time(), "dock-" + "x" * 60
    dark = {"trouble": since("accuracy", "low", now - 3.5 * DAY), "shift": {"cause": "dark"}}
    store(engine, [report(name, "alarm", now, accuracy={"baseline": 0.93}, **dark), picture(name, 1, now - 5 * DAY)])
    store(engine, [report("gate", "view", now, trouble=since("view", "covered", now - 600)), picture("gate", 1, now)])
    store(engine, [report(f"cam-{number}", "healthy", now) for number in range(60)])
    store(engine, [report("old", state, now - 3600 * ago) for state, ago in [("dead", 9), ("healthy", 7), ("dead", 5)]])
    store(engine, [report("old", "dead", now)])
    page.set_viewport_size(PHONE)
    page.goto("./")
    expect(page.locator("#trouble h2")).to_have_text("3 of 63 cameras need a person")
    dock, old, gate = page.locator(".incident").all()
    for words in (
        "22 points lost",
        "71.0% (64\N{EN DASH}78%), against a baseline of 93.0%",
        "(3 days)",
        "dark",
        "Restore the lighting",
    ):
        expect(dock).to_contain_text(words)
    expect(old).to_contain_text("(5 h)")  # it does not date its trouble, as release 0.2.0 did not
    expect(gate).to_contain_text("Clean the lens")
    expect(page.locator("#device-gate")).to_contain_text("unknown")  # not the 93% of a covered lens
    assert [card.locator("img").count() for card in (dock, old, gate)] == [0, 0, 1]
    expect(dock).to_be_in_viewport(ratio=1)
    assert page.evaluate("[document.documentElement, list].every(each => each.scrollWidth <= each.clientWidth)")
    for key in "Tab", "Enter", "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator("h1 .name")).to_have_text(name)
    expect(page.locator(".incident", has_text="22 points lost")).to_be_in_viewport(ratio=1)
    page.click("text=Mute this device")
    expect(page.locator(".menu form")).to_be_in_viewport(ratio=1)


def test_the_first_screen_claims_no_loss_and_no_calm_that_it_cannot_know(engine, page):
    store(engine, [report("gate", "healthy", time.time() - 200)])
    page.goto("./")
    expect(page.locator("#no-trouble")).to_have_text("No current report from 1 of 1 camera")
    store(engine, [report("gate", "alarm", time.time(), accuracy={"estimate": 0.5, "low": 0, "high": 1})])
    page.reload()
    expect(page.locator(".incident > p")).to_have_text("Its answers cannot be trusted.")


def test_muted_cameras_keep_no_new_trouble_off_the_first_screen(engine, page):
    now = time.time()
    store(engine, [report(f"dock-{number}", "alarm", now, site="yard") for number in range(6)])
    store(engine, [report("gate", "view", now)])
    with engine.begin() as connection:
        add_mute(connection, Mute(site="yard", hours=1.0), now)
    page.goto("./")
    expect(page.locator(".incident h3 a").first).to_have_text("gate")


def test_a_detectors_tables_fit_a_desk_a_laptop_and_a_phone(engine, page):
    name, figure = "loading-dock-north-entrance-camera-12", {"estimate": 0.2, "low": 0.1, "high": 1}
    detector = {"task": "detection", "detection": {"precision": figure, "recall": figure}}
    candidate = {"model": f"{name}-v2", "frames": 9000, "answers": 9000, "differing": 0.2} | figure
    store(engine, [report(name, "alarm", time.time(), site=name, model=name, candidate=candidate, **detector)])
    for address, table in ("./", "#devices"), (f"candidates?site={name}", "#candidates"):
        page.goto(address)
        expect(page.locator(table)).to_contain_text("20.0%")
        for width in 1280, 1100, 390:
            page.set_viewport_size({"width": width, "height": 700})
            hidden = page.eval_on_selector_all(".card", "all => all.map(card => card.scrollWidth - card.clientWidth)")
            assert set(hidden) == {0}, (address, width)
    assert page.inner_text("h1") == f"Candidates at {name}"


def test_a_bundle_without_labels_says_beside_any_state_that_it_has_no_estimate(engine, page):
    unlabelled = dict.fromkeys(["estimate", "low", "high", "baseline", "floor"]) | {"alarm": False}
    store(
        engine,
        [report(state, state, time.time(), accuracy=unlabelled, trouble=None) for state in ("healthy", "shifted")],
    )
    store(engine, [report("labelled", "healthy", time.time())])
    page.goto("./")
    expect(page.locator("#devices td:first-child")).to_have_text(
        ["Shifted no estimate", "Healthy no estimate", "Healthy"]
    )
    page.goto("device?id=shifted")
    expect(page.locator("h1")).to_have_text("shifted Shifted no estimate")


def test_the_search_takes_any_script_and_case_as_one_step_back(engine, page):
    searches = {
        "u\N{COMBINING DIAERESIS}berfü": "Überführung",
        "камера": "Камера-1",
        "dock ": "DOCK",
        "STRASSE": "Straße",
    }
    store(engine, [report(name, "healthy", time.time()) for name in searches.values()])
    page.goto("./")
    for typed, name in searches.items():
        page.fill("[name=name]", typed)
        expect(page.locator("#devices td a")).to_have_text([name])
        expect(page.locator("[name=name]")).to_have_value(typed)
    page.go_back()
    expect(page.locator("#devices td a")).to_have_count(4)
    expect(page.locator("[name=name]")).to_have_value("")


def test_alerts_are_paged_with_the_readers_clock_and_the_fleet_pages_words(engine, page):
    groups = [*[Group("silent")] * 62, Group("recovered", None, "blind"), Group("collapsed"), Group("blind")]
    with engine.begin() as connection:
        for group in groups:
            add_alert(connection, group, ["gate"], datetime(2026, 3, 1, 20, 5, tzinfo=timezone.utc).timestamp())
    page.goto("alerts")
    rows = page.locator("#alerts tr")
    expect(rows).to_have_count(50)
    assert page.locator(".badge").all_inner_texts()[:4] == ["No frames", "Rate alarm", "Recovered", "Silent"]
    expect(rows.nth(2)).to_contain_text(re.compile(r"gate\s+\(No frames\)\s+Mar 2, 2026, 5:05\sAM"))
    page.click("text=Older")
    expect(rows).to_have_count(15)


def test_each_cause_with_advice_is_in_the_manual():
    manual = (Path(__file__).parents[3] / "docs/guides/alert.md").read_text()
    left_to_the_state = {"unfamiliar", "doubtful", "low", "class mix", "or class mix", "collapsed"}
    documented = set(re.findall(r"`([a-z ]+)`", " ".join(re.findall(r"^\|[^|]*", manual, re.MULTILINE))))
    assert documented - left_to_the_state == set(ADVICE_FOR_CAUSE)
