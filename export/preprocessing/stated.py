"""Preprocessing as the user's flags or a model's files state it."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, get_args

from sightcheck.export.graphs.inputs import Colour
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.resize import STRETCH, Framing, Interpolation, Resize

UNIT_SCALE, LEAST_CROP = 1 / 255, 0.25
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Settings:
    """Each field is the flag of its name, and None where nothing is said."""

    size: tuple[int, int] | None = None
    resize: Resize | None = None
    crop: float | None = None
    interpolation: Interpolation | None = None
    rescale: float | None = None
    mean: Colour | None = None
    std: Colour | None = None
    bgr: bool | None = None
    reduce_labels: bool | None = None

    def __post_init__(self) -> None:
        for name in "size", "mean", "std":  # callers pass lists and arrays too
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(value))
        for name, choices in ("resize", get_args(Resize)), ("interpolation", get_args(Interpolation)):
            if (value := getattr(self, name)) not in (None, *choices):
                raise SightcheckError(f"--{name} is {value!r}: choose from {', '.join(choices)}.")
        if self.crop is not None and not LEAST_CROP <= self.crop <= 1:
            raise SightcheckError(f"--crop is {self.crop:g}: give the share that is kept, from {LEAST_CROP} to 1.")
        if self.rescale is not None and not 0 < self.rescale < math.inf:
            raise SightcheckError(f"--rescale is {self.rescale:g}: give a factor above 0, such as 1 for 0 to 255.")

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @property
    def sets_colours(self) -> bool:
        return bool(self.mean or self.std or self.rescale)

    def colours(self) -> tuple[Colour, Colour]:
        """The mean and std of RGB divided by 255."""
        unit = UNIT_SCALE / (self.rescale or UNIT_SCALE)
        mean, std = ((r * unit, g * unit, b * unit) for r, g, b in (self.mean or (0, 0, 0), self.std or (1, 1, 1)))
        return mean, std

    @property
    def framing(self) -> Framing:
        crop = self.crop or STRETCH.crop
        resize = self.resize or ("short-side" if self.crop else STRETCH.resize)
        return Framing(resize, crop, self.interpolation or STRETCH.interpolation)

    def left_by(self, flags: "Settings") -> "Settings":
        """What the flags do not override."""
        own = self
        if own.rescale and flags.sets_colours and not flags.rescale:  # --mean and --std keep their own unit
            mean, std = own.colours()
            own = replace(own, rescale=None, mean=mean, std=std)
        if flags.resize == "stretch":  # whoever says so wants the whole frame
            own = replace(own, crop=None)
        if flags.crop and own.resize == "stretch" and not own.crop:
            own = replace(own, resize=None)
        return replace(own, **dict.fromkeys(flags.given))

    def as_flags(self) -> str:
        return " ".join(_flag(name.replace("_", "-"), value) for name, value in self.given.items())


def _flag(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    parts = value if isinstance(value, tuple) else [value]
    return " ".join([f"--{name}", *(f"{part:g}" if isinstance(part, float) else str(part) for part in parts)])


@dataclass(frozen=True)
class Stated:
    """What a model's own files say of it."""

    origin: str
    settings: Settings
    names: list[str] | None = None
    refusal: str | None = None
    """Why such a model is not supported."""
    outputs: int | None = None
    width: int | None = None
    """Of its last features. This and the number of outputs show whether the files are the model's."""
    rounds_down: bool = False
