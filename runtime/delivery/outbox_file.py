"""The SQLite file in which a device keeps its reports until a collector has them.

The newest are one row each. A longer backlog is compressed in packs, all of them older than any row.
"""

import sqlite3
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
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
-- `clock` is that of a pack's newest report. Only its newest `count` are kept: the others have been dropped.
CREATE TABLE IF NOT EXISTS packs (clock INTEGER PRIMARY KEY, count INTEGER NOT NULL, content BLOB NOT NULL);
"""
PACK_REPORTS = 1000
PACKED_ROW = struct.Struct("<qqHI")
"""The clock, the sequence, and the lengths of the boot and the payload, which follow."""

StoredRow = tuple[int, str, int, bytes]


class Entry(NamedTuple):
    made: int
    """Microseconds since this run began. Earlier runs count back from 0, as if no time had passed between runs."""
    boot: str
    sequence: int
    payload: bytes


class OutboxFile:
    """For one thread at a time. A call that fails changes nothing."""

    def __init__(self, path: Path | None, zero: int | None = None) -> None:
        """Without a path, it is in memory. `zero` is the stored clock at which this run began, if it has one yet."""
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        self._database = database = sqlite3.connect(path or ":memory:", timeout=1, check_same_thread=False)
        try:
            database.executescript(SCHEMA)
            if path and path.stat().st_size % self._number("PRAGMA page_size"):  # SQLite would read on in zeros
                raise sqlite3.DatabaseError("its last page is cut short")
            self._rows = self._number("SELECT count(*) FROM reports")
            self.count = self._rows + self._number("SELECT sum(count) FROM packs")
            self.dropped = self._number("SELECT count FROM dropped")
            newest = max(self._number(f"SELECT max(clock) FROM {table}") for table in ("reports", "packs"))
            self.zero = newest if zero is None else zero
        except (OSError, sqlite3.Error):
            database.close()
            raise

    def close(self) -> None:
        self._database.close()

    def append(self, entries: Sequence[Entry], size: int, lost: int) -> None:
        """Drops the oldest beyond `size`, and counts them with the `lost` ones that never reached the file."""
        excess = max(0, self.count + len(entries) - size)
        with self._database as database:
            self._insert((self.zero + entry.made, *entry[1:]) for entry in entries)
            rows = self._rows + len(entries) - self._drop_oldest(excess)
            if excess or lost:
                database.execute("UPDATE dropped SET count = count + ?", [excess + lost])
            for _ in range(1 + len(entries) // PACK_REPORTS):  # a long unpacked backlog must not hold up one report
                rows -= self._pack_oldest() if rows >= 2 * PACK_REPORTS else 0
            self._note_undelivered(len(entries) + lost)
        self._rows, self.count, self.dropped = rows, self.count + len(entries) - excess, self.dropped + excess + lost

    def delete(self, acknowledgement: Acknowledgement) -> int:
        """A report that has been packed since it was sent stays, and is sent again."""
        ranges = [(boot, first, last) for boot, ranges in acknowledgement.items() for first, last in ranges]
        with self._database as database:
            query = "DELETE FROM reports WHERE boot = ? AND sequence BETWEEN ? AND ?"
            if deleted := max(0, database.executemany(query, ranges).rowcount):
                self._note_undelivered(-deleted)
        self._rows, self.count = self._rows - deleted, self.count - deleted
        return deleted

    def newest(self, count: int, before: int) -> list[Entry]:
        query = "SELECT clock - ?, boot, sequence, payload FROM reports WHERE clock < ? ORDER BY clock DESC LIMIT ?"
        while not (rows := self._database.execute(query, [self.zero, self.zero + before, count]).fetchall()):
            if not self._unpack_newest():
                break
        return list(map(Entry._make, rows))

    def restore(self, rows: Iterable[StoredRow], undelivered: int, keeps_zero: bool) -> None:
        """Fills a new file with a damaged one's rows, the oldest first. The rest of its `undelivered` are dropped."""
        count, loose, newest = 0, 0, 0
        with self._database as database:
            for row in rows:
                self._insert([row])
                count, loose, newest = count + 1, loose + 1, row[0]
                loose -= self._pack_oldest() if loose == 2 * PACK_REPORTS else 0
            database.execute("UPDATE dropped SET count = ?", [dropped := max(0, undelivered - count)])
            self._note_undelivered(count + dropped)
        self._rows, self.count, self.dropped, self.zero = loose, count, dropped, self.zero if keeps_zero else newest

    def make_room(self) -> None:
        """Let the log be written from its start again, in space that it already has."""
        self._database.execute("PRAGMA wal_checkpoint(RESTART)")

    def _number(self, query: str) -> int:
        return int(self._database.execute(query).fetchone()[0] or 0)

    def _insert(self, rows: Iterable[StoredRow]) -> None:
        self._database.executemany("INSERT INTO reports VALUES (?, ?, ?, ?)", rows)

    def _note_undelivered(self, change: int) -> None:
        """The reports kept or dropped are counted in the file's first 64 bytes, which outlast damage to the rest."""
        self._database.execute(f"PRAGMA user_version={min(self.count + self.dropped + change, 2**31 - 1)}")

    def _drop_oldest(self, count: int) -> int:
        """Returns how many of them were rows."""
        database = self._database
        while count and (pack := database.execute("SELECT clock, count FROM packs ORDER BY clock LIMIT 1").fetchone()):
            if count < pack[1]:
                database.execute("UPDATE packs SET count = count - ? WHERE clock = ?", [count, pack[0]])
            else:
                database.execute("DELETE FROM packs WHERE clock = ?", [pack[0]])
            count -= min(count, pack[1])
        database.execute(
            "DELETE FROM reports WHERE clock IN (SELECT clock FROM reports ORDER BY clock LIMIT ?)", [count]
        )
        return count

    def _pack_oldest(self) -> int:
        rows = self._database.execute("SELECT * FROM reports ORDER BY clock LIMIT ?", [PACK_REPORTS]).fetchall()
        self._database.execute("DELETE FROM reports WHERE clock <= ?", [newest := rows[-1][0]])
        self._database.execute("INSERT INTO packs VALUES (?, ?, ?)", [newest, len(rows), _packed(rows)])
        return len(rows)

    def _unpack_newest(self) -> bool:
        with self._database as database:
            if not (pack := database.execute("SELECT * FROM packs ORDER BY clock DESC LIMIT 1").fetchone()):
                return False
            database.execute("DELETE FROM packs WHERE clock = ?", [pack[0]])
            self._insert(rows := unpacked(*pack[1:]))
        self._rows += len(rows)
        return True


def _packed(rows: Sequence[StoredRow]) -> bytes:
    parts = []
    for clock, boot, sequence, payload in rows:
        parts += [PACKED_ROW.pack(clock, sequence, len(boot.encode()), len(payload)), boot.encode(), payload]
    return zlib.compress(b"".join(parts))


def unpacked(count: int, content: bytes) -> list[StoredRow]:
    """A pack's newest `count` rows, the oldest first."""
    try:
        return list(_split(zlib.decompress(content)))[-count:]
    except (zlib.error, TypeError):
        raise sqlite3.DatabaseError("a pack of reports cannot be read") from None


def _split(text: bytes) -> Iterator[StoredRow]:
    end = 0
    while end < len(text):
        clock, sequence, boot_length, payload_length = PACKED_ROW.unpack_from(text, end)
        middle = (start := end + PACKED_ROW.size) + boot_length
        yield clock, text[start:middle].decode(), sequence, text[middle : (end := middle + payload_length)]
