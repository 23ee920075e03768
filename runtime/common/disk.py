"""Writing to a disk that may fail, and telling its trouble, which a run outlasts, from a wrong path."""

import errno
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from sightcheck.runtime.common.errors import WarnOnce

log = logging.getLogger(__name__)

TROUBLES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)


def is_disk_trouble(error: Exception) -> bool:
    """SQLite's errors have no number before Python 3.11."""
    return error.errno in TROUBLES if isinstance(error, OSError) else "disk" in str(error)


def is_read_only(path: Path) -> bool:
    """Whether the path lies, or would lie, on a file system that is mounted so."""
    for place in (path, *path.absolute().parents):
        with suppress(OSError):
            return hasattr(os, "statvfs") and bool(os.statvfs(place).f_flag & os.ST_RDONLY)
    return False


@contextmanager
def _naming(path: object) -> Iterator[None]:
    """The system's error for a failed write names no file."""
    try:
        yield
    except OSError as error:
        if is_disk_trouble(error):
            error.filename = error.filename or str(path)
        raise


def write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Yields where to make a file or folder, which then takes the path whole. After an error, nothing has changed.

    A link is followed, and what is replaced passes on its permissions.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with _naming(path), tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        yield (draft := Path(scratch, "draft"))
        _sync(draft)
        with suppress(OSError):  # there may be no older one, and FAT has no permissions
            shutil.copymode(path, draft)
        draft.replace(path)
    _sync(path.parent)


def write_whole(path: Path, content: bytes) -> None:
    """A pipe or a device, such as /dev/stdout, cannot be replaced and is written to."""
    with nullcontext(path) if path.exists() and not path.is_file() else drafted(path) as target:
        target.write_bytes(content)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems cannot do it for a folder
            raise
    finally:
        os.close(descriptor)


class Lines:
    """Writes to a file descriptor, unbuffered. If it is `lasting`, lines that the disk refuses are left out whole."""

    def __init__(self, descriptor: int, name: object, lasting: bool) -> None:
        self._descriptor, self._name, self._lasting, self._warn = descriptor, name, lasting, WarnOnce(log)

    def write(self, lines: bytes) -> None:
        done = 0
        try:
            while done < len(lines):
                done += os.write(self._descriptor, lines[done:])
        except OSError as error:
            if not (self._lasting and is_disk_trouble(error)):
                error.filename = str(self._name)
                raise
            if torn := done - lines.rfind(b"\n", 0, done) - 1:
                with suppress(OSError):
                    os.ftruncate(self._descriptor, os.lseek(self._descriptor, -torn, os.SEEK_CUR))
            self._warn("Cannot write %s (%s). Its lines are left out while that lasts.", self._name, error.strerror)
