"""Whether a camera still has its view. It is shown a thumbnail every few seconds.

Each look finds the cause of a fault, or None, or `UNKNOWN`. Only a sound look is learnt from.
"""

from typing import get_args

from sightcheck.runtime.frames.dwell import SECONDS, Dwell
from sightcheck.runtime.frames.view import faults
from sightcheck.runtime.frames.view.locator import SETTLED_SECONDS, Locator
from sightcheck.runtime.frames.view.match import UNLIT_LEVEL, Loss, ViewMatch, is_night
from sightcheck.runtime.frames.view.opinion import SURE, Opinion, UsualOpinion
from sightcheck.runtime.frames.view.pattern import DISPLACED, RECOGNISED, SAME, Thumbnail
from sightcheck.runtime.frames.view.sight import Sight, Sights
from sightcheck.runtime.frames.view.travel import Travel
from sightcheck.runtime.frames.view.usual_view import LEARNING_SECONDS, UsualView

UNKNOWN = "unknown"
"""What a look finds that speaks neither for a fault nor against it."""
LOSSES = get_args(Loss)
HYSTERESIS, SETTLED_HYSTERESIS = 0.8, 0.65
WIPED = 1.5
"""A picture whose richness grows so much between two looks has been cleaned."""
DAYLIGHT_LEVEL = 50.0
LAPSE_SECONDS = 10.0


class ViewWatch:
    STORED = {"usual": "usual", "fault": "fault"} | {
        name: f"_{name}"
        for name in (
            *("opinion", "sights", "locator", "travel"),
            *("shown_level", "is_settled", "accepts_plain", "is_new_model"),
        )
    }

    def __init__(self, picture_may_change: bool) -> None:
        self._picture_may_change = picture_may_change
        self.usual, self.fault = UsualView(), Dwell()
        self._opinion, self._sights, self._locator, self._travel = UsualOpinion(), Sights(), Locator(), Travel()
        self._shown_level = 0.0
        """That of the last picture which showed anything."""
        self._is_settled = False
        """The fault was seen by day, and nobody has been at the lens since. Clouds and night may only mask it."""
        self._accepts_plain = False
        self._is_new_model = False
        """It has yet to give its usual answer. While a fault stands, the last model's is the one to go by."""
        self.blank_cause = ""
        """The fault of the last look, if that showed nothing at all."""
        self.is_established = False
        """A view has been learnt since the start or the last acceptance, and is worth saving."""

    def change_model(self, picture_may_change: bool) -> None:
        self._picture_may_change, self._is_new_model = picture_may_change, True

    def accept(self) -> None:
        """Whatever the camera shows from now on is its view."""
        self.usual, self._travel, self._accepts_plain = UsualView(), Travel(), self._sights.was_plain
        self.is_established = self._is_settled = False
        self.fault.clear()

    def look(self, thumbnail: Thumbnail, time: float, opinion: Opinion | None = None) -> Sight:
        sight = self._sights.next(thumbnail, time)
        if self._is_new_model and not self.fault.seconds:
            self._opinion = UsualOpinion()
        if self._is_settled and not is_night(sight.pattern, self.usual.pattern):  # by night a lamp changes as much
            self._is_settled &= sight.steady > 0 and sight.pattern.richness < WIPED * sight.last.richness
        least = SAME if self._picture_may_change else DISPLACED
        found = self._locator.compare(sight, self.usual.pattern, least, self._strictness) if self.usual else None
        if found and found.likeness >= SAME:
            self._travel.stay(sight)
        else:
            self._travel.stray(sight, bool(self.fault.cause) or self._has_fixed_view)
        if found and self._recognises(sight, found):
            self._shown_level, cause = sight.pattern.level, self._judge_known(sight, found, opinion)
        else:
            cause = self._judge_unknown(sight, found, opinion)
        if self._holds_loss and cause in (*LOSSES, "light"):
            cause = self.fault.cause
        # A turn shows only once the picture has settled, and that time counts.
        is_late = cause in faults.TURNS and not self.fault.seconds
        seconds = max(sight.seconds, is_late * min(sight.steady, SETTLED_SECONDS))
        if cause != UNKNOWN:
            self.fault.add(cause, time - is_late * seconds, seconds)
            self.blank_cause = cause if cause and self._sights.was_plain else ""
        self._is_settled &= bool(self.fault.cause)
        self.is_established |= self._is_learnt
        return sight

    @property
    def _strictness(self) -> float:
        return 1 if not self.fault.cause else SETTLED_HYSTERESIS if self._is_settled else HYSTERESIS

    @property
    def _holds_loss(self) -> bool:
        return self._is_settled and self.fault.cause in LOSSES

    @property
    def _is_learnt(self) -> bool:
        """Where pictures come and go, only one that has outlasted them is a view."""
        return self.usual.seconds >= (SECONDS if self._picture_may_change else LEARNING_SECONDS)

    @property
    def _has_fixed_view(self) -> bool:
        return self._is_learnt and not (self._picture_may_change or self._travel.is_moving)

    def _recognises(self, sight: Sight, found: ViewMatch) -> bool:
        if self._travel.has_left:  # one road is a little like another
            return False
        if found.likeness >= RECOGNISED:
            return True
        return sight.pattern.edges.likeness(self.usual.recent_edges).in_place >= RECOGNISED

    def _judge_known(self, sight: Sight, found: ViewMatch, opinion: Opinion | None) -> str | None:
        if self._picture_may_change:
            cause = self._fault_for_model(sight, found, opinion)
        else:
            cause = None if self._travel.is_moving else faults.fault_of_fixed_view(sight, found, self.usual)
            if cause and cause != found.dullness and self._travel.may_be_leaving(sight):  # travel dulls nothing
                return UNKNOWN if self.fault.cause else None
        self._is_settled |= cause == self.fault.cause and not found.is_night
        if not cause and self._holds_loss and found.is_night and faults.may_hide_loss(found):
            return UNKNOWN
        if not cause:
            self._learn(sight, found, opinion)
        return cause

    def _fault_for_model(self, sight: Sight, found: ViewMatch, opinion: Opinion | None) -> str | None:
        is_suspect = opinion is not None and self._opinion.suspects(opinion, self._strictness)
        has_other_answer = opinion is not None and self._opinion.differs(opinion) and not self._travel.is_moving
        if cause := faults.fault_of_whole_picture(found, is_suspect, has_other_answer):
            return cause
        if not opinion:
            is_hidden = self._is_learnt and found.lost(found.has_other_light) > faults.HIDDEN_SHARE
            return found.loss if is_hidden else None
        if is_suspect and (cause := faults.fault_behind_answer(sight, found, self.usual, self._travel.is_moving)):
            return cause
        if self._is_new_model and self.fault.cause != "doubtful":  # its own answer for a mended view may be another
            return None
        return "doubtful" if self._is_learnt and self._opinion.answer and self._opinion.doubts(opinion) else None

    def _learn(self, sight: Sight, found: ViewMatch, opinion: Opinion | None) -> None:
        usual = self.usual
        if self._picture_may_change and opinion and opinion.answer != self._opinion.answer:
            if sight.steady < SETTLED_SECONDS or self._opinion.suspects(opinion, 1):
                return
            if found.likeness < 0.9 * sight.repeat and not self._is_new_model:  # another part on the same backdrop
                self._begin(sight, opinion)
                return
            self._opinion, self._is_new_model = UsualOpinion(opinion), False
        if found.likeness >= SAME and found.is_in_place and not self.fault.seconds:
            if usual.seconds < LEARNING_SECONDS:
                usual.average(sight.thumbnail)
            elif found.is_clearer:
                usual.renew(sight)
        usual.follow(sight, with_tone=self._picture_may_change, with_edges=not self.fault.cause)
        if opinion:
            self._opinion.follow(opinion)

    def _judge_unknown(self, sight: Sight, found: ViewMatch | None, opinion: Opinion | None) -> str | None:
        is_plain = sight.is_plain(self._strictness)
        if self._picture_may_change and opinion:
            is_strange = self._is_learnt and self._opinion.is_strange(opinion, self._strictness)
            is_doubtful = self._opinion.doubts(opinion) if self._is_learnt else opinion.is_doubtful
            if is_plain and (is_doubtful or is_strange or opinion.is_unsure):
                return self._cause_of_blank(sight)
            if is_doubtful or is_strange:
                return ("doubtful" if is_doubtful else "unfamiliar") if self._is_learnt else None
            if opinion.probability >= SURE:  # the line has moved on, so later doubt is not about this view
                self.usual.seconds = max(0.0, min(self.usual.seconds, SECONDS + LAPSE_SECONDS) - sight.seconds)
            elif self.fault.cause:
                return UNKNOWN
        elif is_plain:
            return self._cause_of_blank(sight) if self._is_learnt or not self._picture_may_change else None
        elif found and self._has_fixed_view:
            if self._travel.may_be_leaving(sight):
                return UNKNOWN if self.fault.cause else None
            is_hidden = sight.pattern.level < UNLIT_LEVEL or found.lost(False) > faults.HIDDEN_SHARE
            return self._cause_of_blank(sight) if is_hidden else "moved"
        if not is_plain:
            self._shown_level = max(sight.pattern.level, sight.last.level)  # noise passes for a picture at first
            has_stood = sight.steady >= SETTLED_SECONDS or (sight.steady > 0 and not self.usual)
            if has_stood and (self._picture_may_change or not sight.is_new):
                self._begin(sight, opinion)
        return None

    def _cause_of_blank(self, sight: Sight) -> str | None:
        """Night falls slowly, or between two photos. A cover comes at once."""
        level = sight.pattern.level
        if self._accepts_plain:
            return None
        if self._travel.is_moving and not self._picture_may_change:  # it may stand in a dark garage
            is_sudden = level >= UNLIT_LEVEL and self._shown_level > DAYLIGHT_LEVEL
            return "covered" if level > DAYLIGHT_LEVEL or is_sudden else None
        may_be_night = self._shown_level < 2 * UNLIT_LEVEL or sight.is_photo or self._travel.is_moving
        return "light" if level < UNLIT_LEVEL and may_be_night else "covered"

    def _begin(self, sight: Sight, opinion: Opinion | None) -> None:
        self.usual.begin(sight)
        self._opinion, self._locator, self._travel = UsualOpinion(opinion), Locator(), Travel(self._travel.is_moving)
        self._accepts_plain = self._is_new_model = False
