"""Two checks on the objects that a detector is expected to miss: the camera's usual count, and gaps in its links."""

import math

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.box_signals import SPAN
from sightcheck.kernels.compiler import kernel
from sightcheck.kernels.links import LAST_CHANCE, UNREPORTED

RECENT_FRAMES, RECENT_OBJECTS, USUAL_OBJECTS, UNSPENT = range(CENSUS_COLUMNS := 4)
"""Of a census. The last is the expected misses that no measured one has yet been set against."""
USUAL_SPAN, STAND_IN_FRAMES = 150, 2.0
PULL_UP, PULL_DOWN = 0.5, 0.8
"""How far the usual count corrects the expected one, in a picture that leaves the model nothing."""
LONGEST_GAP = 3
"""After a longer one, the box may be another object's."""


@kernel
def correct_by_usual(objects: float, survival: float, census: Array) -> float:
    """A factor for a frame's expected objects. A change in their number is doubted as far as the picture is damaged.

    The usual count starts as that of the calibration images, and then follows the camera's undamaged frames.
    """
    census[RECENT_FRAMES] += 1 - census[RECENT_FRAMES] / SPAN
    census[RECENT_OBJECTS] += objects - census[RECENT_OBJECTS] / SPAN
    census[USUAL_OBJECTS] += survival**4 * (objects - census[USUAL_OBJECTS]) / USUAL_SPAN
    usual = census[USUAL_OBJECTS] + 1e-3
    recent = (census[RECENT_OBJECTS] + STAND_IN_FRAMES * usual) / (census[RECENT_FRAMES] + STAND_IN_FRAMES)
    gap = min(max(math.log(usual / recent), -1.0), 1.0)
    return math.exp((1 - survival) * gap * (PULL_UP if gap > 0 else PULL_DOWN))


@kernel
def measure_misses(link: Array, probability: float, census: Array) -> float:
    """Takes a reported box. An object that was found before and after a frame, and not in it, was missed.

    Returns the misses beyond those that were already expected.
    """
    gap = link[UNREPORTED] - 1
    measured = gap * probability * link[LAST_CHANCE] if gap <= LONGEST_GAP else 0.0
    link[UNREPORTED], link[LAST_CHANCE] = 0, probability
    expected = min(measured, census[UNSPENT])
    census[UNSPENT] -= expected
    return float(measured - expected)
