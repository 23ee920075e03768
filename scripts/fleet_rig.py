"""What the fleet's trials share: real servers on loopback, simulated reports, and a link that can be cut."""

import argparse
import os
import random
import selectors
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path

from sqlalchemy import Engine, func, select

from sightcheck.fleet import schema
from sightcheck.runtime.delivery.outbox import outbox_path
from sightcheck.runtime.delivery.outbox_file import OutboxFile
from sightcheck.runtime.messages.report import DeviceReport

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from broker import mosquitto, subscriber
from postgres import postgres
from processes import free_port, running

__all__ = ["free_port", "mosquitto", "running", "subscriber"]

FRAMES = 1800
CLASSES = ["car", "van", "truck", "bus", "tram", "bicycle", "motorcycle", "pedestrian", "trailer", "tractor"]


def simulated_report(device: str, boot: str, sequence: int) -> DeviceReport:
    """As large as a real one of a camera that sees ten classes."""
    estimate = random.uniform(0.8, 0.95)
    interval = {"estimate": estimate, "low": estimate - 0.05, "high": estimate + 0.04}
    return DeviceReport.model_validate(
        {
            "device": device,
            "site": "north",
            "source": "rtsp://camera/live",
            "boot": boot,
            "sequence": sequence,
            "time": datetime.now(timezone.utc),
            "uptime": 60.0123 * sequence,
            "report_every": 60,
            "max_silence": 300,
            "model": "traffic-7be1c9d2",
            "backend": "cpu",
            "frames": 300,
            "effective_frames": 142,
            "accuracy": interval | {"baseline": 0.9312, "floor": 0.8312, "alarm": False},
            "shift": {"status": "stable", "cause": None, "frechet_distance": 0.1234},
            "precision": dict.fromkeys(CLASSES, estimate),
            "broken": {"algorithm": 21},
            "since_last": {"frames": FRAMES, "expected_right": FRAMES * estimate, "unreadable": 0, "dropped": 0},
        }
    )


def add_database_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--db", default="sqlite", help="sqlite, postgresql, or the URL of an empty database")


@contextmanager
def scratch(database: str) -> Iterator[tuple[Path, str]]:
    """Yields a temporary folder and the database's URL."""
    with tempfile.TemporaryDirectory() as folder:
        if database == "postgresql":
            with postgres() as server:
                yield Path(folder), server.new_database()
        else:
            yield Path(folder), f"sqlite:///{folder}/fleet.sqlite" if database == "sqlite" else database


def collector(*options: object) -> AbstractContextManager[subprocess.Popen[bytes]]:
    os.environ["SIGHTCHECK_PORT"] = "0"
    return running(sys.executable, "-m", "sightcheck", "collect", *options)


def stored(engine: Engine) -> tuple[int, int, int]:
    """The reports' rows, their distinct identities, and how many the hourly sums have counted."""
    table = schema.reports.c
    identities = select(table.device, table.boot, table.sequence).distinct().subquery()
    counts = [select(func.count()).select_from(source) for source in (schema.reports, identities)]
    with engine.connect() as connection:
        rows, distinct = (connection.scalar(count) or 0 for count in counts)
        return rows, distinct, int(connection.scalar(select(func.sum(schema.hours.c.frames))) or 0) // FRAMES


def left_in_outbox(state: Path, device: str) -> int:
    file = OutboxFile(outbox_path(state, device))
    file.close()
    return file.count


class Link:
    """Relays connections to a port on loopback. While it is cut, what is sent vanishes without a sign."""

    def __init__(self, port: int) -> None:
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.cut = False
        self.clients: list[socket.socket] = []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            self.clients.append(client := self._listener.accept()[0])
            threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        with (
            suppress(OSError),
            client,
            socket.create_connection(("127.0.0.1", self._target)) as server,
            selectors.DefaultSelector() as selector,
        ):
            selector.register(client, selectors.EVENT_READ, (client, server))
            selector.register(server, selectors.EVENT_READ, (server, client))
            broken = False
            while self.cut or not broken:
                for key, _ in selector.select(0.1):
                    source, destination = key.data
                    if not (data := source.recv(65536)):
                        return
                    if not (broken := broken or self.cut):
                        destination.sendall(data)
