"""The options of `run`, and of `accept-view`, which speaks to a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.options import Help
from sightcheck.runtime.common.state_folder import StateOptions
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.frames.region import Region
from sightcheck.runtime.messages.audit_sample import MAX_SAMPLE_BYTES, SAMPLE_BYTES
from sightcheck.runtime.net.options import ServerOptions
from sightcheck.runtime.outputs.options import PacedOutputOptions
from sightcheck.runtime.session.options import CameraTags, ModelOptions, WindowOptions
from sightcheck.runtime.stats.window_limits import DEFAULT_SECONDS, WindowLimits

FOLLOW_SECONDS = 5 * 86400.0
"""The window's maximum age for a followed folder, whose photos may come hours apart."""


class RunOptions(ModelOptions, WindowOptions, ReportOptions, ServerOptions, PacedOutputOptions):
    camera_id: Annotated[
        Sequence[str], Help("Each camera's name, in order.", shown_default="ID-1, ID-2 and so on")
    ] = ()
    camera_mqtt: Annotated[Sequence[str], Help("Each camera's own --mqtt, in order.")] = ()
    max_rate: Annotated[float | None, Help("Score at most this many frames a second of each camera.", "FPS")] = None
    every_frame: Annotated[bool, Help("Infer every live frame, the still ones too.")] = False
    loop: Annotated[bool, Help("Replay a file at its frame rate, like a camera.")] = False
    follow: Annotated[bool, Help("Score each new image of a folder, once.")] = False
    once: Annotated[bool, Help("Score a folder's new images, report and exit.")] = False
    trigger: Annotated[bool, Help("Score only the frames that POST /trigger asks for.")] = False
    publish_results: Annotated[bool, Help("Send each frame's result over MQTT.")] = False
    send_pictures: Annotated[bool, Help("Show the collector what it sees, in trouble and on request.")] = False
    audit_budget: Annotated[int, Help("Send up to this many frames a day for people to audit.")] = 0
    audit_bytes: Annotated[int, Help("The largest message with such a frame.")] = SAMPLE_BYTES
    candidate: Annotated[Path | None, Help("Compare this bundle with the running one, on some frames.", "BUNDLE")] = (
        None
    )
    candidate_share: Annotated[float, Help("The most of the time that the candidate may take.", "SHARE")] = 0.1

    def check(self) -> None:
        if not 0 < self.candidate_share <= 1:
            raise SightcheckError(f"--candidate-share is {self.candidate_share:g}: give a share over 0, up to 1.")
        if not SAMPLE_BYTES // 2 <= self.audit_bytes <= MAX_SAMPLE_BYTES:
            raise SightcheckError(
                f"--audit-bytes is {self.audit_bytes}: give a number from {SAMPLE_BYTES // 2} to {MAX_SAMPLE_BYTES}."
            )
        if self.max_rate is not None and not self.max_rate > 0:
            raise SightcheckError(f"--max-rate is {self.max_rate:g}: give a number of frames a second above 0.")
        if self.max_rate and self.follows_folder:
            raise SightcheckError("--follow and --once score every image: leave out --max-rate.")
        if self.trigger and (self.background or self.region):
            raise SightcheckError("A trigger alone says which frames count: leave out --background and --region.")
        if self.trigger and self.port is None:
            raise SightcheckError("--trigger waits for POST /trigger: give --port too.")

    @property
    def wants_results(self) -> bool:
        sends = self.publish_results or self.send_pictures or self.audit_budget or self.port is not None
        return bool(super().wants_results or sends or self.candidate)

    @property
    def follows_folder(self) -> bool:
        return self.follow or self.once

    @property
    def limits(self) -> WindowLimits:
        return self.window_limits(FOLLOW_SECONDS if self.follows_folder else DEFAULT_SECONDS)


class CameraOptions(RunOptions):
    """One device's: those of its run, and what only its own table in the settings file can set."""

    source: Annotated[str, Help("Its URL, or any other source.")] = ""
    bundle: Annotated[Path | None, Help("The folder that export wrote.")] = None
    crop: Annotated[Region | None, Help("The part of its picture that is scored, in shares.")] = None
    tags: Annotated[CameraTags | None, Help("The context tags that it starts with.")] = None

    def check(self) -> None:
        left, top, right, bottom = self.crop or (0, 0, 1, 1)
        if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
            raise SightcheckError(
                "crop takes left, top, right and bottom as shares of the picture: give, say, [0.25, 0, 0.75, 1]."
            )


class AcceptOptions(StateOptions):
    id: Annotated[str | None, Help("The device's name.", shown_default="the only one in --state")] = None
