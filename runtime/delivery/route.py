"""The way of a device's reports out of the frame loop: to the disk, then to the caller and the broker."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.state_folder import default_state_folder
from sightcheck.runtime.delivery.broadcast import Broadcast
from sightcheck.runtime.delivery.home_assistant import HomeAssistant
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.delivery.outbox import Outbox, outbox_path
from sightcheck.runtime.delivery.request_desk import RequestDesk
from sightcheck.runtime.delivery.result_relay import relaying
from sightcheck.runtime.delivery.uplink import Extras, Uplink
from sightcheck.runtime.messages.audit_sample import MAX_WAITING
from sightcheck.runtime.messages.figures import BY_CLASS
from sightcheck.runtime.messages.pictures import MAX_WAITING_SETS
from sightcheck.runtime.messages.protocol import MAX_NAME_LENGTH, MAX_REPORT_BYTES
from sightcheck.runtime.messages.report import DeviceReport, TerseReport
from sightcheck.runtime.net.mqtt import Broker


class Delivery:
    def __init__(
        self,
        outbox: Outbox[DeviceReport] | None,
        on_report: Callable[[DeviceReport], None],
        extras: Extras,
        report_bytes: int = MAX_REPORT_BYTES,
    ) -> None:
        self._outbox, self._on_report, self.extras, self._report_bytes = outbox, on_report, extras, report_bytes

    @property
    def dropped(self) -> int:
        return self._outbox.dropped if self._outbox else 0

    def turn(self, report: DeviceReport | None) -> None:
        """For each turn of the frame loop. Takes the new report if there is one, and passes on those now safe."""
        if report and self.extras.home_assistant:
            self.extras.home_assistant.tell(report)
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
    options: ReportOptions,
    on_report: Callable[[DeviceReport], None],
    audits: bool = False,
    patient: bool = False,
    results: Broadcast | None = None,
    pictures: bool = False,
    takes_requests: bool = False,
) -> Iterator[Delivery]:
    """Images leave too with `audits` or `pictures`, as do any `results`. A `patient` run waits for its connection."""
    device = options.name
    if not (options.mqtt or options.state):
        if audits or pictures:
            option = "--audit-budget" if audits else "--send-pictures"
            raise SightcheckError(f"{option} takes frames for a collector: give --mqtt too.")
        yield Delivery(None, on_report, Extras())
        return
    if not device:
        raise SightcheckError("The device has no name: give one with --id.")
    require_name("--id", device)
    require_name("--site", options.site or "")
    broker = Broker(options) if options.mqtt else None
    with ExitStack() as stack:
        path = outbox_path(options.state or default_state_folder(), device)
        outbox = stack.enter_context(Outbox[DeviceReport](path, options.outbox_size, chosen=bool(options.state)))

        def open_images(suffix: str, size: int) -> Outbox[Any]:
            return stack.enter_context(Outbox[Any](path.with_suffix(suffix), size, False, chosen=bool(options.state)))

        extras = Extras(
            samples=open_images(".samples", MAX_WAITING) if audits else None,
            pictures=open_images(".pictures", MAX_WAITING_SETS) if pictures else None,
            results=stack.enter_context(relaying(results, device)) if broker and results else None,
            desk=RequestDesk(device) if takes_requests else None,
            home_assistant=HomeAssistant(device) if options.home_assistant else None,
        )
        if broker:
            stack.enter_context(Uplink(broker, device, outbox, extras, patient))
        yield (delivery := Delivery(outbox, on_report, extras, options.report_bytes if broker else MAX_REPORT_BYTES))
        outbox.finish()
        delivery.turn(None)
    delivery.turn(None)  # what the disk refused, a collector may have taken at the last moment


def shorten(report: DeviceReport, size: int) -> DeviceReport:
    """Leave the best classes out of the figures by class until the report has `size` bytes."""
    if len(report.model_dump_json().encode()) <= size:
        return report
    if report.candidate:
        report = TerseReport.model_construct(**dict(report))
    tables = {field: table for field in BY_CLASS if (table := getattr(report, field))}
    figures = {name: figure for table in tables.values() for name, figure in table.items()}
    figures |= {name: each.f1.estimate for name, each in report.figures_by_class.items()}
    weakest_first = sorted(figures, key=figures.__getitem__)

    def keeping(count: int) -> DeviceReport:
        names = weakest_first[:count]
        kept = {field: {name: table[name] for name in names if name in table} for field, table in tables.items()}
        if whole := report.figures_by_class:
            own = {"classes": {name: whole[name] for name in names if name in whole}}
            kept[report.task] = getattr(report, report.task).model_copy(update=own)
        return report.model_copy(update=kept | {"classes_left_out": len(figures) - count})

    too_many = bisect_right(range(len(figures)), size, key=lambda count: len(keeping(count).model_dump_json().encode()))
    return keeping(max(too_many - 1, 0))
