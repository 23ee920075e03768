"""`collect`: a collector with its database, dashboard and alerts and, unless it is given one, a broker."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from sightcheck.fleet.alerts.service import Alerting
from sightcheck.fleet.audits.service import auditing
from sightcheck.fleet.collector import Collector
from sightcheck.fleet.dashboard.app import collector_app
from sightcheck.fleet.database import database_name, open_database
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.systemd import NEVER, notifying
from sightcheck.runtime.net.http_server import serve_app
from sightcheck.runtime.net.mqtt import Broker
from sightcheck.runtime.net.options import BrokerOptions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CollectorSettings:
    mqtt: str | None = field(repr=False)
    tls: BrokerOptions
    broker_port: int
    group: str | None
    db: str | None = field(repr=False)
    keep_days: float
    host: str
    port: int
    token: str | None = field(repr=False)
    webhooks: Sequence[str] = field(repr=False)
    alert_wait: float
    keep_images_days: float = 14
    systemd: bool = False


def run_collector(settings: CollectorSettings, on_serving: Callable[[str], None], stop: threading.Event) -> None:
    if settings.group and not settings.mqtt:
        raise SightcheckError("The embedded broker cannot share reports in a --group: give --mqtt a broker that can.")
    with ExitStack() as stack:
        engine = stack.enter_context(open_database(settings.db))
        url = settings.mqtt
        if not url:
            from sightcheck.fleet.embedded_broker import embedded_broker

            url = stack.enter_context(embedded_broker(settings.broker_port))
        collector = Collector(engine, Broker(replace(settings.tls, mqtt=url)), settings.group, settings.keep_days)
        alerting = Alerting(engine, lambda: collector.hearing, settings.webhooks, settings.alert_wait)
        audits = stack.enter_context(auditing(engine, settings.keep_images_days))
        # With connections of its own, no crowd of readers can keep reports from being stored.
        for_readers = stack.enter_context(open_database(settings.db))

        def alive() -> bool:
            return alerting.alive() and audits.is_alive()

        app = collector_app(for_readers, lambda: collector.hearing, alive, alerting.webhooks)
        stack.enter_context(alerting)
        port = stack.enter_context(serve_app(app, settings.host, settings.port, settings.token))
        address = f"http://[{settings.host}]:{port}/" if ":" in settings.host else f"http://{settings.host}:{port}/"
        log.info("Storing reports in %s. The dashboard is at %s", database_name(engine), address)
        on_serving(address)
        if settings.systemd:
            stack.enter_context(notifying(lambda: time.monotonic() if alive() else NEVER, stop))
        collector.run(stop)
