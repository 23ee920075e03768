"""What the collector and the readers of labelling tools' files agree on: a frame's name, and what was said of it."""

import re
from typing import NamedTuple

UNTOLD = "(cannot tell)"
"""The label for a frame or a point that nobody can judge."""
FRAME_NAME = re.compile(r"audit([0-9a-f]{8})-(\d{5})(?:-(\d))?(?!\d)", re.IGNORECASE)


class FrameName(NamedTuple):
    """It starts an image's file name, and outlasts the prefixes and suffixes that tools add."""

    batch: str
    number: int
    point: int = 0

    def __str__(self) -> str:
        return f"audit{self.batch}-{self.number:05}" + f"-{self.point}" * bool(self.point)

    @classmethod
    def within(cls, text: str) -> "FrameName | None":
        found = FRAME_NAME.findall(text)
        return cls(found[-1][0].lower(), int(found[-1][1]), int(found[-1][2] or 0)) if found else None


class ToolBox(NamedTuple):
    corners: tuple[float, float, float, float]
    """Left, top, right and bottom."""
    name: str
    is_crowd: bool


class ToolAnswer(NamedTuple):
    place: str
    """Where it stands, such as "Entry 3 of export.json"."""
    tags: list[str]
    boxes: list[ToolBox]
    size: tuple[float, float] | None
    """The width and height in which the corners are given. None for the frame's own pixels."""
    is_submitted: bool
    """The file says that somebody has finished this frame, so one without boxes shows no object."""
