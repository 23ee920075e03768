"""`collect`: a collector with its database, dashboard and alerts and, unless it is given one, a broker."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from sqlalchemy.exc import DBAPIError

from sightcheck.fleet.alerts.notifier import Notifier
from sightcheck.fleet.alerts.watch import CHECK_SECONDS, check_fleet
from sightcheck.fleet.alerts.webhook import Webhook
from sightcheck.fleet.audits.upkeep import UPKEEP_SECONDS, AuditUpkeep
from sightcheck.fleet.collector import Collector
from sightcheck.fleet.dashboard.app import collector_app
from sightcheck.fleet.dashboard.comparisons import COMPARE_SECONDS, compare_versions
from sightcheck.fleet.database import database_name, first_line, open_database
from sightcheck.fleet.options import CollectOptions
from sightcheck.fleet.pictures.album import delete_pictures
from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.common.errors import WarnOnce
from sightcheck.runtime.common.systemd import NEVER, notifying
from sightcheck.runtime.common.threads import in_background
from sightcheck.runtime.net.http_server import serve_app

log = logging.getLogger(__name__)

ANY_HOST = "0.0.0.0", "::"
PICTURE_UPKEEP_SECONDS = 10.0


def run_collector(
    options: CollectOptions, on_serving: Callable[[str], None], stop: threading.Event, systemd: bool
) -> None:
    recipients = [
        *(Webhook(url, f"Webhook {number}") for number, url in enumerate(options.webhook, 1)),
        *(Notifier(url, f"Notification {number}") for number, url in enumerate(options.notify, 1)),
    ]
    alert_seconds, threads = min(CHECK_SECONDS, 0.2 + options.alert_wait / 4), list[threading.Thread]()

    def start(name: str, seconds: float, step: Callable[[], bool | None]) -> None:
        threads.append(stack.enter_context(in_background(name, partial(_repeat, name, seconds, step))))

    def alive() -> bool:
        return all(thread.is_alive() for thread in threads)

    with ExitStack() as stack:
        engine = stack.enter_context(open_database(options.db))
        if not options.mqtt:
            from sightcheck.fleet.embedded_broker import embedded_broker

            options = replace(options, mqtt=stack.enter_context(embedded_broker(options.broker_port)))
        collector = Collector(engine, options)
        for recipient in recipients:
            recipient.register(engine)
        start("alerts", alert_seconds, lambda: check_fleet(engine, time.time(), collector.hearing, options.alert_wait))
        start("audits", UPKEEP_SECONDS, AuditUpkeep(engine, options.keep_images_days).step)
        start("comparisons", COMPARE_SECONDS, lambda: compare_versions(engine, time.time()))
        start(
            "pictures",
            PICTURE_UPKEEP_SECONDS,
            lambda: delete_pictures(engine, time.time() - options.keep_images_days * DAY),
        )
        # With connections of its own, no crowd of readers can keep reports from being stored.
        readers = stack.enter_context(open_database(options.db))
        app = collector_app(readers, lambda: collector.hearing, alive, recipients, collector.broker_name)
        port = stack.enter_context(serve_app(app, options.host, options.port, options.token))
        address = _address(options.host, port)
        link = options.public_url or _address(socket.getfqdn() if options.host in ANY_HOST else options.host, port)
        for recipient in recipients:  # each has a thread, so that a dead one delays no other
            recipient.dashboard = link.removesuffix("/") + "/"
            start("notifications", alert_seconds, partial(recipient.send_next, engine))
        log.info("Storing reports in %s. The dashboard is at %s", database_name(engine), address)
        on_serving(address)
        if systemd:
            stack.enter_context(notifying(lambda: time.monotonic() if alive() else NEVER, stop))
        collector.run(stop)


def _address(host: str, port: int) -> str:
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def _repeat(name: str, seconds: float, step: Callable[[], bool | None], stop: threading.Event) -> None:
    """Calls `step` every so many seconds, and again at once while it returns True."""
    warn = WarnOnce(log)
    while not stop.wait(seconds):
        try:
            while step() and not stop.is_set():
                pass
            warn.reset()
        except DBAPIError as error:
            warn("The %s cannot use the database (%s). Retrying.", name, first_line(error), about=first_line(error))
