import time

import cv2
import numpy as np
from fleets import dashboard
from http_client import ask
from sqlalchemy import func, select

from sightcheck.fleet.arrivals import Arrival
from sightcheck.fleet.pictures import requests
from sightcheck.fleet.pictures.album import KEPT_FOR_A_DEVICE, delete_pictures, newest_pictures
from sightcheck.fleet.pictures.schema import pictures
from sightcheck.fleet.schema import set_aside
from sightcheck.fleet.store import store
from sightcheck.runtime.messages.pictures import Picture, PictureSet

NOW = time.time()
IMAGE = cv2.imencode(".png", np.zeros((4, 4), np.uint8))[1].tobytes()


def sent(sequence, device="gate", cause="covered", received=NOW):
    shown = [Picture(role="now", width=4, height=4, image=IMAGE)]
    message = PictureSet(boot="b", sequence=sequence, device=device, cause=cause, pictures=shown)
    return Arrival("sightcheck/gate/picture", message.model_dump_json().encode(), received)


def count(engine, table):
    with engine.connect() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_pictures_are_stored_once_under_their_own_device_and_expire(engine):
    acknowledged = store(engine, [sent(1, received=NOW - 100), sent(1), sent(2, cause=None), sent(3, device="other")])
    assert acknowledged == {"sightcheck/gate/picture": {"b": [(1, 3)]}}
    with engine.connect() as connection:
        assert [rows[0].cause for rows in newest_pictures(connection, "gate")] == [None, "covered"]
        assert "image" not in connection.scalar(select(set_aside.c.excerpt))
    assert [delete_pictures(engine, NOW - 50) for _ in range(2)] == [True, False]
    assert count(engine, pictures) == 1
    store(engine, [sent(sequence) for sequence in range(4, 2 * KEPT_FOR_A_DEVICE)])
    assert count(engine, pictures) == KEPT_FOR_A_DEVICE


def test_a_picture_needs_the_token(engine):
    store(engine, [sent(1)])
    with dashboard(engine, token="t" * 16) as port:
        login = {"Authorization": "Bearer " + "t" * 16}
        (item,) = ask(port, "/api/pictures?device=gate", headers=login).json()["items"]
        assert [ask(port, path).status for path in (f"/api/pictures/{item['id']}", "/api/pictures?device=gate")] == [
            401
        ] * 2


def test_a_request_is_sent_once_never_late_and_answered_only_by_its_camera(engine):
    def statuses(now):
        with engine.connect() as connection:
            return [each.outcome for each in requests.recent_requests(connection, "gate", now)]

    with engine.begin() as connection:
        requests.ask(connection, "gate", "view", 1.5, NOW - 60)
        requests.ask(connection, "gate", "picture", None, NOW)
    ((device, request),) = requests.take_unsent(engine, NOW)
    with engine.begin() as connection:
        requests.ask(connection, "gate", "picture", None, NOW + 1)
    assert (device, request.kind, requests.take_unsent(engine, NOW + 1)) == ("gate", "picture", [])
    reply = b'{"id": %d, "outcome": "too often"}' % request.id
    store(engine, [Arrival("sightcheck/other/reply", reply, NOW)])
    assert statuses(NOW) == ["unanswered", "waiting"]
    store(engine, [Arrival("sightcheck/gate/reply", reply, NOW)])
    assert statuses(NOW) == ["unanswered", "too often"]
