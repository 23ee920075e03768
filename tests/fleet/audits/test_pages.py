import json
import time

import pytest
from arrivals import arrival
from audits import CLASSES, drawn, hire, rows, work
from browser import hurry
from fleets import AWKWARD_NAMES, dashboard
from http_client import ask
from playwright.sync_api import expect

from sightcheck.fleet.audits.review import review
from sightcheck.fleet.audits.schema import labellers, tasks
from sightcheck.fleet.store import store

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
TOKEN = "s3cret-of-16-chars"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def port(engine):
    with dashboard(engine, token=TOKEN) as port:
        yield port


def invite(port, name="ann", **settings):
    return ask(port, "/api/labellers", json.dumps({"name": name} | settings), bearer(TOKEN), "POST").json()["token"]


def take(port, token):
    return ask(port, "/label/tasks", None, bearer(token), "POST")


def test_a_labellers_token_opens_only_their_own_tasks(engine, port):
    store(engine, [drawn(), drawn()])
    ann, bob = invite(port), invite(port, "bob")
    path = f"/label/tasks/{take(port, ann).json()['task']['id']}"
    for other in "/", "/audits", "/api/audits", "/api/labellers", "/api/devices", "/metrics", "/static/chart.js":
        assert ask(port, other, headers=bearer(ann)).status == 401
    assert ask(port, "/label/../api/labellers", headers=bearer(ann)).status == 404
    for token, status in (bob, 404), (TOKEN, 401), ("", 401):
        assert ask(port, f"{path}/image", headers=bearer(token)).status == status
        assert ask(port, path, '{"labels": [0]}', bearer(token)).status == status
    for labels in "[]", "[4]", "[-1]", "[true]", "[0, 0]":
        assert ask(port, path, f'{{"labels": {labels}}}', bearer(ann)).status == 422
    assert ask(port, path, '{"labels": [0]}', bearer(ann)).status == 204
    assert ann not in str(rows(engine, labellers))
    ask(port, "/api/labellers/1/token", None, bearer(TOKEN), "DELETE")
    assert take(port, ann).status == 401


def test_a_blind_task_is_the_same_whatever_the_model_said(engine, port):
    store(engine, [drawn(predictions=[1], probability=0.3), drawn(predictions=[3], probability=0.99)])
    first, second = (take(port, invite(port, name)).json()["task"] for name in ("ann", "bob"))
    assert first.pop("id") != second.pop("id")
    assert first == second == {"classes": CLASSES, "question": "image", "points": [], "prelabels": None}


def test_a_thousand_classes_are_labelled_by_keyboard(engine, port, page):
    classes = [f"thing {number}" for number in range(997)] + ["<img src=x onerror=alert(1)>", "Café table", "cafeteria"]
    store(engine, [drawn(classes=classes) for _ in range(3)])
    hurry(page)
    page.goto(f"http://127.0.0.1:{port}/label/#{invite(port)}")

    def answer(text, key, done):
        expect(page.locator("#desk")).to_have_attribute("aria-busy", "false")
        page.keyboard.type(text)
        page.keyboard.press(key)
        expect(page.locator("#count")).to_have_text(f"{done} done")

    expect(page.locator("#choices li")).to_have_count(50)
    page.keyboard.press("Enter")  # nothing is chosen for a blind labeller
    answer("table cafe", "Enter", 1)
    answer("<img", "Enter", 2)
    answer("", "ArrowLeft", 1)
    answer("thing 99", "Enter", 2)
    answer("", "?", 3)
    expect(page.locator("#message")).to_contain_text("No frames are waiting")
    log = ask(port, "/api/labellers/1/log", headers=bearer(TOKEN)).json()["items"][::-1]
    assert [task["labels"] for task in log] == [[998], [99], [None]]
    assert [action["action"] for action in log[1]["actions"]] == ["label", "back", "label"]
    assert log[0]["actions"][0]["seconds"] > 0


def test_points_are_labelled_for_training_from_prelabels(engine, port, page):
    store(engine, [drawn(points=[(0.1, 0.2), (0.5, 0.5), (0.9, 0.9)], predictions=[2, 0, 3])])
    hurry(page)
    page.goto(f"http://127.0.0.1:{port}/label/#{invite(port, job='training')}")
    expect(page.locator("[aria-selected=true]")).to_have_text("3foxmodel")
    for key in "Enter", "4", "ArrowLeft", "ArrowUp", "ArrowUp", "Enter", "Enter":
        page.keyboard.press(key)
    expect(page.locator("#count")).to_have_text("1 done")
    (task,) = rows(engine, tasks)
    assert task.labels == [2, 1, 3]
    assert [action["action"] for action in task.actions] == ["accept", "relabel", "back", "relabel", "accept"]


def test_the_operator_sees_why_a_labeller_is_flagged_and_overrules_it(engine, port, page):
    name = AWKWARD_NAMES[2]
    store(engine, [drawn(predictions=[number % 4], device=name, site=name) for number in range(24)])
    work(engine, hire(engine, name), lambda *_: [0])
    review(engine)
    work(engine, hire(engine, "ann", trusted=True), lambda sample, task: sample.predictions)
    review(engine)
    page.set_extra_http_headers(bearer(TOKEN))
    page.goto(f"http://127.0.0.1:{port}/audits")
    page.select_option("[name=device]", name)
    expect(page.locator("[name=device] [selected]")).to_have_text(name)  # only the renewal sets the attribute
    expect(page.locator("#accuracy .corrected b")).to_have_text("100.0%")
    row = page.locator("#labellers tr", has_text=name)
    expect(row).to_contain_text("Flagged uniform: repeats one answer")
    expect(row.get_by_role("button", name="Bar", exact=True)).to_be_visible()
    row.get_by_text("Clear").click()
    expect(row).to_contain_text("Cleared by you")
    questions = []
    page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    row.get_by_text("Revoke").click()
    expect(row).to_contain_text("no link")
    assert name in questions[0]


def test_an_empty_start_says_when_frames_come_and_that_a_trainee_cannot_be_checked(engine, port, browser):
    store(engine, [arrival(time.time(), device="gate", audit_budget=1440)])
    with browser.new_context(viewport={"width": 390, "height": 780}, extra_http_headers=bearer(TOKEN)) as phone:
        (page := phone.new_page()).goto(f"http://127.0.0.1:{port}/audits")
        expect(page.locator("#waiting")).to_contain_text("drawn within 1 min")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.click("text=Add a labeller")
        form = page.locator(".menu form").bounding_box()
        assert 0 <= form["x"] < form["x"] + form["width"] <= 390
        page.fill("[name=name]", "tom")
        page.select_option("[name=job]", "training")
        page.click("text=Make their link")
        expect(page.locator("dialog h2")).to_have_text("The link of tom")
        page.click("dialog button")
        expect(page.locator("#gold")).to_contain_text("There are 0 gold frames")
    assert [(row.job, row.trusted) for row in rows(engine, labellers)] == [("training", False)]
