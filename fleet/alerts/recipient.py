"""Delivering the stored alerts to one URL, in order, until it takes them."""

import hashlib
import logging
import time
from abc import ABC, abstractmethod
from typing import Any

from sqlalchemy import Connection, Engine, func, select

from sightcheck.fleet.alerts.messages import page_of
from sightcheck.fleet.alerts.schema import alerts, webhooks
from sightcheck.fleet.bulk import Row, insert_rows
from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.common.threads import Backoff

log = logging.getLogger(__name__)

LEASE_SECONDS = 120.0
"""If a collector dies while it sends, another one takes over after this long."""
LONGEST_RETRY_SECONDS = 300.0
GIVE_UP_SECONDS = DAY
REFUSED_FOR_GOOD = ("HTTP 400", "HTTP 413", "HTTP 422")
"""These answers blame the alert itself, which must not hold up those behind it."""


class Recipient(ABC):
    """Any part of the URL may be a secret, so logs and pages know it by `name`, and the database by its hash."""

    def __init__(self, url: str, name: str) -> None:
        self.name, self._key = name, hashlib.sha256(url.encode()).hexdigest()
        self.dashboard = ""
        """Its address, once it is served."""

    def register(self, engine: Engine) -> None:
        """A URL that is new to the database gets only the alerts from now on."""
        with engine.begin() as connection:
            newest = connection.scalar(select(func.max(alerts.c.id))) or 0
            insert_rows(connection, webhooks, [{"key": self._key, "sent": newest, "due": 0, "failures": 0}])

    def progress(self, connection: Connection) -> Any:
        """Its row, with the number of alerts `waiting`."""
        waiting = select(func.count()).where(alerts.c.id > webhooks.c.sent).correlate(webhooks).label("waiting")
        return connection.execute(select(webhooks, waiting).where(webhooks.c.key == self._key)).one()

    def send_next(self, engine: Engine, now: float | None = None) -> bool:
        """Try the oldest alert that waits. True if it is done with."""
        ours, now = webhooks.c.key == self._key, now or time.time()
        with engine.begin() as connection:
            hook = connection.execute(select(webhooks).where(ours)).one()
            alert = connection.execute(select(alerts).where(alerts.c.id > hook.sent).order_by("id").limit(1)).first()
            lease = webhooks.update().where(ours, webhooks.c.sent == hook.sent, webhooks.c.due <= now)
            if alert is None or not connection.execute(lease.values(due=now + LEASE_SECONDS)).rowcount:
                return False
        expired = now - alert.time > GIVE_UP_SECONDS
        problem = (
            "over a day late" if expired else self._deliver(alert._asdict(), self.dashboard + page_of(alert._asdict()))
        )
        done = expired or problem is None or problem in REFUSED_FOR_GOOD
        if done:
            changes = {"sent": alert.id, "due": 0, "failures": 0}
        else:
            pause = Backoff(LONGEST_RETRY_SECONDS, failures=hook.failures).pause()
            changes = {"due": now + pause, "failures": hook.failures + 1}
        with engine.begin() as connection:
            connection.execute(
                webhooks.update().where(ours, webhooks.c.sent == hook.sent).values(problem=problem, **changes)
            )
        if problem and (done or problem != hook.problem):
            outcome = "Dropped" if done else "Retrying"
            log.warning("%s did not take alert %d (%s). %s.", self.name, alert.id, problem, outcome)
        return done

    @abstractmethod
    def _deliver(self, alert: Row, link: str) -> str | None:
        """Returns what went wrong, but never in an error's own words, which could repeat the URL."""
