"""A device's reports on their way to the disk. The frame loop never waits for it, and never sees it fail."""

import hashlib
import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Generic, TypeVar

from sightcheck.runtime.common.clock import uptime
from sightcheck.runtime.common.disk import is_disk_trouble, is_read_only
from sightcheck.runtime.common.errors import SightcheckError, WarnOnce
from sightcheck.runtime.delivery.outbox_file import Entry, OutboxFile
from sightcheck.runtime.delivery.salvage import DamagedOutbox
from sightcheck.runtime.messages.audit_sample import Sample
from sightcheck.runtime.messages.pictures import PictureSet
from sightcheck.runtime.messages.protocol import Acknowledgement, Wait, covers, topic_name
from sightcheck.runtime.messages.report import DeviceReport

log = logging.getLogger(__name__)
Result = TypeVar("Result")
Item = TypeVar("Item", DeviceReport, Sample, PictureSet)

MAX_IN_MEMORY = 1000
LONG_BACKLOG = 1001
"""From this many waiting reports, a run says so, and again at each tenfold. Drawn frames never come to so many."""
NO_COLLECTOR_ADVICE = "Start `sightcheck collect`, or give --outbox-size 1 if you will run none"


def outbox_path(state: Path, device: str) -> Path:
    # The hash tells apart long names, and those that differ only in case.
    name = topic_name(device)
    return state / f"outbox-{name[:64]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}.sqlite"


class Outbox(Generic[Item]):
    """`add`, `safe` and `dropped` are for the frame loop. The rest may wait for the disk."""

    def __init__(self, path: Path, size: int, urgent: bool = True, chosen: bool = True) -> None:
        """Unless `urgent`, nothing is published as it is added: it waits for a collector's round.

        A folder that the user has `chosen` and may not write is a mistake, unless its whole disk is read-only.
        """
        if size < 1:
            raise SightcheckError(f"--outbox-size is {size}: give a number of reports above 0.")
        self.path, self.size, self._chosen = path, size, chosen
        self._began, self._last_made = _clock(), 0
        self._added: deque[tuple[Entry, Item] | None] = deque()
        self._work = threading.Event()
        self._safe: deque[Item] = deque()
        self.unpublished: deque[Entry] = deque(maxlen=MAX_IN_MEMORY if urgent else 0)
        """This run's reports, for the uplink to take. Those that the disk refused are among them."""
        self.dropped = 0

        self._lock = threading.Lock()
        self._file: OutboxFile | None = None
        self._unsaved: list[tuple[Entry, Item]] = []
        self._lost, self._long_backlog = 0, LONG_BACKLOG
        self._warn = WarnOnce(log)
        self._writer = threading.Thread(target=self._write, name="sightcheck-outbox", daemon=True)

    def __enter__(self) -> "Outbox[Item]":
        self._try(lambda file: None, starting=True)
        self._writer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()
        with self._lock:
            if self._unsaved:
                log.warning("Reports lost because %s could not be written: %d.", self.path, len(self._unsaved))
            if self._file:
                self._file.close()

    def add(self, report: Item) -> None:
        self._last_made = max(self._last_made + 1, _clock() - self._began)
        entry = Entry(self._last_made, report.boot, report.sequence, report.model_dump_json().encode())
        self._added.append((entry, report))
        self._work.set()

    def safe(self) -> Iterator[Item]:
        """The reports that have reached the disk, or a collector, since the last call."""
        while self._safe:
            yield self._safe.popleft()

    def finish(self) -> None:
        """Wait until all that was added is written."""
        self._added.append(None)
        self._work.set()
        self._writer.join()

    def waiting(self) -> int:
        with self._lock:
            return len(self._unsaved) + (self._file.count if self._file else 0)

    def newest(self, count: int, before: int | None) -> list[Entry]:
        limit = self._last_made + 1 if before is None else before
        with self._lock:
            unsaved = [entry for entry, _ in reversed(self._unsaved) if entry.made < limit]
            return (unsaved + (self._try(lambda file: file.newest(count, limit)) or []))[:count]

    def wait_of(self, entry: Entry) -> Wait:
        return Wait(max(0, _clock() - self._began - entry.made) / 1e6, exact=entry.made > 0)

    def acknowledge(self, acknowledgement: Acknowledgement) -> bool:
        """False if the file could not be changed, so that it still offers these reports."""
        with self._lock:
            unsaved, self._unsaved = self._unsaved, []
            for entry, report in unsaved:
                if covers(acknowledgement, entry.boot, entry.sequence):
                    self._safe.append(report)
                else:
                    self._unsaved.append((entry, report))
            return self._try(lambda file: file.delete(acknowledgement)) is not None or not self._file

    def _write(self) -> None:
        while self._work.wait():
            self._work.clear()
            added = [self._added.popleft() for _ in range(len(self._added))]
            new = list(filter(None, added))
            with self._lock:
                self._unsaved += new
                self._try(self._save)
                self._lost += max(0, len(self._unsaved) - MAX_IN_MEMORY)
                del self._unsaved[:-MAX_IN_MEMORY]
                self.dropped = self._lost + (self._file.dropped if self._file else 0)
                self.unpublished += [entry for entry, _ in new]
            if None in added:
                return

    def _save(self, file: OutboxFile) -> None:
        if self.size > 1 and file.count < self.size < file.count + len(self._unsaved) + 1:
            log.warning("The outbox is full with %d reports: the oldest will be dropped.", self.size)
        file.append([entry for entry, _ in self._unsaved], self.size, self._lost)
        self._safe += [report for _, report in self._unsaved]
        self._unsaved, self._lost = [], 0
        self._warn.reset()
        if file.count >= self._long_backlog:
            self._long_backlog = 10 * file.count
            message = "No collector has taken the %d reports in %s, which keeps up to %d. %s."
            log.warning(message, file.count, self.path, self.size, NO_COLLECTOR_ADVICE)

    def _try(self, action: Callable[[OutboxFile], Result], starting: bool = False) -> Result | None:
        try:
            self._file = self._file or OutboxFile(self.path)
            self.dropped = self._lost + self._file.dropped
            return action(self._file)
        except (OSError, sqlite3.Error) as error:
            if type(error) is sqlite3.DatabaseError:
                self._replace_damaged(error)
                return None
            if starting and (is_read_only(self.path) or not is_disk_trouble(error)):
                self._do_without_disk(error)
                return None
            self._warn("Cannot write %s (%s). Reports wait in memory meanwhile.", self.path, error)
            if self._file:
                with suppress(sqlite3.Error):
                    self._file.make_room()
            return None

    def _do_without_disk(self, error: Exception) -> None:
        busy = "locked" in str(error)
        fix = "give each run its own --id" if busy else "give --state a folder that can be written"
        if busy or (self._chosen and not is_read_only(self.path)):
            raise SightcheckError(f"Cannot open the outbox {self.path} ({error}): {fix}.") from None
        log.warning("Cannot open %s (%s). It is in memory, and ends with this run: %s.", self.path, error, fix)
        self._file, self.size = OutboxFile(None), min(self.size, MAX_IN_MEMORY)

    def _replace_damaged(self, error: Exception) -> None:
        """Nobody is there to repair a damaged file. A new one gets what can be read, and counts the rest as dropped."""
        undelivered, zero = 0, None
        if self._file:
            undelivered, zero = self._file.count + self._file.dropped, self._file.zero
            self._file.close()
        self._file, kept = None, self.path.with_suffix(f".damaged-{time.time_ns()}")
        try:
            self.path.rename(kept)
            with suppress(FileNotFoundError):  # SQLite's log holds the newest reports of a run that was killed
                Path(f"{self.path}-wal").rename(f"{kept}-wal")
            with closing(DamagedOutbox(kept)) as damaged:
                undelivered = undelivered or damaged.undelivered()
                self._file = OutboxFile(self.path, zero)
                self._file.restore(damaged.rows(), undelivered, keeps_zero=zero is not None)
        except (OSError, sqlite3.Error):
            self._lost += undelivered
        saved, dropped = (self._file.count, self._file.dropped) if self._file else (0, 0)
        self.dropped = self._lost + dropped
        message = "The outbox is damaged (%s), and is kept as %s. Reports saved from it: %d. Dropped so far: %d."
        log.warning(message, error, kept, saved, self.dropped)


def _clock() -> int:
    """In microseconds."""
    return int(uptime() * 1e6)
