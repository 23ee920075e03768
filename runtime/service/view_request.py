"""A person's acceptance of a new view, left as a file in the state folder until its device finds it."""

import time
from pathlib import Path
from urllib.parse import unquote

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.state_folder import default_state_folder
from sightcheck.runtime.delivery.outbox import outbox_path
from sightcheck.runtime.service.options import AcceptOptions

SUFFIX = ".accept-view"
POLL_SECONDS = 1.0


def leave_request(options: AcceptOptions) -> None:
    state = options.state or default_state_folder()
    kept = sorted(state.glob("outbox-*.state"))
    if not kept:
        raise SightcheckError(
            f"No device keeps its view in {state}: give the run's --state. "
            "A run without one takes POST /view/accept, and learns its view anew at each start."
        )
    chosen = kept if options.id is None else {outbox_path(state, options.id).with_suffix(".state")}.intersection(kept)
    if len(chosen) != 1:
        names = ", ".join(unquote(path.stem.removeprefix("outbox-").rpartition("-")[0]) for path in kept)
        raise SightcheckError(f"Give --id one of the devices in {state}: {names}.")
    next(iter(chosen)).with_suffix(SUFFIX).touch()


class ViewRequests:
    def __init__(self, state: Path, device: str) -> None:
        self._path, self._due = outbox_path(state, device).with_suffix(SUFFIX), 0.0

    def take(self) -> bool:
        """Whether there was one. One that cannot be deleted does not count, or every later fault would be accepted."""
        if (now := time.monotonic()) < self._due:
            return False
        self._due = now + POLL_SECONDS
        try:
            self._path.unlink()
        except OSError:
            return False
        return True
