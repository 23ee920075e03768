"""Reads what is left of a damaged outbox file."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from sightcheck.runtime.delivery.outbox_file import StoredRow, unpacked

LAST_CLOCK = 2**62
FIRST_STEP, STEP_GROWTH = 1000, 1.2
"""How the search goes on beyond a damaged page, in microseconds of the stored clock."""


class DamagedOutbox:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path)
        # Without the first, SQLite reads nothing of a file that is too short.
        self._database.executescript("PRAGMA writable_schema=ON; PRAGMA locking_mode=EXCLUSIVE")

    def close(self) -> None:
        self._database.close()

    def undelivered(self) -> int:
        """The reports that it had kept or dropped. If nothing tells, one more than can be read."""
        if stated := self._number("PRAGMA user_version"):
            return stated
        kept = self._number("SELECT count(*) FROM reports")
        kept = 1 + sum(1 for _ in self.rows()) if kept is None else kept
        return kept + (self._number("SELECT count FROM dropped") or 0)

    def rows(self) -> Iterator[StoredRow]:
        """Every whole report, the oldest first."""
        for _, count, content in self._readable("packs"):
            with suppress(sqlite3.DatabaseError):
                yield from unpacked(count, content)
        for clock, boot, sequence, payload in self._readable("reports"):
            with suppress(ValueError, TypeError, KeyError):
                if ((report := from_json(payload))["boot"], report["sequence"]) == (boot, sequence):
                    yield clock, boot, sequence, payload

    def _number(self, query: str) -> int | None:
        with suppress(sqlite3.Error, TypeError):
            return int(self._database.execute(query).fetchone()[0])
        return None

    def _readable(self, table: str) -> Iterator[Any]:
        """Steps over damage in growing steps, and then reads back for the rows that the last step passed."""
        last, step = -1, 0
        while last + step < LAST_CLOCK:
            try:
                row = self._next(table, "> ? ORDER BY clock", last + step)
            except sqlite3.Error:
                row = ()
            if row is not None and not (row and row[0] > last + step):  # a page of zeros gives rows out of order
                step = max(FIRST_STEP, round(step * STEP_GROWTH))
                continue
            if step:
                yield from reversed(self._back_from(table, row[0] if row else LAST_CLOCK, last))
            if not row:
                return
            yield row
            last, step = row[0], 0

    def _back_from(self, table: str, clock: int, last: int) -> list[Any]:
        rows = []
        with suppress(sqlite3.Error):
            while (row := self._next(table, "< ? ORDER BY clock DESC", clock)) and last < row[0] < clock:
                rows.append(row)
                clock = row[0]
        return rows

    def _next(self, table: str, condition: str, clock: int) -> Any:
        return self._database.execute(f"SELECT * FROM {table} WHERE clock {condition} LIMIT 1", [clock]).fetchone()
