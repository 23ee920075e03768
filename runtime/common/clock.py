"""Time that goes on while a device sleeps or is switched off."""

import math
import time
from pathlib import Path
from typing import NamedTuple

DAY = 86_400
EARLIEST_CLOCK = 1_577_836_800
"""The start of 2020. A clock that reads less was never set."""
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
TOLERANCE_SECONDS = 60.0


def uptime() -> float:
    """Seconds that go on counting while the device sleeps, where the system has such a clock."""
    boot_time = getattr(time, "CLOCK_BOOTTIME", None)
    return time.monotonic() if boot_time is None else time.clock_gettime(boot_time)


class Moment(NamedTuple):
    calendar: float
    uptime: float
    boot: str

    @classmethod
    def now(cls) -> "Moment":
        return cls(time.time(), uptime(), BOOT_ID.read_text() if BOOT_ID.exists() else "")

    def since(self, then: "Moment") -> float:
        """The longer reading where clocks differ, so that nothing passes for fresh. Infinite if none can tell."""
        by_calendar = self.calendar - then.calendar
        if self.boot == then.boot and self.uptime >= then.uptime:
            return max(by_calendar, self.uptime - then.uptime)
        is_credible = then.calendar > EARLIEST_CLOCK and by_calendar > self.uptime - TOLERANCE_SECONDS
        return max(by_calendar, self.uptime) if is_credible else math.inf
