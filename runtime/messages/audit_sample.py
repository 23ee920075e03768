"""The message that takes a drawn frame to the collector."""

from typing import Annotated, Final, Literal

from pydantic import ConfigDict, Field, model_validator

from sightcheck.runtime.messages.protocol import Count, Label, Share
from sightcheck.runtime.messages.report import Message

MAX_SAMPLE_BYTES = 1_000_000
MAX_WAITING = 1000
"""In a device's outbox, which then drops the oldest."""
MAX_SIDE = 1024
POINTS = 10
SIGNATURES = {b"\xff\xd8\xff": "jpeg", b"\x89PNG": "png"}
MODEL_NUMBERING = "sightcheck numbering"
"""A text chunk in the masks made of audits. They number classes as the model does, whatever its training masks did."""

Question = Literal["image", "points"]
"""What a labeller is asked for: one class for the whole image, or a class at each of some points."""
WHOLE_IMAGE: Final = "image"
AT_POINTS: Final = "points"
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class Sample(Message):
    model_config = ConfigDict(defer_build=True, ser_json_bytes="base64", val_json_bytes="base64")

    boot: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
    """Not the reports' boot, so that one acknowledgement can cover both."""
    sequence: Count
    device: Label
    site: Label | None
    model: Label
    time: float
    chance: Annotated[float, Field(ge=1e-9, le=1)]
    probability: Share
    frames: Annotated[float, Field(ge=1, le=1e12)]
    """An equal share of the frames that it was drawn from."""
    label_free: Share
    """The mean probability of all those frames."""
    classes: Annotated[list[Label], Field(min_length=1)]
    points: Annotated[list[tuple[Share, Share]], Field(max_length=POINTS)]
    """Across and down the image."""
    question: Question = Field(default_factory=lambda fields: AT_POINTS if fields.get("points") else WHOLE_IMAGE)
    predictions: list[int | None]
    """For each point, or one for the image."""
    width: Side
    height: Side
    image: bytes

    @model_validator(mode="after")
    def _fits_together(self) -> "Sample":
        known = all(index is None or 0 <= index < len(self.classes) for index in self.predictions)
        answers = {WHOLE_IMAGE: 0 if self.points else 1, AT_POINTS: len(self.points)}[self.question]
        if not known or not 0 < len(self.predictions) == answers:
            raise ValueError("the predictions do not fit the classes and the question")
        image_format(self.image)
        return self


def image_format(image: bytes) -> str:
    for signature, name in SIGNATURES.items():
        if image.startswith(signature):
            return name
    raise ValueError("the image is neither JPEG nor PNG")
