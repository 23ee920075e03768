"""The one decision on a stream's trouble, made on the frames' clock."""

import math
import time
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any, cast, get_args

from sightcheck.runtime.backends.batch import Batch, Taken
from sightcheck.runtime.frames.dwell import LOOK_FRAMES, LOOK_SECONDS, MOST_PER_LOOK, SLOWEST_LOOK_SECONDS
from sightcheck.runtime.frames.images import fingerprint
from sightcheck.runtime.frames.video_picture import whole
from sightcheck.runtime.frames.view.opinion import EMPTY_SCENE, Opinion
from sightcheck.runtime.frames.view.pattern import Thumbnail
from sightcheck.runtime.frames.view.watch import ViewWatch
from sightcheck.runtime.messages.protocol import CAMERA_FAULTS
from sightcheck.runtime.messages.report import Trouble, TroubleKind, ViewCause
from sightcheck.runtime.oracle.assessment import Assessment
from sightcheck.runtime.oracle.input_state import InputState
from sightcheck.runtime.oracle.trouble.doubt import DoubtWatch, RestScene
from sightcheck.runtime.oracle.trouble.supply import Finding, SupplyWatch
from sightcheck.runtime.stats.window_limits import WindowLimits

KINDS: tuple[TroubleKind, ...] = get_args(TroubleKind)
VIEW_CAUSES = get_args(ViewCause)
LEAST_BLANK_SECONDS = 5.0
"""Three looks at a folder, so that one blank photo does not speak for the rest."""
RELAPSE_SECONDS = 300.0
"""Trouble that comes back within this must then be gone for twice as long as it paused, so that it cannot flap."""


@dataclass(frozen=True)
class Spell:
    """The present or the last trouble of one kind."""

    cause: str = ""
    since: float = 0.0
    """On the calendar."""
    is_over: bool = True
    seen: float = -math.inf
    """When it was last found, on the frames' clock."""
    hold: float = 0.0

    def after(self, finding: Finding | None, now: float) -> "Spell":
        if not finding:
            return replace(self, is_over=True) if not self.is_over and abs(now - self.seen) >= self.hold else self
        cause, onset = finding
        if not self.is_over:
            return replace(self, cause=cause, seen=now)
        is_relapse = cause == self.cause and 0 <= now - self.seen < RELAPSE_SECONDS
        since = max(0.0, (time.time() - (now - onset if now > onset else 0)) // 1)
        return Spell(cause, since, False, now, 2 * (now - self.seen) if is_relapse else 0.0)


class TroubleWatch:
    """It belongs to a camera, and outlasts its models. Without limits, trouble that has ended still counts."""

    STORED = {"view": "view", "doubt": "_doubt", "rest": "_rest", "supply": "_supply", "looked": "_looked"}
    STORED |= {f"{kind}_spell": f"_{kind}_spell" for kind in KINDS} | {"view_id": "_view_id"}

    def __init__(self, picture_may_change: bool, limits: WindowLimits | None) -> None:
        self.view, self._doubt, self._rest = ViewWatch(picture_may_change), DoubtWatch(), RestScene()
        self._supply, self._is_rolling = SupplyWatch(limits.seconds if limits else math.inf), limits is not None
        self._camera_spell = self._view_spell = self._accuracy_spell = self._rate_spell = Spell()
        self._looked = self._chosen = self._now = -math.inf
        """The times of the last look, of the last frame chosen for one, and of the last frame."""
        self._frames_since, self._seconds_looked, self._view_id = 0, 0.0, math.inf

    @property
    def view_id(self) -> float | None:
        """From the time and the picture of the first look since the usual view was last given up."""
        return self._view_id if self._view_id < math.inf else None

    @property
    def worst(self) -> Trouble | None:
        """As last settled."""
        return _worst(self._spells)

    def change_model(self, picture_may_change: bool) -> None:
        """Answers and scenes are a model's own."""
        self.view.change_model(picture_may_change)
        self._rest = RestScene()

    def accept_view(self) -> None:
        self.view.accept()
        self._view_spell, self._chosen, self._view_id = Spell(), -math.inf, math.inf

    def take(self, batch: Batch) -> list[int]:
        """Returns the places in `batch.taken` of the frames to look at, which no size of batch changes."""
        looks = []
        for place, taken in enumerate(batch.taken):
            self._supply.add(taken)
            self._frames_since += 1
            wait = LOOK_SECONDS if self._frames_since >= LOOK_FRAMES else SLOWEST_LOOK_SECONDS
            is_due = not 0 <= taken.frame.time - self._chosen < 0.99 * wait  # frames' times are rounded
            if is_due and (taken.image is not None or taken.frame.is_crop):
                self._chosen, self._frames_since = taken.frame.time, 0
                looks.append(place)
        if batch.taken:
            self._now = batch.taken[-1].frame.time
        return looks

    def look(self, taken: Taken, opinion: Opinion | None, sure_answers: int, window: Assessment | None) -> None:
        """A frame has no `opinion` if a trigger left it out, or its score says nothing of the model.

        A source that is judged as a whole has no `window` until its end.
        """
        frame, now, is_still, is_plain = taken.frame, float(taken.frame.time), False, False
        seconds = min(max(now - self._looked, 0), MOST_PER_LOOK) if self._looked > -math.inf else 0.0
        self._looked, self._seconds_looked = now, self._seconds_looked + seconds
        if self.view_id is None:  # a recording's clock, or a user's, may start at 0 in every run
            self._view_id = round(now) + float(0 if taken.image is None else fingerprint(whole(taken.image)))
        may_rest = opinion if opinion and opinion.scene and not self._doubt.fault.cause else None
        if may_rest and self._rest.is_it(may_rest):
            opinion = EMPTY_SCENE
        if taken.image is not None and not frame.is_crop:
            sight = self.view.look(Thumbnail.of(taken.image), now, opinion)
            is_still, is_plain = sight.steady > 0, sight.is_plain()
            if frame.triggered is False:
                self._supply.look_untriggered(now, sight.has_activity)
        if may_rest:
            self._rest.look(may_rest, sure_answers, is_plain)
        self._doubt.look(now, seconds, opinion or EMPTY_SCENE, is_still, window)

    def update(self, now: float, window: Assessment | None, input: InputState) -> None:
        self._supply.expect_frames(now)
        self._camera_spell, self._view_spell, self._accuracy_spell, self._rate_spell = self._next(now, window, input)

    def read(self, now: float, window: Assessment, input: InputState) -> Trouble | None:
        """It changes nothing that follows."""
        return _worst(self._next(now, window, input))

    @property
    def _spells(self) -> list[Spell]:
        return [self._camera_spell, self._view_spell, self._accuracy_spell, self._rate_spell]

    def _next(self, now: float, window: Assessment | None, input: InputState) -> list[Spell]:
        now = float(self._now if now == -math.inf else now)
        findings = (
            self._camera_finding(now, window, input),
            self._view_finding(has_ended=window is not None and not self._is_rolling),
            self._accuracy_finding(now, window, input),
            ("collapsed", now) if window and window.status.collapsed else None,
        )
        return [
            spell.after(finding, now) if finding or self._is_rolling else spell
            for spell, finding in zip(self._spells, findings, strict=True)
        ]

    def _camera_finding(self, now: float, window: Assessment | None, input: InputState) -> Finding | None:
        spell = self._camera_spell
        if input.camera and input.camera.status in CAMERA_FAULTS:
            return input.camera.status, now
        if not input.camera and input.freeze.is_certain(has_ended=window is not None and not self._is_rolling):
            return "frozen", now
        if not self._is_rolling:
            return self._supply.final_finding() if window else None
        if not spell.is_over and (input.camera_is("starting") or (spell.cause == "frozen" and input.freeze.is_untried)):
            return spell.cause, now  # a restart has mended nothing yet
        return self._supply.finding(-math.inf if input.camera else min(now, input.listed))

    def _view_finding(self, has_ended: bool) -> Finding | None:
        """A source may end before a fault has lasted. A blank that has filled most of it counts all the same."""
        fault = self.view.fault
        is_mostly_lost = has_ended and fault.seconds > max(self._seconds_looked / 2, LEAST_BLANK_SECONDS)
        cause = fault.cause or (self.view.blank_cause if is_mostly_lost else "")
        return (cause, fault.onset) if cause in VIEW_CAUSES else None

    def _accuracy_finding(self, now: float, window: Assessment | None, input: InputState) -> Finding | None:
        """The standing cause comes first, so that a second one is no news."""
        spell, onsets = self._accuracy_spell, dict[str, float]()
        if input.probe == "failed":
            return "probe", now
        if window and window.is_blind:
            onsets["blinded"] = now
        if window:
            is_undecided = window.status.shift == "warming" and not spell.is_over and spell.cause == "low"
            if window.status.alarm or is_undecided or (window.is_low and not self._is_rolling):
                onsets["low"] = now
            if window.is_reversed and not self._is_rolling:
                onsets["reversed"] = now
        for fault in self.view.fault, self._doubt.fault:
            if fault.cause and fault.cause not in VIEW_CAUSES:
                onsets.setdefault(fault.cause, fault.onset)
        cause = spell.cause if spell.cause in onsets and not spell.is_over else next(iter(onsets), None)
        return (cause, min(onsets.values())) if cause else None


def _worst(spells: list[Spell]) -> Trouble | None:
    for kind, spell in zip(KINDS, spells, strict=True):
        if not spell.is_over:
            since = datetime.fromtimestamp(spell.since, timezone.utc)
            return Trouble(kind=kind, cause=cast(Any, spell.cause), since=since)
    return None
