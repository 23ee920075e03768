"""An alert: how it is stored, and how it reads."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from sqlalchemy import Connection

from sightcheck.fleet.alerts.schema import alerts
from sightcheck.fleet.bulk import Row

MAX_ALERTS = 10_000
STORED_NAMES, SPOKEN_NAMES = 1000, 5
CHAT_LENGTH = 1000
"""PagerDuty refuses over 1,024 characters and Discord over 2,000, and a refused alert is dropped."""
HEADLINES = {
    "alarm": "Accuracy alarm",
    "silent": "Silent",
    "blind": "No frames",
    "view": "The camera has lost its view",
    "collapsed": "A rare class is no longer found",
    "recovered": "Recovered",
    "floor lowered": "The alarm has ended only because its floor was lowered",
    "new view": "The changed view now counts as the usual one",
    "audit": "Audits contradict the label-free estimate",
    "audit over": "Audits no longer contradict the label-free estimate",
    "outage": "No collector hears the MQTT broker, so no device is being watched",
    "outage over": "A collector hears the MQTT broker again",
}
GOOD_NEWS = ("recovered", "audit over", "outage over")


class Group(NamedTuple):
    """What the devices in one alert have in common."""

    kind: str
    site: str | None = None
    cause: str | None = None


def add_alert(connection: Connection, group: Group, names: Sequence[str], now: float) -> None:
    """Call it with the `watch` row locked, so that alerts are committed in the order of their ids."""
    values = group._asdict() | {"time": now, "total": len(names), "devices": sorted(names)[:STORED_NAMES]}
    newest = connection.execute(alerts.insert().returning(alerts.c.id), values).scalar_one()
    connection.execute(alerts.delete().where(alerts.c.id <= newest - MAX_ALERTS))


def describe(alert: Row) -> str:
    text = HEADLINES[alert["kind"]]
    if alert["cause"]:
        text += f" ({alert['cause']})"
    if alert["site"]:
        text += f" at {alert['site']}"
    if alert["devices"]:
        text += ": " + ", ".join(alert["devices"][:SPOKEN_NAMES])
    if alert["total"] > SPOKEN_NAMES:
        text += f" and {alert['total'] - SPOKEN_NAMES:,} more"
    return text


def page_of(alert: Row) -> str:
    """Where the dashboard shows what it is about, from the dashboard's own address."""
    path, query = ("device", {"id": alert["devices"][0]}) if alert["total"] == 1 else ("", {"site": alert["site"]})
    # A chat takes a link's last dot or dash for punctuation.
    encoded = re.sub(r"[-._~]$", lambda last: f"%{ord(last[0]):X}", urlencode(query))
    return f"{path}?{encoded}" if all(query.values()) else ""


def for_chat(alert: Row, link: str) -> str:
    """An unseen space keeps a device's name from calling @everyone or becoming a link."""
    text = re.sub(r"[@<\]]", "\\g<0>\N{ZERO WIDTH SPACE}", describe(alert))
    ending = f" {link}" if len(link) <= CHAT_LENGTH // 2 else ""
    room = CHAT_LENGTH - len(ending)
    return (text if len(text) <= room else text[: room - 1] + "…") + ending
