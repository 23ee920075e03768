"""The options that say who reports, how often, and where the reports wait."""

import socket
from typing import Annotated

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.options import Help
from sightcheck.runtime.common.state_folder import StateOptions
from sightcheck.runtime.messages.protocol import MAX_REPORT_BYTES, MAX_SECONDS
from sightcheck.runtime.net.options import BrokerOptions


class ReportOptions(BrokerOptions, StateOptions):
    """With neither a broker nor a state folder, nobody would ever fetch the reports, so none are kept."""

    heading = "Reports"

    id: Annotated[str | None, Help("The device's name.", shown_default="the host name")] = None
    site: Annotated[str | None, Help("The site's name.")] = None
    report_every: Annotated[float, Help("Seconds between reports.")] = 60
    max_silence: Annotated[float | None, Help("Seconds that it may be offline without an alert.")] = None
    outbox_size: Annotated[int, Help("The most reports kept for a collector.")] = 600_000
    """A year of one report a minute, and 200 changes of status a day."""
    report_bytes: Annotated[int, Help("Send only as many classes as fit in this.")] = 1300
    """One a minute and 200 changes of status, with what MQTT, TLS and TCP add, stay under 3 MB a day."""
    home_assistant: Annotated[bool, Help("Appear in Home Assistant, by its MQTT discovery.")] = False

    def check(self) -> None:
        if self.home_assistant and not self.mqtt:
            raise SightcheckError("--home-assistant speaks through a broker: give --mqtt too.")
        if not 0 <= self.report_bytes <= MAX_REPORT_BYTES:
            raise SightcheckError(f"--report-bytes is {self.report_bytes}: give a number from 0 to {MAX_REPORT_BYTES}.")
        if not self.report_every > 0:
            raise SightcheckError(f"--report-every is {self.report_every}: give a number of seconds above 0.")
        if self.max_silence is not None and not self.max_silence > self.report_every:
            raise SightcheckError(
                f"--max-silence is {self.max_silence:g}: give more than the {self.report_every:g} s between reports."
            )

    @property
    def name(self) -> str:
        return socket.gethostname() if self.id is None else self.id

    @property
    def pace(self) -> dict[str, float]:
        """The report's fields that tell the fleet when to expect the next one."""
        silence = self.max_silence or max(300, 5 * self.report_every)
        return {"report_every": min(self.report_every, MAX_SECONDS), "max_silence": min(silence, MAX_SECONDS)}
