"""What an operator needs to know of a device in trouble: since when, what it sees, and what to do."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from sightcheck.fleet.health import TROUBLES
from sightcheck.fleet.pictures.schema import pictures
from sightcheck.fleet.schema import reports

_ADVICE = {
    ("absent", "stalled"): "Check the camera's power, cable and login, or the program that gives its frames.",
    ("frozen",): "Restart the camera, or the recorder that relays it.",
    ("unreadable",): "Check the card, or the program that writes the files.",
    ("untriggered",): "Check the trigger's sensor.",
    ("covered", "veiled"): "Clean the lens, or clear what stands before it. If it is black, check the lamps.",
    ("defocused",): "Refocus the lens, or dry it.",
    ("moved", "turned", "mirrored"): "Put the camera or its settings back, or accept its new view.",
    ("dark", "overexposed", "light"): "Restore the lighting or the exposure. If it recurs, train on such frames.",
    ("blurred", "noisy", "low contrast", "blocked"): "Check the lens, the gain and the stream's bit rate.",
    ("reversed", "upside down", "swapped channels"): "Check the camera's mounting, its settings and the channel order.",
    ("blinded",): "Look for stripes, noise or blocks in the picture. Check the cable, the gain and the bit rate.",
    ("probe",): "Build your engine again: its outputs differ from the bundle's.",
}
ADVICE_FOR_CAUSE = {cause: advice for causes, advice in _ADVICE.items() for cause in causes}
ADVICE_FOR_STATE = {
    "alarm": "Look at its frames. If the picture is sound, label some and train on them.",
    "silent": "Check the device's power and network. Its reports wait until it is back.",
    "blind": ADVICE_FOR_CAUSE["absent"],
    "view": "Look at the camera's picture, and restore or accept its view.",
    "collapsed": "Pass a known example before the camera. If the model misses it, train on such frames.",
}


class Incident(NamedTuple):
    since: float
    advice: str
    picture: int | None
    """The id of the camera's newest picture, if that came during the trouble."""


def incident_of(connection: Connection, row: Any) -> Incident | None:
    """Takes one of `device_rows`. None if the device needs nobody."""
    if row.state not in TROUBLES:
        return None
    since = row.last_contact if row.state == "silent" else row.trouble_since or _first_reported(connection, row)
    during = pictures.c.device == row.device, pictures.c.role == "now", pictures.c.received >= since
    picture = connection.scalar(select(pictures.c.id).where(*during).order_by(pictures.c.time.desc()).limit(1))
    return Incident(since, advice_for(row.state, row.cause), picture)


def advice_for(state: str, cause: str | None) -> str:
    if state in ("silent", "collapsed") or not cause:  # their cause is the last shift's, which is not the trouble
        return ADVICE_FOR_STATE[state]
    cause = cause.removesuffix(" or class mix")
    if state == "alarm" and cause in ("turned", "mirrored"):  # there is no lost view to accept
        cause = "upside down"
    return ADVICE_FOR_CAUSE.get(cause, ADVICE_FOR_STATE[state])


def _first_reported(connection: Connection, row: Any) -> float:
    """The start of the stored run of reports with this trouble, for a device that does not date its own."""
    own = reports.c.device == row.device
    other = select(reports.c.time).where(own, reports.c.trouble.is_distinct_from(row.trouble))
    before = func.coalesce(other.order_by(reports.c.time.desc()).limit(1).scalar_subquery(), 0)
    first: float | None = connection.scalar(select(func.min(reports.c.time)).where(own, reports.c.time > before))
    return first or row.time
