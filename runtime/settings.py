"""All that a user says of one `run`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sightcheck.runtime.delivery import Route
from sightcheck.runtime.device import Identity
from sightcheck.runtime.idle.options import Counting
from sightcheck.runtime.methods.choices import Choices
from sightcheck.runtime.overlays.options import Overlays
from sightcheck.runtime.span import Span


@dataclass(frozen=True)
class Settings:
    identity: Identity
    host: str
    port: int | None
    token: str | None = field(repr=False)
    route: Route
    span: Span
    floor: float | None
    loop: bool
    frames_file: Path | None
    choices: Choices = field(default_factory=Choices)
    camera_ids: Sequence[str] = ()
    camera_mqtt: Sequence[str] = field(default=(), repr=False)
    profile: Path | str | None = None
    follow: bool = False
    once: bool = False
    systemd: bool = False
    overlays: Overlays = field(default_factory=Overlays)
    counting: Counting = field(default_factory=Counting)
