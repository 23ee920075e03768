"""A daily budget of frames. It grows evenly through each UTC day, so that every hour has its chance."""

import os
from contextlib import suppress
from pathlib import Path

from sightcheck.runtime.errors import SightcheckError

DAY = 86_400
MAX_BUDGET = 10_000


class Budget:
    def __init__(self, per_day: int, path: Path, now: float) -> None:
        if not 0 < per_day <= MAX_BUDGET:
            raise SightcheckError(f"--audit-budget is {per_day}: give from 0 to {MAX_BUDGET:,} frames a day.")
        self._per_day, self._path = per_day, path
        try:
            self._day, self._spent = map(int, path.read_bytes().split())
        except (FileNotFoundError, NotADirectoryError):
            self._day, self._spent = 0, 0
        except (ValueError, OSError):  # what it had spent is unknown, so it may be all that it had
            self._day, self._spent = int(now // DAY), self.slot(now) % per_day + 1
            with suppress(OSError):
                self.save()

    def slot(self, now: float) -> int:
        """Each slot adds one frame to its day's budget."""
        return int(now * self._per_day // DAY)

    def available(self, slot: int) -> int:
        day, index = divmod(slot, self._per_day)
        return max(0, index + 1 - (self._spent if day == self._day else 0))

    def spend(self, slot: int, count: int) -> None:
        day = slot // self._per_day
        self._day, self._spent = day, count + (self._spent if day == self._day else 0)

    def save(self) -> None:
        with self._path.open("w") as file:
            print(self._day, self._spent, file=file, flush=True)
            os.fsync(file.fileno())
