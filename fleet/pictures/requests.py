"""An operator's request on its way to a camera, and the camera's reply."""

import secrets
from typing import NamedTuple

from sqlalchemy import Connection, Engine, select

from sightcheck.fleet.arrivals import Arrival
from sightcheck.fleet.bulk import insert_rows
from sightcheck.fleet.pictures.schema import requests
from sightcheck.runtime.messages.requests import CameraReply, CameraRequest, RequestKind

PATIENCE_SECONDS = 10.0
"""After so long, a request is not sent any more, and counts as unanswered."""
SHOWN_SECONDS = 120.0


class RequestStatus(NamedTuple):
    kind: str
    outcome: str
    """The camera's, or else `waiting` or `unanswered`."""
    is_fresh: bool
    """What the camera sends for it may still be on its way."""


def ask(connection: Connection, device: str, kind: RequestKind, view_id: float | None, now: float) -> None:
    """While one still waits for its reply, asking again changes nothing."""
    if RequestStatus(kind, "waiting", True) not in recent_requests(connection, device, now):
        request = {"id": secrets.randbits(48), "asked": now, "view_id": view_id, "sent": False, "outcome": None}
        row = request | {"device": device, "kind": kind}
        insert_rows(connection, requests, [row], lambda new: {name: new[name] for name in request})


def recent_requests(connection: Connection, device: str, now: float) -> list[RequestStatus]:
    query = select(requests).where(requests.c.device == device, requests.c.asked > now - SHOWN_SECONDS)
    rows = ((row, now - row.asked < PATIENCE_SECONDS) for row in connection.execute(query.order_by("asked")))
    return [
        RequestStatus(row.kind, row.outcome or ("waiting" if fresh else "unanswered"), fresh) for row, fresh in rows
    ]


def take_unsent(engine: Engine, now: float) -> list[tuple[str, CameraRequest]]:
    """Each with its device. Only one collector gets it."""
    due = ~requests.c.sent & (requests.c.asked > now - PATIENCE_SECONDS)
    with engine.connect() as connection:
        if not connection.scalar(select(select(requests).where(due).exists())):
            return []
    with engine.begin() as connection:
        rows = connection.execute(requests.update().where(due).values(sent=True).returning(requests)).all()
    return [(row.device, CameraRequest(id=row.id, kind=row.kind, view_id=row.view_id)) for row in rows]


def read_reply(arrival: Arrival) -> tuple[str, CameraReply]:
    if "\0" in arrival.sender:
        raise ValueError("has no device's topic")
    return arrival.sender, CameraReply.model_validate_json(arrival.payload)


def store_reply(connection: Connection, device: str, reply: CameraReply) -> None:
    answered = requests.update().where(requests.c.device == device, requests.c.id == reply.id)
    connection.execute(answered.values(outcome=reply.outcome))
