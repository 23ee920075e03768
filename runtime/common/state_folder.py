"""Where data that must outlive a run is kept."""

import os
from pathlib import Path
from typing import Annotated

from sightcheck.runtime.common.options import Help, Options


class StateOptions(Options):
    state: Annotated[Path | None, Help("The folder for approved conditions, and for all that a run keeps.", "DIR")] = (
        None
    )


def default_state_folder() -> Path:
    """systemd's folder for the service, or the user's. Relative values are ignored, as the XDG standard asks."""
    service = Path(os.environ.get("STATE_DIRECTORY", "").partition(":")[0])
    user = Path(os.environ.get("XDG_STATE_HOME", ""))
    if service.is_absolute():
        return service
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path raises for a user without a home)
    usual = (home if home.is_absolute() else Path(os.devnull)) / ".local/state"  # nothing can be made under it
    return (user if user.is_absolute() else usual) / "sightcheck"
