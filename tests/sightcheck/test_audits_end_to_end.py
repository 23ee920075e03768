"""A device, mosquitto with the shipped ACLs, a collector, and a simulated labeller who types in Chromium."""

import time
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
import streets
from collectors import collector, guarded_broker
from fashion import stream_split, write_frames
from fleets import receiver
from http_client import ask
from operators import invite, label
from playwright.sync_api import expect
from processes import wait_until

from sightcheck import api
from sightcheck.demo import scenes
from sightcheck.runtime.outputs import audit_sampler

pytestmark = pytest.mark.slow

TROUSER, BAG = 1, 8


@pytest.fixture
def fleet(tmp_path, monkeypatch, patient_delivery):
    """Yields the dashboard's address, the alerts that a webhook took, and a function that runs the device."""
    yesterday = (time.time() // 86400 - 1) * 86400

    def run(bundle, frames, hour, **options):
        monkeypatch.setattr(audit_sampler, "time", lambda: yesterday + hour * 3600)
        reports, mqtt = [], f"mqtt://gate@127.0.0.1:{broker}"
        api.run(bundle, frames, id="gate", mqtt=mqtt, on_report=reports.append, **options)
        return reports[-1].accuracy

    with (
        guarded_broker(tmp_path) as broker,
        receiver() as hook,
        collector(mqtt=f"mqtt://collector@127.0.0.1:{broker}", webhook=hook.url, alert_wait=0) as home,
    ):
        yield home, hook.taken, run


def audited(home, count):
    wait_until(lambda: ask(urlsplit(home).port, "/api/audits").json()["audited"] == count)
    return ask(urlsplit(home).port, "/api/audits").json()


def test_an_audit_finds_two_classes_that_swapped_their_meaning(bundle, fleet, page, tmp_path):
    home, alerts, run = fleet
    images, labels = stream_split()
    swapped = np.isin(labels, [TROUSER, BAG])
    chosen = np.sort(np.r_[np.flatnonzero(swapped)[:140], np.flatnonzero(~swapped)[:20]])
    frames = write_frames(tmp_path / "frames", images[chosen])
    truth = {cv2.imread(str(frames / f"frame{n}.png")).tobytes(): labels[row] for n, row in enumerate(chosen)}
    link = invite(page, home)

    def keys(meaning):
        return lambda pixels, points: str((meaning.get(truth[pixels.tobytes()], truth[pixels.tobytes()]) + 1) % 10)

    run(bundle, frames, 7)
    assert "Devices send frames only when" in ask(urlsplit(home).port, "/audits").text
    before = run(bundle, frames, 8.1, audit_budget=72)
    label(page, link, 25, keys({}))
    agreed = audited(home, 25)
    assert agreed["corrected"]["high"] > agreed["label_free"]["low"]
    assert not [alert for alert in alerts if alert["kind"] == "audit"]

    after = run(bundle, frames, 23.9, audit_budget=72)
    page.goto("about:blank")
    label(page, link, 47, keys({TROUSER: BAG, BAG: TROUSER}))
    assert (after.estimate, after.alarm) == (pytest.approx(before.estimate), False)
    contradicted = audited(home, 72)
    assert contradicted["label_free"]["estimate"] == pytest.approx(agreed["label_free"]["estimate"])
    assert contradicted["corrected"]["high"] < contradicted["label_free"]["low"]
    wait_until(lambda: [alert["devices"] for alert in alerts if alert["kind"] == "audit"] == [["gate"]])
    page.goto(f"{home}device?id=gate&span=604800")
    expect(page.locator("#audited")).to_contain_text("72 audits")
    expect(page.get_by_role("alert").last).to_contain_text("Audits contradict")

    written, labelled = api.audit_labels(tmp_path / "labels", all=True)
    assert written == labelled == 72
    assert api.evaluate(bundle, tmp_path / "labels")[0].accuracy < 0.7


def test_a_segmenter_is_audited_at_points(segmenter_bundle, fleet, page, tmp_path):
    home, _, run = fleet
    images, masks = streets.scenes(500, 30)
    truth = {image.tobytes(): np.minimum(mask, 3) for image, mask in zip(images, masks, strict=True)}
    run(segmenter_bundle, write_frames(tmp_path / "frames", images), 23.9, audit_budget=8)

    def keys(pixels, points):
        mask = truth[pixels.tobytes()]
        return "".join(str(mask[int(y * streets.HEIGHT), int(x * streets.WIDTH)] + 1) for x, y in points)

    label(page, invite(page, home), 8, keys)
    assert audited(home, 8)["corrected"]["estimate"] > 0.65  # points that missed their pixels would give about a third
    api.audit_labels(tmp_path / "labels", all=True)
    assert api.evaluate(segmenter_bundle, tmp_path / "labels")[0].accuracy > 0.65


def test_drawn_boxes_show_objects_that_a_detector_misses(detector_bundle, fleet, page, tmp_path):
    """Every frame has one more bag than the model can see, in its corner. Only a person knows of it."""
    home, _, run = fleet
    shown, unseen = list(scenes.stills(12, seed=2)), [0, 0, 12, 12, scenes.CLASSES.index("bag")]
    frames = write_frames(tmp_path / "frames", [scene.image for scene in shown])
    run(detector_bundle, frames, 23.9, audit_budget=12)
    link, got = invite(page, home), []
    page.on("response", got.append)
    page.goto(link)
    for done in range(12):
        page.wait_for_selector("#desk[aria-busy=false]")
        image, room = (
            next(r for r in reversed(got) if r.url.endswith("/image")),
            page.locator("#picture").bounding_box(),
        )
        file = page.request.get(image.url, headers=image.request.headers).body()
        pixels = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)
        scene = min(shown, key=lambda scene: cv2.norm(scene.image, pixels))
        scale = min((room["width"] - 16) / scenes.WIDTH, (room["height"] - 16) / scenes.HEIGHT)
        middle = room["x"] + room["width"] / 2, room["y"] + room["height"] / 2
        for *corners, index in [*np.column_stack([scene.boxes, scene.classes]).astype(int).tolist(), unseen]:
            page.keyboard.press(str(index + 1))
            places = middle + (np.reshape(corners, (2, 2)) - (scenes.WIDTH / 2, scenes.HEIGHT / 2)) * scale
            for place, button in zip(places.tolist(), (page.mouse.down, page.mouse.up), strict=True):
                page.mouse.move(*place)
                button()
            page.keyboard.press("Escape")
        page.keyboard.press("Enter")
        page.wait_for_selector(f"#count:text-is('{done + 1} done')")

    figures = audited(home, 12)["figures"]
    assert figures["precision"]["corrected"]["estimate"] > 0.5  # boxes in the wrong place would give none
    assert figures["recall"]["corrected"]["estimate"] < figures["recall"]["label_free"]["estimate"] - 0.1
    page.goto(f"{home}device?id=gate&span=604800")
    expect(page.locator("#audited")).to_contain_text("F1 corrected by audits")
    expect(page.locator("#figure-recall b")).to_contain_text("%")
    api.audit_labels(tmp_path / "labels", all=True)
    found = api.evaluate(detector_bundle, tmp_path / "labels")[0].detection
    for name, figure in figures.items():  # the stored images are compressed
        assert getattr(found, name).truth == pytest.approx(figure["corrected"]["estimate"], abs=0.06)
    assert found.classes["bag"].objects >= 12
