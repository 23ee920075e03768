"""The options of `collect` and of the `audit` commands."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Literal, get_args

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.options import Help, Options
from sightcheck.runtime.common.urls import parse_url
from sightcheck.runtime.messages.protocol import topic_name
from sightcheck.runtime.net.options import BrokerOptions, ServerOptions

Tool = Literal["label-studio", "cvat", "coco", "yolo"]
MAX_BATCH = 2500


class DatabaseOptions(Options):
    db: Annotated[str | None, Help("sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME.", "URL", "SQLite")] = None


class CollectOptions(DatabaseOptions, BrokerOptions, ServerOptions):
    port: Annotated[int, Help("The port of the dashboard, the API and the metrics.")] = 8000
    broker_port: Annotated[int, Help("Without --mqtt, it runs a broker of its own on this port of loopback.")] = 1883
    group: Annotated[str | None, Help("Share the reports among the collectors of this name.")] = None
    keep_days: Annotated[float, Help("Days until only a report's sums are kept.")] = 31
    keep_images_days: Annotated[float, Help("Days until a picture or an audit's image is deleted.")] = 14
    webhook: Annotated[Sequence[str], Help("Post alerts here. May be repeated.", "URL")] = ()
    notify: Annotated[Sequence[str], Help("Send alerts to this Apprise service. May be repeated.", "URL")] = ()
    public_url: Annotated[str | None, Help("The dashboard's address, for links in alerts.", "URL", "its own")] = None
    alert_wait: Annotated[float, Help("Seconds that an alert waits for more devices to join it.")] = 60

    def check(self) -> None:
        if self.group is not None and (not self.group or topic_name(self.group) != self.group):
            raise SightcheckError(f"--group is {self.group!r}: use letters, digits, - and _.")
        if self.group and not self.mqtt:
            raise SightcheckError("The embedded broker cannot share reports in a --group: give --mqtt one that can.")
        if not self.mqtt and not 0 < self.broker_port <= 65535:
            raise SightcheckError(f"There is no port {self.broker_port}: give --broker-port a number from 1 to 65535.")
        for flag, days in ("--keep-days", self.keep_days), ("--keep-images-days", self.keep_images_days):
            if not days > 0:
                raise SightcheckError(f"{flag} is {days}: give a number above 0.")
        if self.public_url and re.search(r"[@?#\s]", parse_url(self.public_url, "http").geturl()):
            raise SightcheckError("--public-url goes out with every alert: give it no login and no query.")
        if not 0 <= self.alert_wait < math.inf:
            raise SightcheckError(f"--alert-wait is {self.alert_wait}: give a number of seconds from 0 up.")


class ScopeOptions(DatabaseOptions):
    id: Annotated[str | None, Help("Only this device's frames.")] = None
    site: Annotated[str | None, Help("Only this site's frames.")] = None
    version: Annotated[str | None, Help("Only this model version's frames.")] = None


class LabelOptions(ScopeOptions):
    all: Annotated[bool, Help("Keep the surplus of hard frames.")] = False
    for_training: Annotated[bool, Help("Also keep pre-labelled and hand-picked frames, all under train/.")] = False


class FrameOptions(ScopeOptions):
    format: Annotated[Tool, Help("label-studio, cvat, coco or yolo.", "NAME")] = "label-studio"
    count: Annotated[int, Help("The most frames to write.")] = 100
    doubtful: Annotated[bool, Help("Take those that the oracle doubts most, and not a random draw.")] = False
    prelabels: Annotated[bool, Help("Add the model's answers. The labels then serve only for training.")] = False

    def check(self) -> None:
        if self.format not in get_args(Tool):
            raise SightcheckError(f"--format is {self.format!r}: give one of {', '.join(get_args(Tool))}.")
        if not 0 < self.count <= MAX_BATCH:
            raise SightcheckError(f"--count is {self.count}: give a number from 1 to {MAX_BATCH:,}.")


class AnswerOptions(DatabaseOptions):
    labeller: Annotated[str, Help("Whose answers they are. A new name is trusted.", "NAME")] = "labelling tool"
    finished: Annotated[bool, Help("Every frame has been looked at, so one without boxes shows no object.")] = False

    def check(self) -> None:
        if not (0 < len(self.labeller.strip()) <= len(self.labeller) <= 200 and self.labeller.isprintable()):
            raise SightcheckError(f"--labeller is {self.labeller[:80]!r}: give a name of up to 200 characters.")
