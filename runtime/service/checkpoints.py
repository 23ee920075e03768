"""Keeps a device's window, alarm, view and trouble in `--state`, and resumes them."""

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

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.clock import DAY, Moment
from sightcheck.runtime.common.errors import WarnOnce
from sightcheck.runtime.delivery.outbox import outbox_path
from sightcheck.runtime.delivery.outbox_file import Entry, OutboxFile
from sightcheck.runtime.frames.followed_folder import FileVersion, FollowedFolder
from sightcheck.runtime.frames.region import Region
from sightcheck.runtime.messages.report import DeviceReport
from sightcheck.runtime.service.checkpoint_file import CheckpointFile, DiskError
from sightcheck.runtime.service.options import RunOptions
from sightcheck.runtime.service.snapshot import restore, take_snapshot
from sightcheck.runtime.service.snapshot_upgrade import SNAPSHOT_FORMAT, upgraded
from sightcheck.runtime.service.view_request import ViewRequests
from sightcheck.runtime.session.reporter import Reporter

log = logging.getLogger(__name__)

LONGEST_SLEEP_SECONDS = 3 * DAY
"""After longer, the window starts empty whatever `--max-age` allows."""
FILES_SECONDS, REPORTS_SECONDS = 1.0, 600.0
"""The least time between checkpoints, for new files and for reports that hold no news. Flash storage wears out."""
REPORTS_KEPT = 10
HEADER, WINDOW_TIMES = "header", "oracle.window.times"
CAMERAS_OWN = "trouble."
"""How the names begin of what is resumed under any bundle and options."""


class Header(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    purpose: tuple[str, float | None, int, str, bool]
    """The model, floor, window, estimator and vote. State is resumed only under the same."""
    moment: Moment
    now: float
    looked: float
    """When a followed folder was last listed. Like `now`, it is on the frames' clock."""
    scores_empty_frames: bool = True
    crop: Region | None = None
    snapshot_format: int = 1


Keep = Callable[[DeviceReport | None, bool], DeviceReport | None]


@contextmanager
def checkpoints(
    reporter: Reporter, options: RunOptions, folder: FollowedFolder | None
) -> Iterator[tuple[Keep, float | None]]:
    """Yields the `keep` and `resumed_at` of `Checkpoints`.

    Enter it before the outbox opens. Without `--state`, nothing is kept.
    """
    with ExitStack() as stack:
        state, kept = options.state, None
        try:
            kept = state and stack.enter_context(Checkpoints(state, reporter, options, folder))
        except DiskError as error:
            if folder:  # without its record, files would count twice
                raise
            log.warning("%s This run's window will not be kept.", error)
        yield (kept.keep, kept.resumed_at) if kept else (lambda report, last: report, None)


class Checkpoints:
    def __init__(self, state: Path, reporter: Reporter, options: RunOptions, folder: FollowedFolder | None):
        self._reporter, self._session, self._folder = reporter, reporter.session, folder
        self._options = options.floor, options.window, options.estimator, options.vote
        self._scores_empty_frames = not (self._session.model.background or options.trigger)
        self._outbox, self._outbox_size = outbox_path(state, reporter.name), options.outbox_size
        self._view_requests = ViewRequests(state, reporter.name)
        self.resumed_at: float | None = None
        """Where the frames' clock goes on, if an earlier run left a checkpoint."""
        self._reports: deque[bytes] = deque(maxlen=REPORTS_KEPT)
        self._writer = ThreadPoolExecutor(1, "sightcheck-checkpoints")
        self._saved, self._standing, self._warn = time.monotonic(), self._model_and_status(), WarnOnce(log)

    def _model_and_status(self) -> tuple[str, object]:
        stream, trouble = self._session.stream, self._session.stream.trouble
        return stream.bundle.manifest.model, (stream.assessor.last_status, trouble.worst, trouble.view.is_established)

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
        self._reporter.told_trouble = self._session.stream.trouble.worst
        self._take_view_request()
        return self

    def _take_view_request(self) -> None:
        if self._view_requests.take():
            self._session.accept_view()
            log.info("%s takes what it shows from now on as its usual view.", self._reporter.name)

    def __exit__(self, error: object, *_: object) -> None:
        self._writer.shutdown()
        with closing(self._file), suppress(sqlite3.Error):
            if not error:
                self._file.forget_reports()

    def keep(self, report: DeviceReport | None, last: bool) -> DeviceReport | None:
        """For each turn of the frame loop. Gives the report back once it may leave.

        A folder's report is committed with the files that it counts, so that none counts twice. A camera never waits.
        """
        self._take_view_request()
        waited, standing = time.monotonic() - self._saved, self._model_and_status()
        is_due = report and (last or standing != self._standing or waited > REPORTS_SECONDS)
        if self._folder and report and any(report.since_last.model_dump(exclude={"sums"}).values()):
            self._reports.append(report.model_dump_json().encode())
        elif not (is_due or (self._folder and self._folder.unsaved and waited > FILES_SECONDS)):
            return report

        with self._session.lock:
            arrays = take_snapshot(self._session.stream)
        now = self._reporter.now
        looked, files = (self._folder.listed, self._folder.unsaved) if self._folder else (now, {})
        header = Header(
            purpose=(standing[0], *self._options),
            moment=Moment.now(),
            now=now,
            looked=looked,
            scores_empty_frames=self._scores_empty_frames,
            crop=self._session.crop,
            snapshot_format=SNAPSHOT_FORMAT,
        )
        saving = self._writer.submit(self._write, arrays | {HEADER: np.array(header.model_dump_json())}, files)
        if self._folder:
            saving.result()
        self._saved, self._standing = time.monotonic(), standing
        return report

    def _write(self, arrays: dict[str, Array], files: dict[bytes, FileVersion]) -> None:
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
        self.resumed_at = header.now + (slept if math.isfinite(slept) else LONGEST_SLEEP_SECONDS)
        if self._folder and math.isfinite(slept):
            self._folder.listed = header.looked
        if header.crop != self._session.crop:  # the old view may show what the new crop is there to hide
            raise ValueError("it is from another crop, and so is the view")
        arrays, stream = upgraded(arrays, header.snapshot_format), self._session.stream
        own = {name: arrays.pop(name) for name in list(arrays) if name.startswith(CAMERAS_OWN)}
        is_same_purpose = header.purpose == (self._standing[0], *self._options)
        with self._session.lock:
            restore(stream, own)
            if not is_same_purpose or header.scores_empty_frames != self._scores_empty_frames:  # scenes begin anew
                stream.trouble.change_model(stream.bundle.task.picture_may_change)
        if not is_same_purpose:
            raise ValueError("it is from another bundle, --floor, --window, --estimator or --vote")
        if header.scores_empty_frames != self._scores_empty_frames:
            raise ValueError("only one of the two runs leaves out empty frames")
        if slept > LONGEST_SLEEP_SECONDS:
            reason = f"{slept / DAY:.0f} days old" if math.isfinite(slept) else "of unknown age: set the clock"
            log.warning("The window starts empty, since the saved one is %s.", reason)
            arrays[WINDOW_TIMES] = np.zeros(0)  # the frames then leave its sums as any others do
        with self._session.lock:
            restore(stream, arrays)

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
