"""The device's temperature, as Linux gives it in sysfs."""

import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

SYSFS = Path("/sys/class")
PROCESSOR_DRIVERS = (b"coretemp", b"k10temp")
"""Other chips have inputs with no sensor on them, and reading a disk's can wake it."""
FRESH_SECONDS = 5
COLDEST, HOTTEST = -60, 150


def temperature() -> float | None:
    """The hottest sensor in degrees Celsius, or None without one. Some are slow to read, so a reading lasts a while."""
    return _reading(int(time.monotonic() / FRESH_SECONDS))


@lru_cache(maxsize=1)
def _reading(period: int) -> float | None:
    return hottest(SYSFS)


def hottest(sysfs: Path) -> float | None:
    sensors, readings = list[Path](), []
    with suppress(OSError):
        sensors += sysfs.glob("thermal/thermal_zone*/temp")
        for name in sysfs.glob("hwmon/hwmon*/name"):
            if name.read_bytes().strip() in PROCESSOR_DRIVERS:
                sensors += name.parent.glob("temp*_input")
    for sensor in sensors:
        with suppress(OSError, ValueError):
            # The zone of a block that is switched off can answer EAGAIN, which Python reads as None.
            readings.append(int(sensor.read_bytes() or b"") / 1000)
    return max((round(degrees, 1) for degrees in readings if COLDEST < degrees < HOTTEST), default=None)
