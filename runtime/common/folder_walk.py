"""Which folders under a folder count. Links are followed, and no folder is read twice."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from sightcheck.runtime.common.warn_once import WarnOnce

log = logging.getLogger(__name__)

SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}

_warn = WarnOnce(log)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in SYSTEM_FOLDERS


def walk(root: Path, on_error: Callable[[OSError], None]) -> Iterator[tuple[Path, list[os.DirEntry[str]]]]:
    """Each folder with its entries that are not folders. Links come last, so that `latest` takes no day's name."""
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
