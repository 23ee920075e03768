"""Which folders under a folder count, and names that are safe for one."""

import hashlib
import logging
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from sightcheck.runtime.common.errors import WarnOnce

log = logging.getLogger(__name__)

SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}

_warn = WarnOnce(log)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in SYSTEM_FOLDERS


def walk(root: Path, on_error: Callable[[OSError], None]) -> Iterator[tuple[Path, list[os.DirEntry[str]]]]:
    """Each folder once, with its files. Links are followed last, so that `latest` takes no day's name."""
    waiting, seen = deque([root]), set()
    while waiting:
        folder = waiting.popleft()
        try:
            if (real := folder.resolve()) in seen:
                continue
            seen.add(real)
            entries = list(os.scandir(folder))
        except OSError as error:
            on_error(error)
            continue
        files, links = [], []
        for entry in entries:
            if entry.is_symlink() and not os.path.isfile(entry):  # noqa: PTH113 - it raises no error
                links.append(entry)
            elif not entry.is_dir(follow_symlinks=False):
                files.append(entry)
            elif not is_hidden(entry.name):
                waiting.appendleft(folder / entry.name)
        for link in sorted(links, key=lambda link: link.name):
            if not os.path.isdir(link):  # noqa: PTH112
                _warn("The link %s leads to no file or folder.", link.path, about=link.path)
                files.append(link)
            elif not is_hidden(link.name) and not _leads_up(folder / link.name):
                waiting.append(folder / link.name)
        yield folder, files


def _leads_up(link: Path) -> bool:
    """Such a link would bring in the other classes' folders, or the whole disk."""
    target = link.resolve()
    return any(above.resolve().is_relative_to(target) for above in Path(os.path.abspath(link)).parents)  # noqa: PTH100


UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|^[.\s]|[.\s]$|^_(?=_MACOSX)')
MAX_BYTES = 200


def folder_name(name: str) -> str:
    """The name itself where it can be. Otherwise one that no system hides or reads as a path, and no other name has."""
    safe = UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)
    if not 0 < len(safe.encode()) <= MAX_BYTES:
        return f"{safe[:40]}%-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return safe
