"""Where data that must outlive a run is kept."""

import os
from pathlib import Path

DEFAULT_OUTBOX_SIZE = 600_000
"""A year of one report a minute, and 200 changes of status a day."""
DEFAULT_REPORT_BYTES = 1300
"""One a minute and 200 changes of status, with what MQTT, TLS and TCP add, stay under 3 MB a day."""
DEFAULT_KEEP_DAYS = 31.0
DEFAULT_KEEP_IMAGES_DAYS = 14.0


def default_state_folder() -> Path:
    """systemd's folder for the service, or the user's. Relative values are ignored, as the XDG standard asks."""
    service = Path(os.environ.get("STATE_DIRECTORY", "").partition(":")[0])
    user = Path(os.environ.get("XDG_STATE_HOME", ""))
    if service.is_absolute():
        return service
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path raises for a user without a home)
    usual = (home if home.is_absolute() else Path(os.devnull)) / ".local/state"  # nothing can be made under it
    return (user if user.is_absolute() else usual) / "sightcheck"
