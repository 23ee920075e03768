"""The SQLite file in which a device keeps its reports until a collector has them."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sightcheck.runtime.messages.protocol import Acknowledgement

SCHEMA = """
PRAGMA locking_mode=EXCLUSIVE;  -- keeps a second run out, and needs no shared memory file on a full disk
PRAGMA auto_vacuum=FULL;
PRAGMA journal_mode=WAL;
PRAGMA synchronous=FULL;
CREATE TABLE IF NOT EXISTS reports (
    clock INTEGER PRIMARY KEY, boot TEXT NOT NULL, sequence INTEGER NOT NULL, payload BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS reports_by_boot ON reports (boot, sequence);
CREATE TABLE IF NOT EXISTS dropped AS SELECT 0 AS count;
"""


class Entry(NamedTuple):
    made: int
    """Microseconds since this run began. Earlier runs count back from 0, as if no time had passed between runs."""
    boot: str
    sequence: int
    payload: bytes


class OutboxFile:
    """For one thread at a time. A call that fails changes nothing."""

    def __init__(self, path: Path | None) -> None:
        """Without a path, it is in memory."""
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        self._database = database = sqlite3.connect(path or ":memory:", timeout=1, check_same_thread=False)
        try:
            database.executescript(SCHEMA)
            self.count: int = database.execute("SELECT count(*) FROM reports").fetchone()[0]
            self.dropped: int = database.execute("SELECT count FROM dropped").fetchone()[0]
            self._zero: int = database.execute("SELECT coalesce(max(clock), 0) FROM reports").fetchone()[0]
        except sqlite3.Error:
            database.close()
            raise

    def close(self) -> None:
        self._database.close()

    def append(self, entries: Sequence[Entry], size: int, lost: int) -> None:
        """Drops the oldest beyond `size`, and counts them with the `lost` ones that never reached the file."""
        excess = max(0, self.count + len(entries) - size)
        rows = [entry._replace(made=self._zero + entry.made) for entry in entries]
        with self._database as database:
            database.executemany("INSERT INTO reports VALUES (?, ?, ?, ?)", rows)
            if excess or lost:
                oldest = "SELECT clock FROM reports ORDER BY clock LIMIT ?"
                database.execute(f"DELETE FROM reports WHERE clock IN ({oldest})", [excess])
                database.execute("UPDATE dropped SET count = count + ?", [excess + lost])
        self.count += len(entries) - excess
        self.dropped += excess + lost

    def delete(self, acknowledgement: Acknowledgement) -> int:
        ranges = [(boot, first, last) for boot, ranges in acknowledgement.items() for first, last in ranges]
        with self._database as database:
            deleted = database.executemany("DELETE FROM reports WHERE boot = ? AND sequence BETWEEN ? AND ?", ranges)
        self.count -= deleted.rowcount
        return deleted.rowcount

    def newest(self, count: int, before: int) -> list[Entry]:
        query = "SELECT clock - ?, boot, sequence, payload FROM reports WHERE clock < ? ORDER BY clock DESC LIMIT ?"
        return list(map(Entry._make, self._database.execute(query, [self._zero, self._zero + before, count])))

    def make_room(self) -> None:
        """Let the log be written from its start again, in space that it already has."""
        self._database.execute("PRAGMA wal_checkpoint(RESTART)")
