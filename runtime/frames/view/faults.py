"""What is wrong with a look in which the usual view is recognised."""

import numpy as np

from sightcheck.runtime.frames.view.locator import AS_EVER
from sightcheck.runtime.frames.view.match import UNLIT_LEVEL, ViewMatch
from sightcheck.runtime.frames.view.pattern import PART_GONE, PART_KEPT, SAME
from sightcheck.runtime.frames.view.sight import Sight
from sightcheck.runtime.frames.view.usual_view import UsualView

TURNS = "turned", "mirrored"
BLIND_LEVEL = 5.0
SUSPECT_SHARE, COVERED_SHARE, HIDDEN_SHARE = 0.3, 0.35, 0.7
"""Lost shares of the view: one that explains a suspect answer, one that is a fault, and one that leaves no view."""
BLOCKED_SHARE = 0.5
"""Of the picture. A thing with a pattern of its own must hide so much, since parked cars and open doors hide less."""
TONE_STEP = 0.4


def fault_of_fixed_view(sight: Sight, found: ViewMatch, usual: UsualView) -> str | None:
    """The picture alone must tell."""
    if cause := found.displacement or found.dullness:
        return cause
    if sight.pattern.level < BLIND_LEVEL / found.strictness:
        return "light"
    if _is_blocked(sight, found, usual):
        return "covered"
    if found.lost(False, weights := usual.weights) < found.strictness * COVERED_SHARE:
        usual.daylit = sight.time
        return None
    may_be_unlit = usual.may_be_unlit(sight.time, sight.is_photo or found.has_other_light, 2 * UNLIT_LEVEL)
    return found.loss if found.lost(may_be_unlit, weights) >= found.strictness * COVERED_SHARE else None


def _is_blocked(sight: Sight, found: ViewMatch, usual: UsualView) -> bool:
    """Something has come at once, and stands still before most of the view. A crowd moves, and building takes time."""
    if found.likeness >= AS_EVER * sight.repeat or not found.is_in_place:
        return False
    if found.strictness == 1 and (found.has_other_light or sight.is_photo):  # new light ends no fault, and begins none
        return False
    likeness = np.maximum(*map(sight.pattern.edges.likeness_by_part, (usual.pattern.edges, usual.recent_edges)))
    return float(np.mean((likeness < PART_GONE) & (sight.stillness > PART_KEPT))) >= found.strictness * BLOCKED_SHARE


def may_hide_loss(found: ViewMatch) -> bool:
    """Only the allowance for night makes the look sound, so it is no evidence that a lens was cleaned."""
    by_day = found.as_by_day()
    return bool(by_day.dullness) or by_day.lost(False) >= found.strictness * COVERED_SHARE


def fault_of_whole_picture(found: ViewMatch, is_suspect: bool, has_other_answer: bool) -> str | None:
    """No next part does this. A faint likeness may be that of another part, so it takes a suspect answer too."""
    if found.displacement in TURNS or (found.displacement and has_other_answer and found.likeness >= SAME):
        return found.displacement
    return found.dullness if is_suspect or found.likeness >= SAME else None


def fault_behind_answer(sight: Sight, found: ViewMatch, usual: UsualView, is_moving: bool) -> str | None:
    """The next part may lie elsewhere, or hide the backdrop. That is a fault only where the answer is suspect."""
    if not is_moving and found.displacement:
        return found.displacement
    if not is_moving and found.lost(found.has_other_light) >= found.strictness * SUSPECT_SHARE:
        return found.loss
    has_other_tone = abs(sight.pattern.tone - usual.tone).max() > found.strictness * TONE_STEP
    return "light" if has_other_tone and found.likeness >= AS_EVER * sight.repeat else None
