"""`--frames`: one JSON line for each scored frame."""

import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sightcheck.runtime.common.disk import Lines, drafted, is_disk_trouble
from sightcheck.runtime.common.errors import SightcheckError, WarnOnce
from sightcheck.runtime.tasks.frame_result import FrameResult

log = logging.getLogger(__name__)

WriteFrames = Callable[[str, list[FrameResult]], None]
"""Takes a source's name and results."""
OPENING = b'{"source": '
LONGEST_LINE = 2**20


@contextmanager
def whole_frame_log(path: Path | None) -> Iterator[WriteFrames]:
    """For a command that ends by itself. An earlier file stays until this one is complete."""
    if path is None:
        yield lambda *_: None
        return
    _require_ours(path)
    with ExitStack() as stack:
        target = stack.enter_context(drafted(path)) if _has_content(path) else path
        lines = Lines(stack.enter_context(target.open("wb")).fileno(), path, lasting=False)
        yield lambda source, results: lines.write(_lines(source, results))


@contextmanager
def rolling_frame_log(path: Path | None, megabytes: float) -> Iterator[WriteFrames]:
    """For a run, which adds to what earlier ones wrote, and outlives a full or read-only disk."""
    if path is None:
        yield lambda *_: None
        return
    with closing(_RollingFile(path, megabytes * 1e6 / 2)) as file:
        yield lambda source, results: file.write(_lines(source, results))


class _RollingFile:
    """At `most_bytes` it becomes FILE.1, in place of the last one. A pipe or a device has no size, and never does."""

    def __init__(self, path: Path, most_bytes: float) -> None:
        self._path, self._most_bytes, self._warn = path, most_bytes, WarnOnce(log)
        self._open: tuple[int, Lines] | None = None
        _require_ours(path)
        _require_ours(self._older)
        try:
            _drop_torn_line(path)
            self._reopen()
        except OSError as error:
            if not is_disk_trouble(error):
                raise
            self._warn_of(error)

    def write(self, lines: bytes) -> None:
        try:
            descriptor, writer = self._open if self._open and self._is_at_path(self._open[0]) else self._reopen()
            if 0 < (size := os.fstat(descriptor).st_size) > self._most_bytes - len(lines) and self._path.is_file():
                self._path.resolve().replace(self._older)
                message = "%s has reached %d bytes. It is now %s, until the next one replaces it: see --frames-limit."
                self._warn(message, self._path, size, self._older, about="size")
                _, writer = self._reopen()
        except OSError as error:
            self._warn_of(error)
        else:
            writer.write(lines)

    def close(self) -> None:
        if self._open:
            os.close(self._open[0])
        self._open = None

    @property
    def _older(self) -> Path:
        return Path(f"{self._path.resolve()}.1")

    def _is_at_path(self, descriptor: int) -> bool:
        """Another run that shares the file may have moved it, and so may logrotate."""
        with suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(descriptor), self._path.stat())
        return False

    def _reopen(self) -> tuple[int, Lines]:
        self.close()
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        self._open = descriptor, Lines(descriptor, self._path, lasting=True)
        return self._open

    def _warn_of(self, error: OSError) -> None:
        self._warn("Cannot open %s (%s). Its lines are left out while that lasts.", self._path, error.strerror)


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _require_ours(path: Path) -> None:
    """A slip such as `--frames a.mp4 b.mp4` must not cost the user a video."""
    if _has_content(path):
        with path.open("rb") as file:
            line = file.readline(LONGEST_LINE)
        is_torn = not line.endswith(b"\n") and b"}" not in line
        if not (OPENING.startswith(line[: len(OPENING)]) and (is_torn or b'"frame": ' in line)):
            raise SightcheckError(f"{path} exists and is not a frames file: give --frames another name.")


def _drop_torn_line(path: Path) -> None:
    """A power cut can leave half a line, which would spoil the next one."""
    if _has_content(path):
        with path.open("r+b") as file:
            start = file.seek(max(0, path.stat().st_size - LONGEST_LINE))
            if not (tail := file.read()).endswith(b"\n"):
                file.truncate(start + tail.rfind(b"\n") + 1)


def _lines(source: str, results: list[FrameResult]) -> bytes:
    return "".join(json.dumps(line_fields(source, result)) + "\n" for result in results).encode()


def line_fields(source: str, result: FrameResult) -> dict[str, Any]:
    fields = {
        "source": source,
        "frame": result.frame,
        "time": round(result.time, 4),
        "prediction": result.prediction,
        "class_index": result.class_index,
        "confidence": round(result.confidence, 6),
        "probability": round(result.probability, 6),
        "broken": result.broken,
    }
    if result.decision:
        fields["decision"] = result.decision
    if result.vote:
        fields["vote"] = result.vote
    return fields | result.detail.line_fields()
