"""A broker inside the collector, for devices on the same machine."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker
from amqtt.errors import BrokerError

from sightcheck.runtime.errors import SightcheckError


@contextmanager
def embedded_broker(port: int) -> Iterator[str]:
    """Yields its URL. It asks for no login, so it listens on loopback alone."""
    if not 0 < port <= 65535:
        raise SightcheckError(f"There is no port {port}: give --broker-port a number from 1 to 65535.")
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)  # it logs a traceback for each device that vanishes
    loop = asyncio.new_event_loop()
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
    return broker
