"""A daily budget of frames. It grows evenly through each UTC day, so that every hour has its chance."""

from contextlib import suppress
from itertools import chain
from pathlib import Path

from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.common.disk import write_whole
from sightcheck.runtime.common.errors import SightcheckError

MAX_BUDGET = 10_000
DAYS_KEPT = 8


class Budget:
    def __init__(self, per_day: int, path: Path, now: float) -> None:
        if not 0 < per_day <= MAX_BUDGET:
            raise SightcheckError(f"--audit-budget is {per_day}: give from 0 to {MAX_BUDGET:,} frames a day.")
        self._per_day, self._path = per_day, path
        self._spent: dict[int, int] = {}
        """By day, the last one used at the end. A clock that jumps away and back must not renew a day's budget."""
        try:
            numbers = list(map(int, path.read_bytes().split()))
            if not numbers:
                raise ValueError("a write was cut short")
            self._spent = dict(zip(numbers[::2], numbers[1::2], strict=True))
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (ValueError, OSError):  # what it had spent is unknown, so it may be all that it had
            self._spent = {int(now // DAY): self.slot(now) % per_day + 1}
            with suppress(OSError):
                self.save()

    def slot(self, now: float) -> int:
        """Each slot adds one frame to its day's budget."""
        return int(now * self._per_day // DAY)

    def available(self, slot: int) -> int:
        day, index = divmod(slot, self._per_day)
        return max(0, index + 1 - self._spent.get(day, 0))

    def left_today(self, slot: int) -> int:
        return max(0, self._per_day - self._spent.get(slot // self._per_day, 0))

    def spend(self, slot: int, count: int) -> None:
        day = slot // self._per_day
        others = [(each, spent) for each, spent in self._spent.items() if each != day]
        self._spent = dict(others[-DAYS_KEPT:]) | {day: count + self._spent.get(day, 0)}

    def save(self) -> None:
        write_whole(self._path, " ".join(map(str, chain(*self._spent.items()))).encode())
