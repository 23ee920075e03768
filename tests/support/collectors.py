"""A whole collector in a thread, and a broker under the shipped ACL."""

import queue
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from broker import mosquitto
from http_client import ask
from processes import PATIENCE_SECONDS, wait_until

from sightcheck import api

ACLS = Path(__file__).parents[2] / "fleet/mosquitto"


def guarded_broker(folder):
    """It takes any user name without a password."""
    (folder / "acl").write_text((ACLS / "devices.acl").read_text() + (ACLS / "collectors.acl").read_text())
    return mosquitto(settings=f"allow_anonymous true\nacl_file {folder}/acl")


@contextmanager
def collector(**options):
    stop, addresses = threading.Event(), queue.Queue()
    thread = threading.Thread(
        target=api.collect, kwargs=options | {"stop": stop, "port": 0, "on_serving": addresses.put}
    )
    thread.start()
    try:
        home = addresses.get(timeout=PATIENCE_SECONDS)
        wait_until(lambda: "does not hear" not in ask(urlsplit(home).port, "/").text)
        yield home
    finally:
        stop.set()
        thread.join()
