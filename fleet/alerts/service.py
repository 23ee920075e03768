"""The threads that watch the fleet and feed the webhooks."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from sightcheck.fleet.alerts.watch import LOOK_SECONDS, look
from sightcheck.fleet.alerts.webhook import Webhook
from sightcheck.fleet.database import first_line
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.warn_once import WarnOnce

log = logging.getLogger(__name__)


class Alerting:
    """Runs while entered. Each webhook has a thread, so that a dead one delays no other."""

    def __init__(self, engine: Engine, hearing: Callable[[], bool], urls: Sequence[str], wait: float) -> None:
        if not 0 <= wait < math.inf:
            raise SightcheckError(f"--alert-wait is {wait}: give a number of seconds from 0 up.")
        self.webhooks = [Webhook(url, f"Webhook {number}") for number, url in enumerate(urls, 1)]
        self._engine, self._hearing, self._wait = engine, hearing, wait
        self._stop = threading.Event()
        steps = [self._look, *(partial(self._send, webhook) for webhook in self.webhooks)]
        self._threads = [
            threading.Thread(target=self._repeat, args=(step,), name="sightcheck-alerts", daemon=True) for step in steps
        ]

    def __enter__(self) -> "Alerting":
        for webhook in self.webhooks:
            webhook.register(self._engine)
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()  # a post that was not recorded would be sent again

    def alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def _look(self) -> None:
        look(self._engine, time.time(), self._hearing(), self._wait)

    def _send(self, webhook: Webhook) -> None:
        while not self._stop.is_set() and webhook.send_next(self._engine, time.time()):
            pass

    def _repeat(self, step: Callable[[], None]) -> None:
        warn = WarnOnce(log)
        while not self._stop.wait(min(LOOK_SECONDS, 0.2 + self._wait / 4)):
            try:
                step()
                warn.reset()
            except DBAPIError as error:
                warn("Alerts cannot use the database (%s). Retrying.", first_line(error), about=first_line(error))
