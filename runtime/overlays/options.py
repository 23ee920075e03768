"""What a user asks of `--overlays`."""

from pathlib import Path
from typing import NamedTuple

OVERLAY_SECONDS, OVERLAY_LIMIT = 10.0, 1000


class Overlays(NamedTuple):
    folder: Path | None = None
    every: float = OVERLAY_SECONDS
    limit: int = OVERLAY_LIMIT
