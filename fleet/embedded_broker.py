"""A broker inside the collector, for devices on the same machine."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from amqtt.broker import Broker
from amqtt.errors import BrokerError
from anyio.from_thread import start_blocking_portal

from sightcheck.runtime.common.errors import SightcheckError

log = logging.getLogger(__name__)


@contextmanager
def embedded_broker(port: int) -> Iterator[str]:
    """Yields the broker's URL. It asks for no login, so it listens on loopback alone."""
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)  # it logs a traceback for each device that vanishes
    with start_blocking_portal() as event_loop:
        broker = event_loop.call(_start, port)
        try:
            yield f"mqtt://127.0.0.1:{port}"
        finally:
            event_loop.call(broker.shutdown)


def _log_dropped(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """An error that escapes amqtt ends one connection, and its client connects again."""
    log.warning("The broker dropped a connection: %r", context.get("exception") or context["message"])


class _Subscriptions(dict[str, Any]):
    """amqtt waits while it walks its topics for a new client, and would drop that client if another subscribed."""

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.keys()))


async def _start(port: int) -> Broker:
    asyncio.get_running_loop().set_exception_handler(_log_dropped)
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
