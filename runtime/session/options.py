"""The options that say how a bundle is run, and those of the commands that end by themselves."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.options import Help, Options
from sightcheck.runtime.common.state_folder import StateOptions
from sightcheck.runtime.frames.idle.options import IdleOptions
from sightcheck.runtime.methods.options import LiveMethodOptions
from sightcheck.runtime.outputs.options import OutputOptions
from sightcheck.runtime.stats.window_limits import DEFAULT_FRAMES, DEFAULT_SECONDS, WindowLimits

MAX_TAGS, MAX_TAG_NAME, MAX_TAG_VALUE = 32, 64, 256
TagName = Annotated[str, Field(min_length=1, max_length=MAX_TAG_NAME)]
TagValue = Annotated[str, Field(max_length=MAX_TAG_VALUE)]
CameraTags = Annotated[dict[TagName, TagValue], Field(max_length=MAX_TAGS)]


class DeviceOptions(Options):
    device: Annotated[
        str | Path | None, Help("A device profile's name or TOML file, or a backend's name.", "PROFILE", "detected")
    ] = None


class ModelOptions(DeviceOptions, StateOptions, IdleOptions, LiveMethodOptions):
    floor: Annotated[float | None, Help("Raise the alarm under this accuracy, from 0 to 1.")] = None

    def check(self) -> None:
        if self.floor is not None and not 0 <= self.floor <= 1:
            raise SightcheckError(f"The floor is {self.floor}: give an accuracy from 0 to 1, such as 0.85.")


class WindowOptions(Options):
    window: Annotated[int, Help("The most frames that a report covers.")] = DEFAULT_FRAMES
    max_age: Annotated[
        float | None, Help("Seconds after which a frame leaves the window.", shown_default="600; 5 days to follow")
    ] = None

    def window_limits(self, usual_age: float = DEFAULT_SECONDS) -> WindowLimits:
        return WindowLimits(self.window, usual_age if self.max_age is None else self.max_age)


class EstimateOptions(ModelOptions, OutputOptions):
    seconds: Annotated[float, Help("How long to watch a camera.")] = 10


class ApproveOptions(DeviceOptions, StateOptions, IdleOptions):
    seconds: Annotated[float, Help("How long to watch a camera.")] = 300
