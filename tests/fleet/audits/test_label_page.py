"""No answer lands on an unseen frame, each recent one can be taken back, and none is lost."""

import json
import time

import pytest
from audits import drawn, rows
from browser import hurry
from fleets import dashboard
from http_client import ask
from playwright.sync_api import expect

from sightcheck.fleet.audits.schema import tasks
from sightcheck.fleet.store import store

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def link(engine):
    with dashboard(engine) as port:
        token = ask(port, "/api/labellers", json.dumps({"name": "ann"}), method="POST").json()["token"]
        yield f"http://127.0.0.1:{port}/label/#{token}"


def press(page, *keys):
    for key in keys:
        page.wait_for_selector("#desk[aria-busy=false]")
        page.keyboard.press(key)


def answers(engine):
    return [task.labels for task in sorted(rows(engine, tasks), key=lambda task: task.given) if task.answered]


def test_the_second_half_of_a_double_click_answers_nothing(engine, link, page):
    store(engine, [drawn(), drawn(), drawn()])
    page.add_init_script("window.now = 0; performance.now = () => window.now")
    page.goto(link)
    # Too soon after the frame has come, in time, too soon after that answer, and in time.
    for now, name in (200, "cat"), (1000, "dog"), (1400, "fox"), (1600, "owl"):
        page.wait_for_selector("#desk[aria-busy=false]")
        page.evaluate(f"window.now = {now}")
        page.click(f"#choices >> text={name}")
    expect(page.locator("#count")).to_have_text("2 done")
    assert answers(engine) == [[1], [3]]


def test_answers_are_taken_back_after_the_last_frame_a_reload_and_an_hour(engine, link, page):
    store(engine, [drawn(), drawn()])
    hurry(page)
    page.goto(link)
    press(page, "2", "3")
    expect(page.locator("#message")).to_contain_text("No frames are waiting")
    with engine.begin() as connection:
        connection.execute(tasks.update().values(answered=tasks.c.answered - 3600))
    page.reload()
    expect(page.locator("#message")).to_contain_text("No frames are waiting")
    for name in "fox", "dog":
        page.keyboard.press("ArrowLeft")
        expect(page.locator("[aria-selected=true]")).to_contain_text(name)
    page.focus("#skip")
    press(page, "Enter")
    expect(page.locator("#count")).to_have_text("1 done")
    assert answers(engine) == [[None], [2]]

    page.click("#reopen")
    expect(page.locator("#desk")).to_be_visible()
    with engine.begin() as connection:
        connection.execute(tasks.update().values(answered=time.time() - 90_000))
    press(page, "1")
    expect(page.locator("#notice")).to_contain_text("was not taken. That is no task of yours, or its answer is over 24")


def test_going_back_while_the_answer_is_on_its_way_returns_to_its_frame(engine, link, page):
    store(engine, [drawn(), drawn()])
    hurry(page)
    page.goto(link)
    page.wait_for_selector("#desk[aria-busy=false]")
    at_once = "keys => keys.forEach(key => search.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true})))"
    page.evaluate(at_once, ["2", "ArrowLeft"])
    expect(page.locator("[aria-selected=true]")).to_contain_text("dog")


def test_points_and_unsent_answers_outlast_a_reload_and_a_second_tab_replaces_nothing(engine, link, page):
    store(engine, [drawn(points=[(0.5, 0.5)] * 3, predictions=[0] * 3)])
    other = page.context.new_page()
    for tab in page, other:
        hurry(tab)
        tab.goto(link)
        tab.wait_for_selector("#desk[aria-busy=false]")
    press(page, "1", "2")
    page.reload()
    page.route("**/tasks/*", lambda route: route.abort())
    press(page, "3")
    expect(page.locator("#message")).to_contain_text("Your answers are kept")
    page.goto("about:blank")
    page.unroute("**/tasks/*")
    page.goto(link)
    expect(page.locator("#count")).to_have_text("1 done")
    press(other, "4", "4", "4")
    expect(other.locator("#notice")).to_contain_text("in another tab")
    assert answers(engine) == [[0, 1, 2]]


def test_a_phone_has_large_targets_and_opens_no_keyboard(engine, link, browser):
    store(engine, [drawn(classes=[f"class {number}" for number in range(30)], points=[(0.5, 0.5)])])
    with browser.new_context(has_touch=True, is_mobile=True) as phone:
        (page := phone.new_page()).goto(link)
        page.wait_for_selector("#desk[aria-busy=false]")
        expect(page.locator("#search")).not_to_be_focused()
        for width, height in (390, 780), (780, 360):
            page.set_viewport_size({"width": width, "height": height})
            assert page.locator("#choices").bounding_box()["height"] > 3 * 44
            for target in page.locator("#choices li").first, page.locator("#skip"), page.locator("#back"):
                assert (box := target.bounding_box())["height"] >= 44
                assert box["y"] + box["height"] <= height
