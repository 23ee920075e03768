"""`collect`: a collector with its database and, unless it is given one, a broker."""

import logging
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field

from sightcheck.fleet.collector import Collector
from sightcheck.fleet.database import database_name, open_database
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.mqtt import Broker, Tls

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    mqtt: str | None = field(repr=False)
    tls: Tls
    broker_port: int
    group: str | None
    db: str | None = field(repr=False)
    keep_days: float


def run_collector(settings: Settings, stop: threading.Event) -> None:
    if settings.group and not settings.mqtt:
        raise SightcheckError("The embedded broker cannot share reports in a --group: give --mqtt a broker that can.")
    with ExitStack() as stack:
        engine = stack.enter_context(open_database(settings.db))
        url = settings.mqtt
        if not url:
            from sightcheck.fleet.embedded_broker import embedded_broker

            url = stack.enter_context(embedded_broker(settings.broker_port))
        collector = Collector(engine, Broker(url, settings.tls), settings.group, settings.keep_days)
        log.info("Storing reports in %s", database_name(engine))
        collector.run(stop)
