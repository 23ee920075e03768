"""Drawing boxes in Chromium. The image is 32 by 24 pixels, and boxes are shares of it."""

import json

import pytest
from audits import drawn_boxes, rows
from browser import hurry
from fleets import dashboard
from http_client import ask
from playwright.sync_api import expect

from sightcheck.fleet.audits.questions import MOST_DRAWN
from sightcheck.fleet.audits.schema import tasks
from sightcheck.fleet.store import store

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
FOUND = [(0.1, 0.1, 0.3, 0.3, 0), (0.5, 0.5, 0.9, 0.9, 1), (0.6, 0.1, 0.7, 0.2, 2)]


@pytest.fixture
def port(engine):
    store(engine, [drawn_boxes(FOUND), drawn_boxes(FOUND)])
    with dashboard(engine) as port:
        yield port


def invite(port, **settings):
    return ask(port, "/api/labellers", json.dumps({"name": "ann"} | settings), method="POST").json()["token"]


def sit_down(page, port, **settings):
    """Gives the function from shares of the image to the page's pixels."""
    hurry(page)
    page.goto(f"http://127.0.0.1:{port}/label/#{invite(port, **settings)}")
    page.wait_for_selector("#desk[aria-busy=false]")
    room = page.locator("#picture").bounding_box()
    scale = min((room["width"] - 16) / 32, (room["height"] - 16) / 24)
    middle = room["x"] + room["width"] / 2, room["y"] + room["height"] / 2
    return lambda x, y: (middle[0] + (x - 0.5) * 32 * scale, middle[1] + (y - 0.5) * 24 * scale)


def answered(page, engine, count=1):
    expect(page.locator("#count")).to_have_text(f"{count} done")
    page.wait_for_selector("#desk[aria-busy=false], #message:not([hidden])")
    task = max((task for task in rows(engine, tasks) if task.answered), key=lambda task: task.answered)
    return task.labels, [action["action"] for action in task.actions]


def near(*boxes):
    return [pytest.approx(box, abs=0.006) for box in boxes]


def test_a_mouse_corrects_the_models_boxes(engine, port, page):
    at = sit_down(page, port, job="training")

    def drag(start, end):
        page.mouse.move(*at(*start))
        page.mouse.down()
        page.mouse.move(*at(*end), steps=2)
        page.mouse.up()

    page.mouse.click(*at(0.2, 0.2))
    drag((0.2, 0.2), (0.25, 0.3))
    drag((0.35, 0.4), (0.45, 0.45))
    drag((0.15, 0.3), (0.2, 0.3))
    page.mouse.click(*at(0.65, 0.15))
    page.click("#remove")
    drag((0.8, 0.8), (0.6, 1.2))  # from within a box that is not selected, and past the image's edge
    page.click("#choices >> text=owl")
    page.click("#crowd")
    drag((0.02, 0.8), (0.1, 0.9))
    page.click("#undo")
    page.keyboard.press("Enter")
    labels, actions = answered(page, engine)
    assert labels == near([0.2, 0.2, 0.45, 0.45, 0, 0], [*FOUND[1], 0], [0.6, 0.8, 0.8, 1, 3, 1])
    assert actions == ["drag", "enlarge", "shrink", "delete", "add", "relabel", "ignore", "add", "back"]
    page.click("#done")
    assert answered(page, engine, 2) == ([[*box, 0] for box in FOUND], ["accept"])


def test_a_keyboard_alone_draws_blind(engine, port, page):
    sit_down(page, port)
    expect(page.locator("#done")).to_contain_text("No objects")
    keys = ["Shift+ArrowLeft"] * 4 + ["2", "Space", *["Shift+ArrowRight", "Shift+ArrowDown"] * 2, "Space"]
    keys += ["Space", "Shift+ArrowRight", "Shift+ArrowDown", "Space", "Space", "Space", ",", "Delete", "Control+z"]
    keys += [".", "ArrowUp", "ArrowUp", "Shift+ArrowRight", "f", "o", "Enter", "Enter"]
    for key in keys:
        page.keyboard.press(key)
    first = [[0.3, 0.49, 0.405, 0.59, 2, 0], [0.4, 0.6, 0.45, 0.65, 1, 0]]
    assert answered(page, engine) == (first, ["add", "add", "delete", "back", "drag", "enlarge", "relabel"])
    page.keyboard.press("PageUp")
    expect(page.locator("#count")).to_have_text("0 done")
    for key in ".", "Delete", "Enter":
        page.keyboard.press(key)
    assert answered(page, engine)[0] == first[1:]
    page.keyboard.press("?")
    assert answered(page, engine, 2) == ([None], ["skip"])


def test_drawn_boxes_outlast_a_reload(engine, port, page):
    sit_down(page, port)
    for key in "Space", "Shift+ArrowRight", "Shift+ArrowDown", "Space":
        page.keyboard.press(key)
    page.reload()
    page.click("#done:has-text('Done (1)')")
    assert answered(page, engine) == ([[0.5, 0.5, 0.55, 0.55, 0, 0]], ["add"])


def test_fingers_draw_and_zoom_on_a_phone(engine, port, browser):
    with browser.new_context(viewport={"width": 390, "height": 780}, has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        at, screen = sit_down(page, port), phone.new_cdp_session(page)

        def swipe(*fingers):
            for kind, end in ("touchStart", 0), ("touchMove", 1), ("touchEnd", None):
                places = [] if end is None else [at(*finger[end]) for finger in fingers]
                points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(places)]
                screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

        swipe([(0.1, 0.1), (0.3, 0.3)])
        swipe([(0.33, 0.33), (0.43, 0.43)])  # a finger may land beside the corner
        swipe([(0.4, 0.5), (0.3, 0.5)], [(0.6, 0.5), (0.7, 0.5)])
        swipe([(0.7, 0.7), (0.9, 0.9)])
        page.tap("#choices >> text=dog")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.tap("#done")
        labels, actions = answered(page, engine)
    assert labels == near([0.1, 0.1, 0.4, 0.4, 0, 0], [0.6, 0.6, 0.7, 0.7, 1, 0])
    assert actions == ["add", "enlarge", "add", "relabel"]


def test_a_blind_task_holds_nothing_of_the_model_and_takes_only_sound_boxes(port):
    login = {"Authorization": f"Bearer {invite(port)}"}
    task = ask(port, "/label/tasks", None, login, "POST").json()["task"]
    path = f"/label/tasks/{task.pop('id')}"
    assert task == {"classes": ["cat", "dog", "fox", "owl"], "question": "boxes", "points": [], "prelabels": None}
    box = [0.1234, 0.1234, 0.5678, 0.5678, 3, 0]
    unsound = [0], [None, box], [box[:4]], [[0.5, 0, 0.5, 1, 0, 0]], [[0, 0, 2, 1, 0, 0]], [[0, 0, 1, 1, 4, 0]]
    for labels in *unsound, [box] * (MOST_DRAWN + 1):
        assert ask(port, path, json.dumps({"labels": labels}), login).status == 422
    actions = [{"action": "enlarge", "point": 199, "label": 999, "seconds": 1234.567}] * 100
    largest = json.dumps({"labels": [box] * MOST_DRAWN, "actions": actions}, separators=(",", ":"))
    assert ask(port, path, largest, login).status == 204
