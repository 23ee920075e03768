"""The message that takes a drawn frame to the collector."""

from typing import Annotated, Final, Literal

from pydantic import ConfigDict, Field, model_validator

from sightcheck.runtime.messages.protocol import Count, Label, Share
from sightcheck.runtime.messages.report import Message

SAMPLE_BYTES, MAX_SAMPLE_BYTES = 128_000, 1_000_000
"""The size that managed brokers carry, and the most that a collector takes."""
MAX_WAITING = 1000
"""In a device's outbox, which then drops the oldest."""
MAX_SIDE = 1024
POINTS = 10
MOST_BOXES = 1000
SIGNATURES = {b"\xff\xd8\xff": "jpeg", b"\x89PNG": "png"}
MODEL_NUMBERING = "sightcheck numbering"
"""A text chunk in the masks made of audits. They number classes as the model does, whatever its training masks did."""

Question = Literal["image", "points", "boxes"]
"""What a labeller is asked for: one class for the whole image, a class at each of some points, or every object."""
WHOLE_IMAGE: Final = "image"
AT_POINTS: Final = "points"
WITH_BOXES: Final = "boxes"
Amount = Annotated[float, Field(ge=0, le=1e6)]
FoundBox = tuple[Share, Share, Share, Share, Count, Share, Share]
"""Left, top, right and bottom as shares of the image, the class, the model's score and the oracle's probability."""
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Sum = Annotated[float, Field(ge=0, le=1e15)]
Sums = tuple[Sum, Sum, Sum, Sum, Sum]
"""Those of a `Contrast`."""


class CandidateAnswer(Message):
    """In the sample's own classes, and at its points."""

    model_config = ConfigDict(defer_build=True)

    sums: Sums
    predictions: list[int | None]
    boxes: Annotated[list[FoundBox], Field(max_length=MOST_BOXES)] = []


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
    usual_share: Share = 1
    """The part of that chance which it does not owe to a candidate's dispute, or 0 if it was drawn for the dispute.

    A lot decides which. Those over 0 are thus a sample of all the frames, which few disputed ones would not be.
    """
    probability: Share
    frames: Annotated[float, Field(ge=1, le=1e12)]
    """An equal share of the frames that it was drawn from."""
    label_free: Share
    """The mean probability of all those frames."""
    has_estimate: bool = True
    """False for a bundle made without labels, whose probabilities are only the model's confidence."""
    classes: Annotated[list[Label], Field(min_length=1)]
    points: Annotated[list[tuple[Share, Share]], Field(max_length=POINTS)]
    """Across and down the image."""
    question: Question = Field(default_factory=lambda fields: AT_POINTS if fields.get("points") else WHOLE_IMAGE)
    predictions: list[int | None]
    """For each point, or one for the image."""
    boxes: Annotated[list[FoundBox], Field(max_length=MOST_BOXES)] = []
    """A detector's answer, in place of `predictions`. The best comes first."""
    missed: Amount = 0
    """How many more objects the oracle expects in the frame."""
    mean_right: Amount = 0
    mean_found: Amount = 0
    mean_missed: Amount = 0
    """The boxes expected to be right, all boxes and `missed`, as means over the frames that it was drawn from."""
    candidate: Label | None = None
    candidate_sums: Sums = (0, 0, 0, 0, 0)
    """An equal share of the sums over those of the frames that the candidate scored too."""
    candidate_answer: CandidateAnswer | None = None
    """Only if it disputes the running model's."""
    width: Side
    height: Side
    image: bytes

    @model_validator(mode="after")
    def _fits_together(self) -> "Sample":
        labels = [*self.predictions, *(box[4] for box in self.boxes)]
        known = all(index is None or 0 <= index < len(self.classes) for index in labels)
        asked = WITH_BOXES if not self.predictions else AT_POINTS if self.points else WHOLE_IMAGE
        answers = len(self.points) or min(1, len(self.predictions))
        if not known or self.question != asked or len(self.predictions) != answers or (self.boxes and answers):
            raise ValueError("the predictions do not fit the classes and the question")
        if (rival := self.candidate_answer) and not (self.candidate and len(rival.predictions) == answers):
            raise ValueError("the candidate's answer does not fit the question")
        image_format(self.image)
        return self


def image_format(image: bytes) -> str:
    for signature, name in SIGNATURES.items():
        if image.startswith(signature):
            return name
    raise ValueError("the image is neither JPEG nor PNG")
