"""Time as evidence of a wrong model. The alarm counts scenes, and so cannot see one scene that stays wrong."""

from sightcheck.runtime.frames.dwell import Dwell
from sightcheck.runtime.frames.view.opinion import Opinion
from sightcheck.runtime.oracle.assessment import Assessment

DOUBT_SECONDS = 110.0
"""Sound cameras meet hard scenes all day, so doubt alone must last longer than a fault of the view."""
CHANCE_RUN_SECONDS = 190.0
"""A few hard scenes in a row may last this long. Until then, each is timed by itself."""
SEVERAL_SCENES = 5
"""An interval that rests on so many is no matter of one hard scene."""
MOST_VOTES, LEAST_VOTES, LEAST_RETURNS = 64, 4, 3


class DoubtWatch:
    STORED = {"fault": "fault", "scene": "_scene", "run": "_run"}

    def __init__(self) -> None:
        self.fault, self._scene, self._run = Dwell(DOUBT_SECONDS), 0, 0.0

    def look(self, time: float, seconds: float, opinion: Opinion, is_still: bool, window: Assessment | None) -> None:
        """`is_still` says that the picture is much as it was at the last look."""
        is_low = window is not None and window.is_low
        is_general = is_low and window is not None and window.effective_frames >= SEVERAL_SCENES
        if window is not None and window.is_reversed and window.effective_frames >= SEVERAL_SCENES:
            cause, is_general = "reversed", True
        elif opinion.is_doubtful and not is_general:
            cause = "doubtful"
        else:  # a sure answer or an empty scene ends the doubt about one part, but not about many
            is_present = is_low and window and window.estimate and opinion.probability <= window.estimate.high
            cause = "low" if is_general or is_present else ""
        self._run = self._run + seconds if cause else 0.0
        goes_on = opinion.scene == self._scene or is_still or is_general or self._run > CHANCE_RUN_SECONDS
        if cause and not (goes_on or self.fault.cause):
            self.fault.clear()
        self._scene = opinion.scene
        self.fault.add(cause, time, seconds)


class RestScene:
    """Finds the scene that a camera mostly shows, and keeps returning to between sure answers: an empty belt, say.

    A classifier has no answer for it, which is no fault.
    """

    STORED = {name: f"_{name}" for name in ("scene", "candidate", "votes", "returns")}

    def __init__(self) -> None:
        self._scene = self._candidate = self._votes = self._returns = self._sure_answers = 0

    def is_it(self, opinion: Opinion) -> bool:
        return opinion.scene == self._scene

    def look(self, opinion: Opinion, sure_answers: int, is_plain: bool) -> None:
        """`sure_answers` counts those of all frames so far. Looks elect the candidate by a running majority vote."""
        is_unanswered = opinion.is_doubtful or (is_plain and opinion.is_unsure)
        scene = opinion.scene
        if not self._votes:
            self._candidate, self._returns, self._sure_answers = scene, 0, sure_answers
        self._votes = min(self._votes + (1 if scene == self._candidate else -1), MOST_VOTES)
        if scene == self._candidate:
            self._returns += is_unanswered and sure_answers > self._sure_answers
            self._sure_answers = sure_answers
            if self._votes >= LEAST_VOTES and self._returns >= LEAST_RETURNS:
                self._scene = scene
