"""A detector's camera, mosquitto with the shipped ACLs, a collector, and an operator in Chromium."""

import json
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from collectors import collector, guarded_broker
from fleets import receiver
from http_client import ask
from playwright.sync_api import expect
from processes import wait_until
from videos import film

from sightcheck import api
from sightcheck.demo import scenes
from sightcheck.runtime.delivery.outbox import Outbox
from sightcheck.runtime.messages.pictures import PictureSet

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("patient_delivery")]


@contextmanager
def looping(*arguments, **options):
    stop = threading.Event()
    thread = threading.Thread(target=api.run, args=arguments, kwargs=options | {"loop": True, "stop": stop})
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_an_operator_sees_a_turned_camera_asks_it_for_more_and_accepts_its_view(detector_bundle, page, tmp_path):
    upright = [scene.image for scene in scenes.video(150)]
    turned = [cv2.flip(image, -1) for image in upright]
    with (
        guarded_broker(tmp_path) as broker,
        receiver() as hook,
        collector(mqtt=f"mqtt://collector@127.0.0.1:{broker}", webhook=hook.url, alert_wait=0) as home,
    ):
        port = urlsplit(home).port
        device = {"id": "gate", "mqtt": f"mqtt://gate@127.0.0.1:{broker}", "state": tmp_path / "state"}
        api.run(detector_bundle, film(tmp_path / "a.avi", upright[:50] + turned[50:], 1), send_pictures=True, **device)
        wait_until(lambda: [alert for alert in hook.taken if alert["kind"] == "view"])
        page.goto(next(alert["link"] for alert in hook.taken if alert["kind"] == "view"))
        expect(page.locator("h3")).to_have_text("When trouble began (turned)")
        decoded = "all => Promise.all(all.map(each => each.decode().then(() => each.alt)))"
        roles = ["The usual view", "The camera's picture", *["A doubtful frame"] * 3]
        assert page.locator("#pictures img").evaluate_all(decoded) == roles

        live = film(tmp_path / "b.avi", turned, 15)
        with looping(detector_bundle, live, report_every=1, **device):
            wait_until(lambda: ask(port, "/api/devices").json()["items"][0]["camera"])
            for kind, advice in ("picture", "Run it with --send-pictures"), ("audits", "Run it with --audit-budget"):
                page.click(f"#ask-{kind}")
                expect(page.locator("#pictures")).to_contain_text(advice)
        boot = ask(port, "/api/devices").json()["items"][0]["boot"]
        assert len(ask(port, "/api/pictures?device=gate").json()["items"]) == 5

        with looping(detector_bundle, live, report_every=1, send_pictures=True, audit_budget=25, **device):
            wait_until(lambda: ask(port, "/api/devices").json()["items"][0]["boot"] != boot)
            wait_until(lambda: ask(port, "/api/devices").json()["items"][0]["since_last"]["frames"])
            page.click("#ask-picture")
            expect(page.locator("h3").first).to_have_text("On request")
            page.once("dialog", lambda dialog: dialog.accept())
            view_id = ask(port, "/api/devices").json()["items"][0]["view_id"]
            page.click("#ask-view")
            wait_until(lambda: ask(port, "/api/devices").json()["items"][0]["state"] != "view")
            wait_until(lambda: ask(port, "/api/requests?device=gate").json()["view"] == "done")
            again = json.dumps({"device": "gate", "kind": "view", "view_id": view_id})
            assert ask(port, "/api/requests", again, method="POST").status == 202
            wait_until(lambda: ask(port, "/api/requests?device=gate").json()["view"] == "outdated")


def test_a_camera_that_is_given_a_crop_never_sends_its_old_view(detector_bundle, tmp_path):
    street = [scene.image for scene in scenes.video(70)]
    window = np.full_like(street[0], (255, 0, 255))
    wide = [np.hstack([image if second < 25 else image * 0 + 99, window]) for second, image in enumerate(street)]
    options = {"state": tmp_path, "send_pictures": True}
    api.run(detector_bundle, cameras={"gate": {"source": film(tmp_path / "a.avi", wide[:25], 0.5)}}, **options)
    camera = {"source": film(tmp_path / "b.avi", wide, 0.5), "crop": [0, 0, 0.5, 1]}
    api.run(detector_bundle, cameras={"gate": camera}, **options)
    with Outbox(next(tmp_path.glob("**/*.pictures")), 10) as outbox:
        sets = [PictureSet.model_validate_json(entry.payload) for entry in outbox.newest(10, None)]
    for picture in (picture for each in sets for picture in each.pictures):
        image = cv2.imdecode(np.frombuffer(picture.image, np.uint8), cv2.IMREAD_COLOR)
        assert cv2.inRange(image, (220, 0, 220), (255, 40, 255)).mean() / 255 < 0.05
    assert (sets[0].cause, sets[0].pictures[0].role) == ("covered", "before")
