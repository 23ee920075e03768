"""Watches a bundle's path, and offers the frame loops each new model once it has passed every check."""

import gc
import logging
import threading
from contextlib import suppress
from pathlib import Path

from sightcheck.runtime.bundle import MANIFEST_FILE
from sightcheck.runtime.report import Refusal
from sightcheck.runtime.swap.model import Loader, Model, RefusedError
from sightcheck.runtime.swap.spare import keep_spare
from sightcheck.runtime.threads import pause
from sightcheck.runtime.warm_up import trim_memory

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
SETTLE_POLLS = 8
"""A copy that is under way is left to finish."""

Look = set[tuple[str, int, int, int, int]]


def look_at(folder: Path) -> Look:
    """A mark of each file of the bundle, with rsync's `.model.onnx.XXXXXX` among them."""
    look = Look()
    with suppress(OSError):
        for file in folder.iterdir():
            if ".onnx" in file.name or MANIFEST_FILE in file.name:
                with suppress(OSError):
                    status = file.stat()
                    look.add((file.name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return look


class BundleWatcher:
    """The frame loops read `model` and `refused` at each turn. `watch` keeps them up to date, on a thread."""

    def __init__(self, path: Path, loader: Loader, reload: threading.Event | None, spare: Path | None) -> None:
        """Without `reload`, the first model stays."""
        self._path, self._loader, self._reload, self._spare = path, loader, reload, spare
        self._tried = look_at(path)
        self.refused: Refusal | None = None
        self.model = self._load_first()
        self._switched = threading.Semaphore(0)

    def switched(self) -> None:
        """Each frame loop says so once it has let go of the old model."""
        self._switched.release()

    def _load_first(self) -> Model:
        try:
            return self._loader.load(self._path)
        except RefusedError as error:
            if self._spare:
                with suppress(RefusedError):
                    model, self.refused = self._loader.load(self._spare), error.check
                    name = model.bundle.manifest.model
                    log.warning(
                        "The bundle at %s is refused, and the spare copy of %s runs. %s", self._path, name, error
                    )
                    return model
            raise

    def _keep_spare(self) -> None:
        if self._spare and not self.refused:
            keep_spare(self._path, self.model.bundle.manifest, self._spare)

    def watch(self, over: threading.Event) -> None:
        self._keep_spare()
        seen, unchanged = self._tried, 0
        while self._reload and not pause(POLL_SECONDS, over):
            earlier, seen = seen, look_at(self._path)
            unchanged = unchanged + 1 if seen == earlier else 0
            if self._reload.is_set() or (seen != self._tried and unchanged >= SETTLE_POLLS):
                self._reload.clear()
                self._try(seen, over)
                if self.refused or self._tried != seen:
                    gc.collect()  # an error's traceback can be a cycle, and would hold this model long after its time
                self._keep_spare()
                trim_memory()

    def _try(self, look: Look, over: threading.Event) -> None:
        """It holds the old model to the end, so that freeing that takes no frame loop's time."""
        old, name = self.model, self.model.bundle.manifest.model
        try:
            new = self._loader.load(self._path, old)
        except RefusedError as error:
            if look_at(self._path) == look:
                self._tried, self.refused = look, error.check
                log.warning("The bundle at %s is refused, and %s keeps running. %s", self._path, name, str(error))
            return
        if look_at(self._path) != look:  # what was loaded may not be what was hashed
            return
        self._tried, self.refused = look, None
        if new.bundle.manifest == old.bundle.manifest:
            log.info("The bundle at %s is %s, which is running already.", self._path, name)
            return
        self.model = new
        for _ in new.seats:
            while not self._switched.acquire(timeout=POLL_SECONDS):
                if over.is_set():
                    return
        log.info("Now running %s in place of %s.", new.bundle.manifest.model, name)
