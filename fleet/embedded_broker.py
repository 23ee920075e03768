"""A broker inside the collector, for devices on the same machine."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from amqtt.broker import Broker
from amqtt.errors import BrokerError

from sightcheck.runtime.common.errors import SightcheckError

log = logging.getLogger(__name__)


@contextmanager
def embedded_broker(port: int) -> Iterator[str]:
    """Yields its URL. It asks for no login, so it listens on loopback alone."""
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)  # it logs a traceback for each device that vanishes
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(_log_dropped)
    thread = threading.Thread(target=loop.run_forever, name="sightcheck-broker", daemon=True)
    thread.start()
    try:
        broker = asyncio.run_coroutine_threadsafe(_start(port), loop).result()
        try:
            yield f"mqtt://127.0.0.1:{port}"
        finally:
            asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def _log_dropped(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """An error that escapes amqtt ends one connection, and its client connects again."""
    log.warning("The broker dropped a connection: %r", context.get("exception") or context["message"])


class _Subscriptions(dict[str, Any]):
    """amqtt waits while it walks its topics for a new client, and would drop that client if another subscribed."""

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.keys()))


async def _start(port: int) -> Broker:
    broker = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    try:
        await broker.start()
    except BrokerError:
        raise SightcheckError(
            f"Port {port} is in use or reserved: give --mqtt the broker that runs there, or choose a --broker-port."
        ) from None
    broker._subscriptions = _Subscriptions()
    return broker
