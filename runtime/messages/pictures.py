"""The message that shows an operator what a camera sees."""

from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from sightcheck.runtime.messages.audit_sample import Side, image_format
from sightcheck.runtime.messages.protocol import MAX_SECONDS, Count, Label, Share
from sightcheck.runtime.messages.report import Message

DOUBTFUL_PICTURES = 3
MAX_WAITING_SETS = 10
"""In a device's outbox, which then drops the oldest."""
Role = Literal["before", "now", "doubtful"]


def _checked(image: bytes) -> bytes:
    image_format(image)
    return image


class Picture(Message):
    model_config = ConfigDict(defer_build=True, ser_json_bytes="base64", val_json_bytes="base64")

    role: Role
    age: Annotated[float, Field(ge=0, le=MAX_SECONDS)] = 0
    """How many seconds before its set it was taken."""
    prediction: Label | None = None
    probability: Share | None = None
    width: Side
    height: Side
    image: Annotated[bytes, AfterValidator(_checked)]


class PictureSet(Message):
    model_config = ConfigDict(defer_build=True)

    boot: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
    """Not the reports' boot, so that one acknowledgement can cover both."""
    sequence: Count
    device: Label
    cause: Label | None
    """That of the trouble which it came with. None if it was asked for."""
    pictures: Annotated[list[Picture], Field(min_length=1, max_length=2 + DOUBTFUL_PICTURES)]
