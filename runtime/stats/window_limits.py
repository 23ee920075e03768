"""How far a rolling window reaches."""

from dataclasses import dataclass

from sightcheck.runtime.common.errors import SightcheckError

DEFAULT_FRAMES, DEFAULT_SECONDS = 300, 600.0
MAX_FRAMES = 30_000
"""Within what `kernels.moments` sums exactly."""


@dataclass(frozen=True)
class WindowLimits:
    """A rolling window holds at most `frames` frames, none older than `seconds`."""

    frames: int = DEFAULT_FRAMES
    seconds: float = DEFAULT_SECONDS

    def __post_init__(self) -> None:
        if not 1 <= self.frames <= MAX_FRAMES:
            raise SightcheckError(f"A window cannot hold {self.frames} frames: choose from 1 to {MAX_FRAMES}.")
        if not self.seconds > 0:
            raise SightcheckError(f"The window's maximum age is {self.seconds}: choose a number of seconds above 0.")
