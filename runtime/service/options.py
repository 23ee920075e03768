"""The options of `run`, and of `accept-view`, which speaks to a run."""

from collections.abc import Sequence
from typing import Annotated

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.options import Help
from sightcheck.runtime.common.state_folder import StateOptions
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.messages.audit_sample import MAX_SAMPLE_BYTES, SAMPLE_BYTES
from sightcheck.runtime.net.options import ServerOptions
from sightcheck.runtime.outputs.options import PacedOutputOptions
from sightcheck.runtime.session.options import ModelOptions, WindowOptions
from sightcheck.runtime.stats.window_limits import DEFAULT_SECONDS, WindowLimits

FOLLOW_SECONDS = 5 * 86400.0
"""The window's maximum age for a followed folder, whose photos may come hours apart."""


class RunOptions(ModelOptions, WindowOptions, ReportOptions, ServerOptions, PacedOutputOptions):
    camera_id: Annotated[
        Sequence[str], Help("Each camera's name, in order.", shown_default="ID-1, ID-2 and so on")
    ] = ()
    camera_mqtt: Annotated[Sequence[str], Help("Each camera's own --mqtt, in order.")] = ()
    loop: Annotated[bool, Help("Replay a file at its frame rate, like a camera.")] = False
    follow: Annotated[bool, Help("Score each new image of a folder, once.")] = False
    once: Annotated[bool, Help("Score a folder's new images, report and exit.")] = False
    trigger: Annotated[bool, Help("Score only the frames that POST /trigger asks for.")] = False
    publish_results: Annotated[bool, Help("Send each frame's result over MQTT.")] = False
    audit_budget: Annotated[int, Help("Send up to this many frames a day for people to audit.")] = 0
    audit_bytes: Annotated[int, Help("The largest message with such a frame.")] = SAMPLE_BYTES

    def check(self) -> None:
        if not SAMPLE_BYTES // 2 <= self.audit_bytes <= MAX_SAMPLE_BYTES:
            raise SightcheckError(
                f"--audit-bytes is {self.audit_bytes}: give a number from {SAMPLE_BYTES // 2} to {MAX_SAMPLE_BYTES}."
            )
        if self.trigger and (self.background or self.region):
            raise SightcheckError("A trigger alone says which frames count: leave out --background and --region.")
        if self.trigger and self.port is None:
            raise SightcheckError("--trigger waits for POST /trigger: give --port too.")

    @property
    def follows_folder(self) -> bool:
        return self.follow or self.once

    @property
    def limits(self) -> WindowLimits:
        return self.window_limits(FOLLOW_SECONDS if self.follows_folder else DEFAULT_SECONDS)


class AcceptOptions(StateOptions):
    id: Annotated[str | None, Help("The device's name.", shown_default="the only one in --state")] = None
