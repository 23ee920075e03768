"""Finds a reversal: a mistake in the whole picture that can be undone, such as mirroring, a turn or swapped channels.

A linear head for each kind scores every frame, and costs little. While the recent frames lean towards one kind, a frame
is now and then turned back and inferred again. The pair differs in nothing else, so fog or a new site cancels out.
"""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import borrowing_kernel, kernel, shared
from sightcheck.kernels.invariants import NO_CLASS
from sightcheck.kernels.judge import log_odds, logistic
from sightcheck.kernels.scenes import TRACK
from sightcheck.kernels.vectors import dot

NO_REVERSAL = -1
LEAN_TRACKS, FURTHER_FRAME = 8.0, 1 / 8
"""A lean is a mean over about so many tracks, in which each frame after a track's first has this weight."""
TESTED_LEAN, FORGOTTEN_LEAN = 0.5, 0.3
FRAMES_A_TEST, SAVED_TESTS = 40, 10
SETTLED_PRICE = 4
"""Once the evidence is at either end of its range, tests are so many times rarer."""

# Evidence is summed in log odds. One test is never enough for doubt, nor two for certainty.
MOST_A_TEST, UNMENDED = 2.5, -0.5
REFUTED, SUSPECTED, DOUBTED, FOUND, MOST = -4.0, 1.0, 3.5, 6.0, 12.0
STRANGE_FALL = 0.5
"""So much of a fall in the score proves nothing if the picture stays strange: a new domain may look half reversed."""
NOTABLE_LOSS = 0.1
"""A frame is out of range if a reversal that is still in doubt lowers its probability by more."""

ALL_TESTS, DECISIVE_TESTS = range(2)
WEIGHT, SPENT, LAST_TRACK = range(3)
NEXT_FRAME, DUE = range(2)


class Reversals(NamedTuple):
    """One row for each kind that harms the model."""

    kinds: Array
    """Its place in the runtime's list."""
    heads: Array
    """Weights on the features, then a bias. Ordinary frames score about 0, and reversed ones 1."""
    test_weights: Array
    """Give a test's evidence from the fall in that score, the rise in the model's log odds, and 1."""
    decisive: Array
    """[kinds, classes]: whether a test clears a true picture of the class. A left arrow may be a mirrored right one."""
    most_residual: Array
    """A test fails if it leaves a larger square residual. Swapping channels eases a colour cast, but mends none."""
    slopes: Array
    offsets: Array
    """[kinds] and [kinds, classes]: turn the judge's log odds into those of a reversed frame with that prediction."""


NO_REVERSALS = Reversals(
    np.zeros(0, np.int64),
    np.zeros((0, 0), np.float32),
    np.zeros((0, 3)),
    np.zeros((0, 0), np.bool_),
    np.zeros(0),
    np.zeros(0),
    np.zeros((0, 0)),
)


class Suspicion(NamedTuple):
    """What a stream has shown so far. The first three have the rows of `Reversals`."""

    leans: Array
    evidence: Array
    """[kinds, 2]: from all tests, and from the decisive ones."""
    tested_tracks: Array
    tallies: Array
    """The leans' weight, the frames that tests have yet to be paid with, and the last frame's track."""


def no_suspicion(reversals: Reversals) -> Suspicion:
    kinds = len(reversals.kinds)
    return Suspicion(np.zeros(kinds), np.zeros((kinds, 2)), np.zeros(kinds, np.int64), np.zeros(3))


class Judged(NamedTuple):
    """A batch as the judge left it, one row a frame. The last three are amended."""

    features: Array
    positions: Array
    prediction: Array
    confidence: Array
    probability: Array
    out_of_range: Array
    suspect: Array


@shared
def likeliest(suspicion: Suspicion, tests: int, least_evidence: float) -> int:
    """Of the rows with that much evidence, the one that the frames lean to most."""
    best = NO_REVERSAL
    for row in range(len(suspicion.leans)):
        if suspicion.evidence[row, tests] >= least_evidence and (
            best == NO_REVERSAL or suspicion.leans[row] > suspicion.leans[best]
        ):
            best = row
    return best


@kernel
def _lean(features: Array, track: int, reversals: Reversals, suspicion: Suspicion) -> int:
    """Gives the row that is worth a test. A refuted one yields to the next."""
    tallies, leans, best, best_merit = suspicion.tallies, suspicion.leans, NO_REVERSAL, -np.inf
    weight = FURTHER_FRAME if track == tallies[LAST_TRACK] else 1.0
    tallies[WEIGHT], tallies[LAST_TRACK] = min(tallies[WEIGHT] + weight, LEAN_TRACKS), track
    for row in range(len(leans)):
        score = dot(features, reversals.heads[row]) + reversals.heads[row, -1]
        leans[row] += weight / tallies[WEIGHT] * (score - leans[row])
        evidence = suspicion.evidence[row]
        if leans[row] < FORGOTTEN_LEAN:
            evidence[:] = 0
        merit = leans[row] - min(evidence[ALL_TESTS], 0) / REFUTED
        if leans[row] > TESTED_LEAN and merit > best_merit:
            best, best_merit = row, merit
    return best


@kernel
def _pay_for_test(row: int, track: int, is_decisive: bool, suspicion: Suspicion) -> bool:
    evidence, tallies = suspicion.evidence[row], suspicion.tallies
    # A settled question draws on no savings, which leaves them for a new one.
    has_more_to_tell = evidence[DECISIVE_TESTS] < MOST if is_decisive else evidence[ALL_TESTS] < FOUND
    is_open = evidence[ALL_TESTS] > REFUTED and has_more_to_tell
    if suspicion.tested_tracks[row] == track or tallies[SPENT] > is_open * (SAVED_TESTS - 1) * FRAMES_A_TEST:
        return False
    tallies[SPENT] += FRAMES_A_TEST * (1 if is_open else SETTLED_PRICE)
    suspicion.tested_tracks[row] = track
    return True


@kernel
def _amend(judged: Judged, frame: int, reversals: Reversals, suspicion: Suspicion) -> None:
    judged.suspect[frame] = likeliest(suspicion, ALL_TESTS, SUSPECTED) != NO_REVERSAL
    found = likeliest(suspicion, DECISIVE_TESTS, FOUND)
    row = likeliest(suspicion, ALL_TESTS, DOUBTED) if found == NO_REVERSAL else found
    if row != NO_REVERSAL:
        usual, offset = judged.probability[frame], reversals.offsets[row, judged.prediction[frame]]
        judged.probability[frame] = logistic(reversals.slopes[row] * log_odds(usual) + offset)
        judged.out_of_range[frame] |= found == NO_REVERSAL and usual - judged.probability[frame] > NOTABLE_LOSS


@borrowing_kernel
def follow_frames(judged: Judged, reversals: Reversals, suspicion: Suspicion, cursor: Array) -> None:
    """Amends the frames from `cursor[NEXT_FRAME]` on, and stops at one that needs a test for the row `cursor[DUE]`.

    Call it again after `weigh_test`, until nothing is due. The cursor is then ready for the next batch.
    """
    for frame in range(cursor[NEXT_FRAME], len(judged.prediction)):
        judged.suspect[frame], predicted = False, judged.prediction[frame]
        if predicted == NO_CLASS:
            continue
        if cursor[DUE] == NO_REVERSAL:
            track = judged.positions[frame, TRACK]
            suspicion.tallies[SPENT] = max(suspicion.tallies[SPENT] - 1, 0)
            row = _lean(judged.features[frame], track, reversals, suspicion)
            if row != NO_REVERSAL and _pay_for_test(row, track, reversals.decisive[row, predicted], suspicion):
                cursor[NEXT_FRAME], cursor[DUE] = frame, row
                return
        cursor[DUE] = NO_REVERSAL
        _amend(judged, frame, reversals, suspicion)
    cursor[NEXT_FRAME] = 0


@kernel
def weigh_test(
    judged: Judged, back: Judged, residual: Array, reversals: Reversals, suspicion: Suspicion, cursor: Array
) -> None:
    """`back` has one row: the frame under the cursor, turned back. `residual` is its own, along the shift axes."""
    frame, row = cursor[NEXT_FRAME], cursor[DUE]
    features, predicted = judged.features[frame], judged.prediction[frame]
    fall = dot(features, reversals.heads[row]) - dot(back.features[0], reversals.heads[row])
    left = dot(residual, residual)
    fall -= STRANGE_FALL * min(max(left / len(residual) - 1, 0), 1)  # a clean frame leaves 1 along each axis
    rise = log_odds(back.confidence[0]) - log_odds(judged.confidence[frame])
    weights, evidence = reversals.test_weights[row], suspicion.evidence[row]
    gain = weights[0] * fall + weights[1] * rise + weights[2]
    if not abs(gain) < np.inf:
        return
    is_mended = left <= reversals.most_residual[row]
    gain = min(max(gain, -MOST_A_TEST), MOST_A_TEST if is_mended else UNMENDED)
    evidence[ALL_TESTS] += gain
    evidence[DECISIVE_TESTS] += gain if reversals.decisive[row, predicted] else min(gain, 0)
    for tests in ALL_TESTS, DECISIVE_TESTS:
        evidence[tests] = min(max(evidence[tests], REFUTED), MOST)
