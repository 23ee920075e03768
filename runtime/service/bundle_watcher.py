"""Watches a bundle's path, and offers the frame loops each new model once it has passed every check."""

import gc
import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from sightcheck.runtime.bundle.manifest import MANIFEST_FILE
from sightcheck.runtime.common.threads import pause
from sightcheck.runtime.messages.report import Refusal
from sightcheck.runtime.service.deployment import Deployment
from sightcheck.runtime.service.spare_bundle import keep_spare
from sightcheck.runtime.session.loaded_model import RefusedError, trim_memory

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
SETTLE_POLLS = 8
"""A copy that is under way is left to finish."""

FileMarks = set[tuple[str, int, int, int, int]]


def mark_files(folder: Path) -> FileMarks:
    """A mark of each file of the bundle, with rsync's `.model.onnx.XXXXXX` among them."""
    marks = FileMarks()
    with suppress(OSError):
        for file in folder.iterdir():
            if ".onnx" in file.name or MANIFEST_FILE in file.name:
                with suppress(OSError):
                    status = file.stat()
                    marks.add((file.name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return marks


class BundleWatcher:
    """The frame loops read `deployment` and `refused` at each turn. `watch_bundles` keeps them up to date."""

    def __init__(self, path: Path, deploy: Callable[[Path, Deployment | None], Deployment], spare: Path | None) -> None:
        self._path, self._deploy, self._spare = path, deploy, spare
        self._tried = self._seen = mark_files(path)
        self._unchanged = 0
        self.refused: Refusal | None = None
        self.deployment = self._or_spare(lambda: deploy(path, None), lambda spare: deploy(spare, None))
        """It is not yet started."""
        self._switched = threading.Semaphore(0)

    def switched(self) -> None:
        """Each frame loop says so once it has let go of the old model."""
        self._switched.release()

    def start(self) -> None:
        self.deployment = self._or_spare(self.deployment.started, lambda spare: self._deploy(spare, None).started())

    def _or_spare(self, load: Callable[[], Deployment], load_spare: Callable[[Path], Deployment]) -> Deployment:
        try:
            return load()
        except RefusedError as error:
            if self._spare and not self.refused:
                with suppress(RefusedError):
                    spare, self.refused = load_spare(self._spare), error.check
                    name = spare.model.bundle.manifest.model
                    log.warning(
                        "The bundle at %s is refused, and the spare copy of %s runs. %s", self._path, name, error
                    )
                    return spare
            raise

    def await_switch(self, over: threading.Event) -> bool:
        """Whether every frame loop took up the deployment before the run was over."""
        for _ in self.deployment.cameras:
            while not self._switched.acquire(timeout=POLL_SECONDS):
                if over.is_set():
                    return False
        return True

    def keep_spare(self) -> None:
        if self._spare and not self.refused:
            keep_spare(self._path, self.deployment.model.bundle.manifest, self._spare)

    def look(self, is_asked: bool, over: threading.Event) -> None:
        earlier, self._seen = self._seen, mark_files(self._path)
        self._unchanged = self._unchanged + 1 if self._seen == earlier else 0
        if is_asked or (self._seen != self._tried and self._unchanged >= SETTLE_POLLS):
            self._try(self._seen, over)
            if self.refused or self._tried != self._seen:
                gc.collect()  # an error's traceback can be a cycle, and would hold this model long after its time
            self.keep_spare()
            trim_memory()

    def _try(self, marks: FileMarks, over: threading.Event) -> None:
        """This thread holds the old model to the end, so that freeing that takes no frame loop's time."""
        old, name = self.deployment, self.deployment.model.bundle.manifest.model
        try:
            new = self._deploy(self._path, old).started(old)
        except RefusedError as error:
            if mark_files(self._path) == marks:
                self._tried, self.refused = marks, error.check
                log.warning("The bundle at %s is refused, and %s keeps running. %s", self._path, name, str(error))
            return
        if mark_files(self._path) != marks:  # what was loaded may not be what was hashed
            return
        self._tried, self.refused = marks, None
        if new.model.bundle.manifest == old.model.bundle.manifest:
            log.info("The bundle at %s is %s, which is running already.", self._path, name)
            return
        self.deployment = new
        if self.await_switch(over):
            log.info("Now running %s in place of %s.", new.model.bundle.manifest.model, name)


def watch_bundles(watchers: Sequence[BundleWatcher], reload: threading.Event | None, over: threading.Event) -> None:
    """One at a time, so that memory holds one further model at most. Without `reload`, the first models stay."""
    for watcher in watchers:
        watcher.await_switch(over)
        watcher.keep_spare()
    while reload and not pause(POLL_SECONDS, over):
        if is_asked := reload.is_set():
            reload.clear()
        for watcher in watchers:
            watcher.look(is_asked, over)
