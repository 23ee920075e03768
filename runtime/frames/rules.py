"""Input-data invariants, which the user states in a TOML file."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated
from unicodedata import normalize

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from sightcheck.kernels import invariants
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.errors import SightcheckError, first_problem
from sightcheck.runtime.common.text_files import read_toml
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.messages.protocol import Share


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Limits(Section):
    min_brightness: Share = 0
    max_brightness: Share = 1
    min_sharpness: Share = 0
    max_sharpness: Share | None = None
    frozen_frames: Annotated[int, Field(ge=2)] = 60

    @model_validator(mode="after")
    def _leave_room(self) -> "Limits":
        limits = self.for_kernel()
        if limits.min_brightness >= limits.max_brightness or limits.min_sharpness >= limits.max_sharpness:
            raise ValueError("each minimum must be below its maximum")
        return self

    def for_kernel(self) -> invariants.InvariantLimits:
        limits = {name: math.inf if limit is None else float(limit) for name, limit in self if name != "frozen_frames"}
        return invariants.InvariantLimits(**limits)


class BoxLimits(Section):
    """Where a detector's class can be, in shares of the frame's width and height."""

    min_width: Share = 0
    max_width: Share = 1
    min_height: Share = 0
    max_height: Share = 1
    region: tuple[Share, Share, Share, Share] = (0, 0, 1, 1)
    """Left, top, right and bottom. It holds the box's centre."""

    @model_validator(mode="after")
    def _leave_room(self) -> "BoxLimits":
        if any(least >= most for least, most in zip(*self.ranges, strict=True)):
            raise ValueError("each minimum must be below its maximum, and a region is left, top, right, bottom")
        return self

    @property
    def ranges(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The least and the most of a box's centre, width and height."""
        return (*self.region[:2], self.min_width, self.min_height), (*self.region[2:], self.max_width, self.max_height)


class Rules(Section):
    limits: Limits = Limits()
    allowed: dict[str, dict[str, list[str]]] = {}
    """For each tag and value, the classes that can occur."""
    boxes: dict[str, BoxLimits] = {}
    """By class."""


class AllowedClasses:
    def __init__(self, rules: Rules, classes: Sequence[str]) -> None:
        self._masks: dict[tuple[str, str], Array] = {}
        for tag, values in rules.allowed.items():
            for value, names in values.items():
                if unknown := sorted(set(names) - set(classes)):
                    raise SightcheckError(
                        f"The rule allowed.{tag}.{value} names {unknown[0]!r}, which is no class: "
                        "spell it as in the class list."
                    )
                self._masks[tag, value] = np.isin(classes, names)

    def fill(self, allowed: Array, frames: Sequence[Frame]) -> None:
        """One row a frame, all true at first. A missing tag, or a value without a rule, abstains."""
        if self._masks:
            allowed[:] = True
            for row, frame in zip(allowed, frames, strict=True):
                for tag, value in frame.tags.items():
                    row &= self._masks.get((normalize("NFC", tag), normalize("NFC", str(value))), True)


def read_rules(path: Path) -> Rules:
    try:
        return Rules.model_validate(read_toml(path))
    except ValidationError as error:
        raise SightcheckError(f"{path}: {first_problem(error)}. Correct that rule.") from None
