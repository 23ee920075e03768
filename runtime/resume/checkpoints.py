"""Keeps a device's window and alarm in `--state`, and resumes them."""

import io
import logging
import math
import sqlite3
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from pydantic import BaseModel, ConfigDict
from pydantic_core import from_json

from sightcheck.kernels.compiler import Array
from sightcheck.runtime.clock import DAY, Moment
from sightcheck.runtime.device import Device
from sightcheck.runtime.outbox import outbox_path
from sightcheck.runtime.outbox_file import Entry, OutboxFile
from sightcheck.runtime.report import DeviceReport
from sightcheck.runtime.resume.file import CheckpointFile, DiskError, Version
from sightcheck.runtime.resume.folder import FollowedFolder
from sightcheck.runtime.resume.snapshot import restore, take_snapshot
from sightcheck.runtime.settings import Settings
from sightcheck.runtime.warn_once import WarnOnce

log = logging.getLogger(__name__)

LONGEST_SLEEP_SECONDS = 3 * DAY
"""After longer, the window starts empty whatever `--max-age` allows."""
FILES_SECONDS, REPORTS_SECONDS = 1.0, 600.0
"""The least time between checkpoints, for new files and for reports that hold no news. Flash storage wears out."""
REPORTS_KEPT = 10
HEADER, WINDOW_TIMES = "header", "oracle.window.times"


class Header(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    purpose: tuple[str, float | None, int, str, bool]
    """The model, floor, window, estimator and vote. State is resumed only under the same."""
    moment: Moment
    now: float
    looked: float
    """These two are on the frames' clock."""
    scores_empty_frames: bool = True


@contextmanager
def checkpoints(
    device: Device, settings: Settings, folder: FollowedFolder | None
) -> Iterator[Callable[[DeviceReport | None, bool], DeviceReport | None]]:
    """Yields `Checkpoints.keep`. Enter it before the outbox opens. Without `--state`, nothing is kept."""
    with ExitStack() as stack:
        state, kept = settings.route.state, None
        try:
            kept = state and stack.enter_context(Checkpoints(state, device, settings, folder))
        except DiskError as error:
            if folder:  # without its record, files would count twice
                raise
            log.warning("%s This run's window will not be kept.", error)
        yield kept.keep if kept else lambda report, last: report


class Checkpoints:
    def __init__(self, state: Path, device: Device, settings: Settings, folder: FollowedFolder | None):
        self._device, self._folder, self._outbox_size = device, folder, settings.route.outbox_size
        choices = settings.choices
        self._model = device.stream.model
        self._options = settings.floor, settings.span.frames, choices.estimator, choices.vote
        self._scores_empty_frames = not (device.background or device.trigger)
        self._outbox = outbox_path(state, device.name)
        self._reports: deque[bytes] = deque(maxlen=REPORTS_KEPT)
        self._writer = ThreadPoolExecutor(1, "sightcheck-checkpoints")
        self._saved, self._status, self._warn = time.monotonic(), device.stream.last_status, WarnOnce(log)

    def __enter__(self) -> "Checkpoints":
        self._file = CheckpointFile(self._outbox.with_suffix(".state"))
        checkpoint, files, reports = self._file.contents
        if self._folder:
            self._folder.scored = files
        if reports:
            self._recover(reports)
        try:
            if checkpoint:
                self._resume(dict(np.load(io.BytesIO(checkpoint), allow_pickle=False)))
        except (ValueError, KeyError, EOFError, BadZipFile, zlib.error) as error:
            log.warning("The window in %s is not resumed: %s.", self._file.path, str(error).partition("\n")[0])
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._writer.shutdown()
        with closing(self._file), suppress(sqlite3.Error):
            if not error:
                self._file.forget_reports()

    def keep(self, report: DeviceReport | None, last: bool) -> DeviceReport | None:
        """For each turn of the frame loop. Gives the report back once it may leave.

        A folder's report is committed with the files that it counts, so that none counts twice. A camera never waits.
        """
        waited, status = time.monotonic() - self._saved, self._device.stream.last_status
        has_news = status != self._status or self._device.stream.model != self._model
        is_due = report and (last or has_news or waited > REPORTS_SECONDS)
        if self._folder and report and any(count for _, count in report.since_last):
            self._reports.append(report.model_dump_json().encode())
        elif not (is_due or (self._folder and self._folder.unsaved and waited > FILES_SECONDS)):
            return report

        with self._device.lock:
            arrays = take_snapshot(self._device.stream)
        now = self._device.now
        looked, files = (self._folder.looked, self._folder.unsaved) if self._folder else (now, {})
        header = Header(
            purpose=(model := self._device.stream.model, *self._options),
            moment=Moment.now(),
            now=now,
            looked=looked,
            scores_empty_frames=self._scores_empty_frames,
        )
        saving = self._writer.submit(self._write, arrays | {HEADER: np.array(header.model_dump_json())}, files)
        if self._folder:
            saving.result()
        self._saved, self._status, self._model = time.monotonic(), status, model
        return report

    def _write(self, arrays: dict[str, Array], files: dict[bytes, Version]) -> None:
        try:
            self._file.write(arrays, files, self._reports)
        except sqlite3.Error as error:
            self._warn("Cannot write %s (%s). A restart would go back to its checkpoint.", self._file.path, error)
        else:
            files.clear()
            self._warn.reset()

    def _resume(self, arrays: dict[str, Array]) -> None:
        header = Header.model_validate_json(arrays.pop(HEADER).item())
        slept = Moment.now().since(header.moment)
        self._device.resumed_at = header.now + (slept if math.isfinite(slept) else LONGEST_SLEEP_SECONDS)
        if self._folder and math.isfinite(slept):
            self._folder.looked = header.looked
        if header.purpose != (self._model, *self._options):
            raise ValueError("it is from another bundle, --floor, --window, --estimator or --vote")
        if header.scores_empty_frames != self._scores_empty_frames:
            raise ValueError("only one of the two runs leaves out empty frames")
        if slept > LONGEST_SLEEP_SECONDS:
            reason = f"{slept / DAY:.0f} days old" if math.isfinite(slept) else "of unknown age: set the clock"
            log.warning("The window starts empty, since the saved one is %s.", reason)
            arrays[WINDOW_TIMES] = np.zeros(0)  # the frames then leave its sums as any others do
        with self._device.lock:
            restore(self._device.stream, arrays)

    def _recover(self, reports: list[bytes]) -> None:
        """As reports of an earlier run, so that they are dated as such. A collector knows any that it has had."""
        try:
            entries = [
                Entry(made, fields["boot"], fields["sequence"], payload)
                for made, payload in enumerate(reports, 1)
                for fields in [from_json(payload)]
            ]
            with closing(OutboxFile(self._outbox)) as outbox:
                outbox.append(entries, self._outbox_size, 0)
        except (sqlite3.Error, ValueError, KeyError) as error:
            log.warning("The last reports of a run that was killed may be lost (%s).", error)
