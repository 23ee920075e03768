"""One outbox, MQTT connection and port for several monitors. Its own thread does all that may wait."""

import atexit
import logging
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from sightcheck.runtime.backend import Backend
from sightcheck.runtime.clock import uptime
from sightcheck.runtime.delivery import Route, deliver, require_name
from sightcheck.runtime.device import ASSESS_SECONDS, Device, Identity
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.loop.reporter import Reporter
from sightcheck.runtime.mqtt import Tls
from sightcheck.runtime.protocol import MONITOR_SEPARATOR, declare_pace
from sightcheck.runtime.report import DeviceReport
from sightcheck.runtime.state import DEFAULT_OUTBOX_SIZE, DEFAULT_REPORT_BYTES
from sightcheck.runtime.stream import Stream
from sightcheck.runtime.threads import pause

log = logging.getLogger(__name__)


class Hub:
    """Reports for each `Monitor(..., hub=hub, name=NAME)` as the device `ID:NAME`. The options are those of `run`."""

    def __init__(
        self,
        id: str | None = None,
        *,
        site: str | None = None,
        mqtt: str | None = None,
        mqtt_ca: Path | str | None = None,
        mqtt_cert: Path | str | None = None,
        mqtt_key: Path | str | None = None,
        state: Path | str | None = None,
        outbox_size: int = DEFAULT_OUTBOX_SIZE,
        report_bytes: int = DEFAULT_REPORT_BYTES,
        max_silence: float | None = None,
        host: str = "127.0.0.1",
        port: int | None = None,
        token: str | None = None,
        report_every: float = 60,
        on_report: Callable[[DeviceReport], None] = lambda report: None,
    ) -> None:
        declare_pace(report_every, max_silence)  # refused now, not with the first monitor
        self._identity = Identity(socket.gethostname() if id is None else id, site, report_every, max_silence)
        self._devices: list[Device] = []
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._made: list[DeviceReport | None] = []
        folder = None if state is None else Path(state)
        route = Route(mqtt, Tls(mqtt_ca, mqtt_cert, mqtt_key), folder, outbox_size, report_bytes=report_bytes)
        self.port = port
        """The one that it serves on, also where 0 asked for any."""
        with ExitStack() as stack:
            if port is not None:
                from sightcheck.runtime.rest import serve  # FastAPI is slow to load

                self.port = stack.enter_context(serve(self._devices, host, port, token))
            self._delivery = stack.enter_context(deliver(route, self._identity.device, site, _guarded(on_report)))
            self._open = stack.pop_all()
        self._thread = threading.Thread(target=self._report, name="sightcheck-hub", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def __enter__(self) -> "Hub":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Sends a last report for each monitor. It is also called as the program ends."""
        atexit.unregister(self.close)
        self._closing.set()
        self._thread.join()
        self._open.close()

    def add(self, name: str, stream: Stream, backend: Backend) -> Device:
        """For `Monitor`."""
        device = f"{self._identity.device}{MONITOR_SEPARATOR}{name}"
        require_name("The hub's id with the monitor's name", device)
        with self._lock:
            if self._closing.is_set():
                raise SightcheckError("The hub is closed: make a new one.")
            if not name or any(each.name == device for each in self._devices):
                raise SightcheckError(f"The monitor's name {name!r} is empty or taken: give each its own `name`.")
            self._devices.append(Reporter(stream, self._identity._replace(device=device), name, backend))
            return self._devices[-1]

    def change_model(self, device: Device, stream: Stream, backend: Backend) -> DeviceReport:
        """For `Monitor`. Gives the old model's last report, which the hub's thread then sends."""
        with self._lock:
            self._made.append(last := device.next_report())
            device.change_model(stream, backend)
        return last

    def _report(self) -> None:
        closing = False
        while not closing:
            closing = pause(ASSESS_SECONDS, self._closing)
            with self._lock:  # so that they leave in the order of their numbers
                made, self._made = self._made, []
                for device in self._devices:
                    device.outbox_dropped = self._delivery.dropped
                    made += [device.due_report(uptime(), 0), device.next_report() if closing else None]
            for report in made:
                self._delivery.turn(report)


def _guarded(on_report: Callable[[DeviceReport], None]) -> Callable[[DeviceReport], None]:
    def call(report: DeviceReport) -> None:
        try:
            on_report(report)
        except Exception:  # nobody waits for this thread's result, and the fleet must still hear
            log.exception("on_report failed.")

    return call
