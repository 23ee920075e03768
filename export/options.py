"""The options of `export` that suit every task. A task's own are in its folder."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args

from typing_extensions import Self

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.options import Help, Options
from sightcheck.runtime.messages.choices import CALIBRATORS, PIXEL_CALIBRATORS, Interpolation, Precision, Resize

Progress = Callable[[str, int, int], None]
"""Takes a stage's name, and how much of it is done out of a total."""


UNIT_SCALE, LEAST_CROP = 1 / 255, 0.25
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MIN_EFFORT, MAX_EFFORT = 0.05, 10
BEST = "best"
NAME = re.compile(r"\w([\w .+-]{0,58}\w)?")
CALIBRATOR_HELP = (
    f"Gives the confidence: {', '.join(CALIBRATORS)} or best. The default is temperature. "
    f"For a segmenter: {', '.join(PIXEL_CALIBRATORS)}, or by default the best."
)

THRESHOLD_HELP = (
    "A detector reports boxes with at least this score, by default 0.25. "
    "A classifier of two classes, or an anomaly model, answers its second class above it."
)
LARGEST_THRESHOLD = 1e30
RESIZE_HELP = "stretch; short-side, which crops; or for a detector letterbox or letterbox-corner, which pad."

Colour = tuple[float, float, float]


class InputOptions(Options):
    """How a model takes its pictures, by the user's flags or the model's files. None is where nothing is said."""

    heading = "Preprocessing, if the model's files do not say"

    size: Annotated[tuple[int, int] | None, Help("For a model that takes any size.", "HEIGHT WIDTH")] = None
    resize: Annotated[Resize | None, Help(RESIZE_HELP, "WAY")] = None
    crop: Annotated[float | None, Help("The middle's share of each side, such as 0.875.", "SHARE")] = None
    interpolation: Annotated[Interpolation | None, Help("fast, or Pillow's filter, such as bicubic.", "NAME")] = None
    rescale: Annotated[float | None, Help("Multiplies the levels first, in place of 1/255.", "FACTOR")] = None
    mean: Annotated[Colour | None, Help("Taken from RGB divided by 255.", "R G B")] = None
    std: Annotated[Colour | None, Help("Then divides it.", "R G B")] = None
    bgr: Annotated[bool | None, Help("The model takes blue first.")] = None
    reduce_labels: Annotated[bool | None, Help("Masks mark unlabelled pixels with 0, and count classes from 1.")] = None

    def check(self) -> None:
        for name, choices in ("resize", get_args(Resize)), ("interpolation", get_args(Interpolation)):
            if (value := getattr(self, name)) not in (None, *choices):
                raise SightcheckError(f"--{name} is {value!r}: choose from {', '.join(choices)}.")
        if self.crop is not None and not LEAST_CROP <= self.crop <= 1:
            raise SightcheckError(f"--crop is {self.crop:g}: give the share that is kept, from {LEAST_CROP} to 1.")
        if self.rescale is not None and not 0 < self.rescale < math.inf:
            raise SightcheckError(f"--rescale is {self.rescale:g}: give a factor above 0, such as 1 for 0 to 255.")

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def sets_colours(self) -> bool:
        return bool(self.mean or self.std or self.rescale)

    def colours(self) -> tuple[Colour, Colour]:
        """The mean and std of RGB divided by 255."""
        unit = UNIT_SCALE / (self.rescale or UNIT_SCALE)
        mean, std = ((r * unit, g * unit, b * unit) for r, g, b in (self.mean or (0, 0, 0), self.std or (1, 1, 1)))
        return mean, std

    def left_by(self, flags: Self) -> Self:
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
class ModelConfig:
    """What a model's own files say of it."""

    origin: str
    settings: InputOptions
    names: list[str] | None = None
    refusal: str | None = None
    """Why such a model is not supported."""
    outputs: int | None = None
    width: int | None = None
    """The size of its last features. This and the number of outputs show whether the files are the model's."""
    rounds_down: bool = False
    side_limits: tuple[int, int] | None = None
    """The short side and the longest, for a model that takes each picture in its own proportions."""


class HeadOptions(Options):
    heading = "The model's outputs"

    output: Annotated[Sequence[str], Help("The output to watch, of a model with several heads.", "NAME")] = ()
    threshold: Annotated[float | None, Help(THRESHOLD_HELP, "SCORE")] = None

    def check(self) -> None:
        if self.threshold is not None and not abs(self.threshold) < LARGEST_THRESHOLD:
            raise SightcheckError(f"--threshold is {self.threshold:g}: give a score, such as 0.5.")


class FitOptions(InputOptions, HeadOptions):
    ignored_elsewhere: ClassVar[tuple[str, ...]] = ()
    """Those of a task's own options that another task ignores. It refuses the rest."""
    need_no_labels: ClassVar[tuple[str, ...]] = (
        "name",
        "classes",
        "model_config",
        "output",
        "threshold",
        "rules",
        "engine",
        "seconds",
    )
    """Beside the preprocessing, the options that `--unlabelled` takes."""

    name: Annotated[str | None, Help("What reports call the model, in place of its file's name.", "VERSION")] = None
    classes: Annotated[Path | None, Help("One class name a line, in output order.")] = None
    model_config: Annotated[bool, Help("Read the model's metadata, and the config files beside it.")] = True
    rules: Annotated[Path | None, Help("A TOML file of input-data invariants.")] = None
    effort: Annotated[float, Help("Scales the number of edited images, and so the time.")] = 1
    precision: Annotated[Precision, Help("Convert the model to this.", "fp32|bf16|fp16|int8")] = "fp32"
    max_loss: Annotated[float, Help("The points of accuracy that converting may cost.")] = 2
    engine: Annotated[str | Path | None, Help("Also build the TensorRT engine here, as this device.", "PROFILE")] = None
    seconds: Annotated[float, Help("How long each of the two looks of --unlabelled at a camera lasts.")] = 60
    compare: Annotated[bool, Help("Fit every published estimator and calibrator, for evaluate.")] = False
    calibrator: Annotated[str | None, Help(CALIBRATOR_HELP, "NAME")] = None

    def check(self) -> None:
        if self.name is not None and not NAME.fullmatch(self.name):
            raise SightcheckError(
                f"--name is {self.name[:80]!r}: give up to 60 letters and digits, such as gate-v3. "
                "Spaces and . + - may stand only between them."
            )
        object.__setattr__(self, "precision", str(self.precision).lower())
        if self.precision not in get_args(Precision):
            raise SightcheckError(f"--precision is {self.precision!r}: choose from {', '.join(get_args(Precision))}.")
        if not 0 <= self.max_loss <= 100:
            raise SightcheckError(f"--max-loss is {self.max_loss}: give points of accuracy from 0 to 100, such as 2.")
        if not MIN_EFFORT <= self.effort <= MAX_EFFORT:
            raise SightcheckError(f"--effort is {self.effort}: choose from {MIN_EFFORT} to {MAX_EFFORT}.")
