"""A frame, as every source yields it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sightcheck.runtime.frames.video_picture import Pixels


@dataclass(frozen=True)
class Frame:
    image: Pixels | Path | None
    """A path is left for the reader to decode, so that many can be decoded at once. None is an unreadable frame."""
    time: float
    """Seconds: the position in a recording, or `time.monotonic()` for a live source."""
    name: str
    tags: Mapping[str, str] = field(default_factory=dict)
    source: str = ""
    """The recording that it came from."""
    track: int = 0
    """A crop's number from `TrackNumbers`, or 0 without a track."""
    triggered: bool | None = None
    """Whether a trigger says that it counts. None leaves that to the background, if there is one."""
    predicted: bool = False
    """It was decoded from other frames, or may have been, and so can repeat them while its camera works."""
    rgb: bool = False
    """The user who gave it has red first, and expects drawings in that order. `image` has blue first all the same."""
    is_crop: bool = False
    """It is a part of a camera's frame, and so shows no view."""
    origin: tuple[int, int] = (0, 0)
    """The column and the row of its camera's whole picture at which `image` begins."""
    keep_decoded: bool = False
    """The picture of a path is needed again after inference. Keeping all would take too much memory."""


def as_text(path: Path | str) -> str:
    """File names can hold bytes that are not UTF-8, which JSON cannot carry."""
    return os.fsencode(path).decode(errors="replace")
