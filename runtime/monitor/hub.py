"""One outbox, MQTT connection and port for several monitors. Its own thread does all that may wait."""

import atexit
import logging
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Any

from sightcheck.runtime.common.clock import uptime
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.options import takes
from sightcheck.runtime.common.threads import pause
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.delivery.route import deliver, require_name
from sightcheck.runtime.messages.protocol import MONITOR_SEPARATOR
from sightcheck.runtime.messages.report import DeviceReport
from sightcheck.runtime.monitor.stall_watch import StallWatch
from sightcheck.runtime.net.options import ServerOptions
from sightcheck.runtime.session.camera_session import CameraModel, CameraSession
from sightcheck.runtime.session.reporter import ASSESS_SECONDS, Reporter
from sightcheck.runtime.session.rest_api import serve

log = logging.getLogger(__name__)


class HubOptions(ReportOptions, ServerOptions):
    """Those of `run` that concern no single camera."""


class Hub(AbstractContextManager["Hub"]):
    """Reports for each `Monitor(..., hub=hub, name=NAME)` as the device `ID:NAME`. The options are those of `run`."""

    @takes(HubOptions)
    def __init__(
        self, id: str | None = None, *, on_report: Callable[[DeviceReport], None] = lambda report: None, **options: Any
    ) -> None:
        self._options = HubOptions(id=id, **options)
        self._reporters: list[Reporter] = []
        self._stalls: list[StallWatch] = []
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._made: list[DeviceReport | None] = []
        self.port = self._options.port
        """The port that the hub serves on, also where 0 asked for any."""
        with ExitStack() as stack:
            if self.port is not None:
                self.port = stack.enter_context(serve(self._reporters, self._options))
            self._delivery = stack.enter_context(deliver(self._options, _guarded(on_report)))
            self._open = stack.pop_all()
        self._thread = threading.Thread(target=self._report, name="sightcheck-hub", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Sends a last report for each monitor. It is also called as the program ends."""
        atexit.unregister(self.close)
        self._closing.set()
        self._thread.join()
        self._open.close()

    def add(self, name: str, session: CameraSession, stall: StallWatch) -> Reporter:
        """For `Monitor`."""
        device = f"{self._options.name}{MONITOR_SEPARATOR}{name}"
        require_name("The hub's id with the monitor's name", device)
        with self._lock:
            if self._closing.is_set():
                raise SightcheckError("The hub is closed: make a new one.")
            if not name or any(each.name == device for each in self._reporters):
                raise SightcheckError(f"The monitor's name {name!r} is empty or taken: give each its own `name`.")
            self._reporters.append(Reporter(session, replace(self._options, id=device)))
            self._stalls.append(stall)
            return self._reporters[-1]

    def change_model(self, reporter: Reporter, model: CameraModel) -> DeviceReport:
        """For `Monitor`. Gives the old model's last report, which the hub's thread then sends."""
        with self._lock:
            self._made.append(last := reporter.next_report())
            reporter.session.change_model(model)
        return last

    def _report(self) -> None:
        closing = False
        while not closing:
            closing = pause(ASSESS_SECONDS, self._closing)
            with self._lock:  # so that they leave in the order of their numbers
                made, self._made = self._made, []
                for reporter, stall in zip(self._reporters, self._stalls, strict=True):
                    stall.check()
                    reporter.outbox_dropped = self._delivery.dropped
                    made += [reporter.due_report(uptime()), reporter.next_report() if closing else None]
            for report in made:
                self._delivery.turn(report)


def _guarded(on_report: Callable[[DeviceReport], None]) -> Callable[[DeviceReport], None]:
    def call(report: DeviceReport) -> None:
        try:
            on_report(report)
        except Exception:  # nobody waits for this thread's result, and the fleet must still hear
            log.exception("on_report failed.")

    return call
