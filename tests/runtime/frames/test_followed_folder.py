import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import cv2
import pytest
from fashion import SHOES
from http_client import ask
from processes import free_port, wait_until
from trail import DAY, IMAGES, Camera

from sightcheck import api
from sightcheck.runtime.frames import followed_folder


@pytest.fixture
def camera(bundle, tmp_path, monkeypatch):
    return Camera(bundle, tmp_path, monkeypatch)


def encoded(index, suffix=".jpg"):
    return cv2.imencode(suffix, cv2.resize(IMAGES[index], (200, 200)))[1].tobytes()


def scored(camera):
    camera.wake()
    return [line["frame"] for line in camera.lines()]


def test_new_images_are_scored_once_in_the_order_taken(camera):
    for age, name in enumerate(["b.JPG", "100MEDIA/a.jpg", os.fsdecode(b"caf\xe9.jpg"), ".a.jpg", ".x/a.jpg", "a.txt"]):
        camera.write(name, encoded(age), age=10 * age)
    assert scored(camera) == scored(camera) == ["caf\ufffd.jpg", "100MEDIA/a.jpg", "b.JPG"]


def test_a_raw_file_is_unreadable_only_without_its_jpeg(camera):
    for name in "a.CR2", "a.JPG", "b.CR2":
        camera.write(name, encoded(0), age=100)
    assert camera.wake().since_last.model_dump(include={"frames", "unreadable"}) == {"frames": 1, "unreadable": 1}


def test_linked_folders_are_scored_once(camera, tmp_path):
    camera.write("monday/a.jpg", encoded(0), age=10)
    camera.write("../card/b.jpg", encoded(1))
    for link, target in ("latest", "monday"), ("card", "../card"), ("up", ".."):
        (camera.photos / link).symlink_to(target)
    assert scored(camera) == scored(camera) == ["monday/a.jpg", "card/b.jpg"]


def test_thumbnails_and_deleted_photos_are_not_scored(camera):
    for name in "a.jpg", "@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg", "$RECYCLE.BIN/b.jpg":
        camera.write(name, encoded(0))
    assert scored(camera) == ["a.jpg"]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp", ".tif"])
def test_a_half_written_file_waits_until_it_is_whole(camera, suffix):
    whole = encoded(0, suffix)
    for part in b"", whole[: len(whole) * 9 // 10]:
        camera.write(f"a{suffix}", part)
        assert camera.wake().since_last.model_dump(include={"frames", "unreadable"}) == {"frames": 0, "unreadable": 0}
    camera.write(f"a{suffix}", whole)
    assert scored(camera) == [f"a{suffix}"]


def test_a_file_that_changes_while_it_settles_waits(camera, monkeypatch):
    whole = encoded(0, ".bmp")
    camera.write("a.bmp", whole[:2000].ljust(len(whole), b"\0"))
    with monkeypatch.context() as patch:
        patch.setattr(followed_folder, "SETTLE_SECONDS", DAY)  # however slowly the run starts
        patch.setattr(followed_folder, "time", Mock(wraps=time, sleep=lambda _: camera.write("a.bmp", whole)))
        assert scored(camera) == []
    assert scored(camera) == ["a.bmp"]


def test_a_file_that_stays_broken_is_counted_once_and_scored_if_mended(camera):
    camera.write("a.jpg", encoded(0)[:500], age=100)
    assert [camera.wake().since_last.unreadable for _ in range(2)] == [1, 0]
    camera.write("a.jpg", encoded(0))
    assert scored(camera) == ["a.jpg"]


def test_a_reused_name_is_a_new_photo_but_a_second_copy_is_not(camera):
    counts = []
    for index in 0, 1, 1:
        camera.write("a.bmp", encoded(index, ".bmp"))
        counts.append(len(scored(camera)))
    assert counts == [1, 2, 2]


def test_a_card_that_was_out_for_a_while_is_not_scored_again(camera):
    camera.shoot(IMAGES[:3])
    camera.wake()
    away = camera.photos.rename(camera.photos.with_name("away"))
    camera.photos.mkdir()
    camera.wake()
    away.rename(camera.photos)
    assert len(scored(camera)) == 3


def test_old_photos_are_scored_but_never_pass_for_the_present(camera, caplog):
    camera.shoot(IMAGES[:60] // 8, age=30 * DAY)
    camera.shoot(IMAGES[60:120], age=20 * DAY)
    camera.wake()
    found = {(each.accuracy.estimate, each.accuracy.alarm, each.trouble.cause) for each in camera.last_reports}
    assert found == {(None, False, "stalled")}
    assert len(camera.lines()) == 120
    assert "120 new images were older than --max-age" in caplog.text


@pytest.mark.parametrize("age", [4000 * DAY, -4000 * DAY])
def test_a_camera_with_a_wrong_clock_is_dated_by_the_looks_at_its_folder(camera, age):
    camera.wake()
    camera.shoot(IMAGES[:3], age)
    frames = [camera.wake().frames]
    for _ in range(3):
        camera.sleep(2 * DAY)
        frames.append(camera.wake().frames)
    assert frames == [3, 3, 3, 0]


def test_tags_beside_the_photos_apply(camera):
    camera.shoot(IMAGES[:20])
    (camera.photos / "tags.csv").write_text("frame,aisle\n" + "".join(f"IMG_{n + 1}.png,shoes\n" for n in range(20)))
    camera.wake()
    assert [line["probability"] > 0 for line in camera.lines()] == [x["prediction"] in SHOES for x in camera.lines()]


@pytest.mark.slow
def test_following_goes_on_until_it_is_stopped(bundle, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    reports, stop = [], threading.Event()
    options = {"follow": True, "state": tmp_path, "report_every": 0.2, "on_report": reports.append, "stop": stop}
    with ThreadPoolExecutor() as pool:
        running = pool.submit(api.run, bundle, photos, port=(port := free_port()), **options)
        try:
            wait_until(lambda: reports)
            assert ask(port, "/readyz").status == 200
            for count in 1, 2:
                (photos / f"{count}.jpg").write_bytes(encoded(count))
                wait_until(lambda count=count: running.done() or (reports and reports[-1].frames == count))
        finally:
            stop.set()
        running.result()
    assert sum(report.since_last.frames for report in reports) == 2


@pytest.mark.parametrize(
    ("options", "complaint"),
    [({"state": None}, "give --state"), ({"loop": True}, "one folder"), ({"review": "photos/r"}, "outside")],
)
def test_what_cannot_be_followed_is_refused(camera, options, complaint, monkeypatch):
    monkeypatch.chdir(camera.photos.parent)
    with pytest.raises(api.SightcheckError, match=complaint):
        camera.wake(**options)
    for source in "", "absent", __file__:
        with pytest.raises(api.SightcheckError, match="one folder"):
            api.run(camera.bundle, source, once=True, state=camera.state)
