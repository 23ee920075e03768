"""The SQLite file that holds a device's checkpoint and its record of scored files, so that both change at once."""

import io
import logging
import sqlite3
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.disk import is_disk_trouble, is_read_only
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.followed_folder import FileVersion

log = logging.getLogger(__name__)

FORMAT = 1
SCHEMA = f"""
PRAGMA locking_mode=EXCLUSIVE;
PRAGMA journal_mode=WAL;
PRAGMA synchronous=FULL;
BEGIN;
CREATE TABLE checkpoint (id INTEGER PRIMARY KEY, arrays BLOB NOT NULL);
CREATE TABLE files (name BLOB PRIMARY KEY, size INTEGER, modified INTEGER, digest BLOB) WITHOUT ROWID;
CREATE TABLE reports (payload BLOB NOT NULL);
PRAGMA user_version={FORMAT};
COMMIT;
"""


class DiskError(SightcheckError):
    """The disk is full, read-only or failing, which no other option would help."""


class Contents(NamedTuple):
    checkpoint: bytes | None
    """An .npz archive."""
    files: dict[bytes, FileVersion]
    reports: list[bytes]
    """The last few, which a kill may have kept from the outbox."""


class CheckpointFile:
    """For one thread at a time. It keeps a second run out."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self.contents = self._open()
            except sqlite3.DatabaseError as error:
                self.close()
                if type(error) is not sqlite3.DatabaseError:
                    raise
                kept = path.rename(path.with_suffix(f".state-damaged-{time.time_ns()}"))
                log.warning("The saved state is damaged (%s). It is kept as %s, and the run starts anew.", error, kept)
                self.contents = self._open()
        except (OSError, sqlite3.Error) as error:
            fix = "give each run its own --id" if "locked" in str(error) else "give --state a folder with room to write"
            kind = DiskError if is_disk_trouble(error) or is_read_only(path) else SightcheckError
            raise kind(f"Cannot open the saved state {path} ({error}): {fix}.") from None

    def _open(self) -> Contents:
        self._database = database = sqlite3.connect(self.path, timeout=1, check_same_thread=False)
        database.execute("PRAGMA locking_mode=EXCLUSIVE")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            self.close()
            raise SightcheckError(f"{self.path} has the newer format {version}: upgrade sightcheck, or delete it.")
        database.executescript("PRAGMA synchronous=FULL" if version else SCHEMA)
        return Contents(
            checkpoint=next((arrays for (arrays,) in database.execute("SELECT arrays FROM checkpoint")), None),
            files={row[0]: FileVersion(*row[1:]) for row in database.execute("SELECT * FROM files")},
            reports=[payload for (payload,) in database.execute("SELECT payload FROM reports")],
        )

    def write(self, arrays: Mapping[str, Array], files: Mapping[bytes, FileVersion], reports: Sequence[bytes]) -> None:
        """Adds the files, and replaces the rest."""
        np.savez_compressed(archive := io.BytesIO(), **arrays)  # type: ignore[arg-type]
        with self._database as database:
            database.execute("REPLACE INTO checkpoint VALUES (1, ?)", [archive.getvalue()])
            database.executemany("REPLACE INTO files VALUES (?, ?, ?, ?)", [(n, *v) for n, v in files.items()])
            database.execute("DELETE FROM reports")
            database.executemany("INSERT INTO reports VALUES (?)", zip(reports))

    def forget_reports(self) -> None:
        with self._database as database:
            database.execute("DELETE FROM reports")

    def close(self) -> None:
        self._database.close()
