"""A followed folder: the source that yields each new, complete image once."""

import hashlib
import logging
import math
import os
import time
from collections.abc import Callable, Generator, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from sightcheck.runtime.common.clock import Moment
from sightcheck.runtime.common.errors import WarnOnce
from sightcheck.runtime.common.folders import walk
from sightcheck.runtime.common.threads import in_order, usable_cores
from sightcheck.runtime.frames.frame import Frame, as_text
from sightcheck.runtime.frames.image_files import (
    MAX_BYTES,
    converted_originals,
    decode,
    images_under,
    is_image,
    name_order,
)
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.frames.rules import Rules
from sightcheck.runtime.frames.tags import Tags, read_tags

log = logging.getLogger(__name__)

SETTLE_SECONDS = 1.0
"""A file must have been left alone this long, since one that was given its full size first may decode too early."""
UNREADABLE_SECONDS = 60.0
"""One that does not decode counts as still being written for this long."""
POLL_SECONDS, PAUSE_PER_SECOND_LISTING = 1.0, 50
WAIT_SECONDS = 0.25


class FileVersion(NamedTuple):
    """What a file held when it was scored."""

    size: int
    modified: int
    digest: bytes


class _NewFile(NamedTuple):
    modified: int
    size: int
    name: bytes
    path: Path


class FollowedFolder:
    def __init__(self, path: Path, once: bool, max_age: float) -> None:
        self.name, self._path, self._rules, self._once, self._max_age = as_text(path), path, Rules(), once, max_age
        self.scored: dict[bytes, FileVersion] = {}
        self.unsaved: dict[bytes, FileVersion] = {}
        """The scored files that no checkpoint has yet."""
        self.listed = -math.inf
        """When the last finished listing began. Whatever it did not find came later, whatever its date says."""
        self._moment, self._now = Moment.now(), 0.0
        self._warn = WarnOnce(log)

    def retag(self, rules: Rules) -> Callable[[], None]:
        self._tags(rules)  # a file that does not suit them is refused now
        return partial(setattr, self, "_rules", rules)

    def _tags(self, rules: Rules) -> Tags:
        has_tags = rules.allowed and (self._path / "tags.csv").is_file()
        return read_tags(self._path, images_under(self._path), rules) if has_tags else {}

    def frames(self, start: float) -> Generator[tuple[Frame | None, float], None, None]:
        """Frames, or None while it waits, each with the time now on a clock that begins at `start`."""
        self._moment, self._now = Moment.now(), start
        while True:
            yield None, self._tick()
            began, work = self._now, time.thread_time()
            new = [file for found in walk(self._path, self._complain) for file in self._new_among(*found)]
            pause = max(POLL_SECONDS, PAUSE_PER_SECOND_LISTING * (time.thread_time() - work))
            yield from self._score(sorted(new, key=lambda file: (file.modified, name_order(file.path))))
            self.listed = began
            if self._once:
                yield None, self._tick()
                return
            for _ in range(round(pause / WAIT_SECONDS)):
                yield None, self._tick()
                time.sleep(WAIT_SECONDS)

    def _tick(self) -> float:
        earlier, self._moment = self._moment, Moment.now()
        self._now += self._moment.since(earlier)
        return self._now

    def _new_among(self, folder: Path, entries: list[os.DirEntry[str]]) -> Iterator[_NewFile]:
        prefix = "".join(f"{part}/" for part in folder.relative_to(self._path).parts)
        originals = cache(lambda: converted_originals(entry.name for entry in entries))
        for entry in entries:
            known = self.scored.get(name := os.fsencode(prefix + entry.name))
            try:
                if entry.is_file() and (known or (is_image(Path(entry.name)) and entry.name not in originals())):
                    status = entry.stat()
                    if not known or known[:2] != (status.st_size, status.st_mtime_ns):
                        yield _NewFile(status.st_mtime_ns, status.st_size, name, folder / entry.name)
            except OSError as error:
                self._complain(error, entry.path)

    def _score(self, new: list[_NewFile]) -> Iterator[tuple[Frame | None, float]]:
        if not new:
            return
        if any(abs(time.time() - file.modified / 1e9) < SETTLE_SECONDS for file in new):
            time.sleep(SETTLE_SECONDS)
        rules, tags, now, too_old = self._rules, self._tags(self._rules), self._now, 0
        for file, (version, image) in zip(new, in_order(self._read, new, usable_cores()), strict=True):
            if rules is not self._rules:
                rules, tags = self._rules, self._tags(self._rules)
            frame, known, name = None, self.scored.get(file.name), os.fsdecode(file.name)
            age = max(0.0, time.time() - file.modified / 1e9)
            taken = max(self._tick() - age, self.listed)
            if version and not (known and known.digest == version.digest):  # copied again, it is still one photo
                # A recorder may save the frames that it has decoded from a stream.
                frame = Frame(image, taken, as_text(name), tags.get(name, {}), self.name, predicted=True)
            if version:
                self.scored[file.name] = self.unsaved[file.name] = version
            # The clock stands still over the distant past, so that its changes of status are not reported as news.
            if taken < self._now - self._max_age:
                too_old += frame is not None
            else:
                now = self._now
            yield frame, now
        if too_old:
            log.warning("%d new images were older than --max-age, so the estimate leaves them out.", too_old)

    def _read(self, file: _NewFile) -> tuple[FileVersion | None, Image | None]:
        """No version for a file that is not complete yet. The next listing finds it again."""
        try:
            content = file.path.read_bytes() if file.size <= MAX_BYTES else b""
            digest, image = hashlib.sha256(content).digest()[:16], decode(file.path)
            status = file.path.stat()
        except OSError as error:
            self._complain(error, file.path)
            return None, None
        has_changed = (status.st_size, status.st_mtime_ns) != (file.size, file.modified)
        if has_changed or (image is None and abs(time.time() - status.st_mtime) < UNREADABLE_SECONDS):
            return None, None
        return FileVersion(file.size, file.modified, digest), image

    def _complain(self, error: OSError, path: Path | str | None = None) -> None:
        name = as_text(path or error.filename or self._path)
        self._warn("Cannot read %s (%s). It will be tried again.", name, error.strerror, about=name)
