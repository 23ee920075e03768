"""What an operator may ask of a camera through the collector, and the camera's reply."""

from typing import Literal

from sightcheck.runtime.messages.protocol import Count
from sightcheck.runtime.messages.report import Message

AUDITS_AT_ONCE = 25
RequestKind = Literal["picture", "audits", "view"]
"""A picture, `AUDITS_AT_ONCE` audit frames, or that it take its present view for the usual one."""
Outcome = Literal["done", "not allowed", "too often", "no frame", "outdated"]


class CameraRequest(Message):
    id: Count
    kind: RequestKind
    view_id: float | None = None
    """The view that is to be given up, so that a repeated or late request cannot accept a later fault."""


class CameraReply(Message):
    id: Count
    outcome: Outcome
