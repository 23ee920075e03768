"""The way of a device's reports out of the frame loop: to the disk, then to the caller and the broker."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.mqtt import Broker, Tls
from sightcheck.runtime.outbox import Outbox, outbox_path
from sightcheck.runtime.protocol import MAX_NAME_LENGTH, MAX_REPORT_BYTES
from sightcheck.runtime.report import DeviceReport
from sightcheck.runtime.report_size import shorten
from sightcheck.runtime.sampling.sample import MAX_WAITING, Sample
from sightcheck.runtime.state import DEFAULT_OUTBOX_SIZE, DEFAULT_REPORT_BYTES, default_state_folder
from sightcheck.runtime.uplink import Uplink


@dataclass(frozen=True)
class Route:
    """With neither a broker nor a state folder, nobody would ever fetch the reports, so none are kept."""

    mqtt: str | None = field(default=None, repr=False)
    tls: Tls = field(default_factory=Tls)
    state: Path | None = None
    outbox_size: int = DEFAULT_OUTBOX_SIZE
    audit_budget: int = 0
    """Frames a day that may leave the device."""
    patient: bool = False
    """A run that ends at once must give its connection time to come up."""
    report_bytes: int = DEFAULT_REPORT_BYTES

    def __post_init__(self) -> None:
        if not 0 <= self.report_bytes <= MAX_REPORT_BYTES:
            raise SightcheckError(f"--report-bytes is {self.report_bytes}: give a number from 0 to {MAX_REPORT_BYTES}.")


class Delivery:
    def __init__(
        self,
        outbox: Outbox[DeviceReport] | None,
        on_report: Callable[[DeviceReport], None],
        samples: Outbox[Sample] | None = None,
        report_bytes: int = MAX_REPORT_BYTES,
    ) -> None:
        self._outbox, self._on_report, self.samples, self._report_bytes = outbox, on_report, samples, report_bytes

    @property
    def dropped(self) -> int:
        return self._outbox.dropped if self._outbox else 0

    def turn(self, report: DeviceReport | None) -> None:
        """For each turn of the frame loop. Takes the new report if there is one, and passes on those now safe."""
        if self._outbox:
            if report:
                self._outbox.add(shorten(report, self._report_bytes))
            for stored in self._outbox.safe():
                self._on_report(stored)
        elif report:
            self._on_report(report)


def require_name(option: str, name: str) -> None:
    """A collector would set aside every report with another."""
    if len(name) > MAX_NAME_LENGTH or "\0" in name or name != name.encode(errors="replace").decode():
        raise SightcheckError(f"{option} is no text of up to {MAX_NAME_LENGTH} characters: give another name.")


@contextmanager
def deliver(
    route: Route, device: str, site: str | None, on_report: Callable[[DeviceReport], None]
) -> Iterator[Delivery]:
    if not (route.mqtt or route.state):
        if route.audit_budget:
            raise SightcheckError("--audit-budget draws frames for a collector: give --mqtt too.")
        yield Delivery(None, on_report)
        return
    if not device:
        raise SightcheckError("The device has no name: give one with --id.")
    require_name("--id", device)
    require_name("--site", site or "")
    broker = Broker(route.mqtt, route.tls) if route.mqtt else None
    with ExitStack() as stack:
        path = outbox_path(route.state or default_state_folder(), device)
        outbox = stack.enter_context(Outbox[DeviceReport](path, route.outbox_size, chosen=bool(route.state)))
        samples = None
        if route.audit_budget:
            samples = Outbox[Sample](path.with_suffix(".samples"), MAX_WAITING, urgent=False, chosen=bool(route.state))
            stack.enter_context(samples)
        if broker:
            stack.enter_context(Uplink(broker, device, outbox, samples, route.patient))
        yield (delivery := Delivery(outbox, on_report, samples, route.report_bytes if broker else MAX_REPORT_BYTES))
        outbox.finish()
        delivery.turn(None)
    delivery.turn(None)  # what the disk refused, a collector may have taken at the last moment
