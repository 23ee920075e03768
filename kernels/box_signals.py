"""What the oracle reads of a detector's frame: each box's own signals, and those of the frames that led up to it."""

import math

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.boxes import (
    AGREEMENT,
    BACKING,
    BOTTOM,
    CLASS,
    LEFT,
    RIGHT,
    RIVALS,
    RUNNER_UP,
    SCORE,
    STRAYS,
    TOP,
    iou,
)
from sightcheck.kernels.compiler import kernel
from sightcheck.kernels.links import corners, freshness

SPAN = 48
"""About so many frames make the context. For scores, a frame counts as far as it has fresh boxes."""

GHOST_FIT = 0.7
"""The IoU from which a box is in a ghost's place."""

FRAMES, OWN_ODDS, SURVIVAL, SQUARES, CUBES = range(CONTEXT_SUMS := 5)
"""The context's sums: of frames, their own log odds of survival, their survival, and two powers of fresh scores."""
SURVIVAL_ODDS, MEAN_SURVIVAL, TYPICAL_SCORE = range(CONTEXT_SIGNALS := 3)

# A box's signals. The first is the judge's gate.
IS_REPORTED, SCORE_ODDS, HIGH_SCORE, SECOND_CLASS = range(4)
BACKED, AGREED, STRAYED, RIVALLED = range(4, 8)
AREA, SMALLNESS, SLIMNESS = range(8, 11)
KIN_FIT, STRANGER_FIT, ENCLOSED = range(11, 14)
"""Against the better boxes: its greatest IoU within its class and outside it, and how far it lies within its kin."""
FRAME_MASS, FRAME_BEST, GHOSTLY, AROUND = range(14, 18)
BOX_SIGNALS = AROUND + CONTEXT_SIGNALS


@kernel
def odds_of(share: float) -> float:
    """Log odds that level off at about 7 either way."""
    return math.log((share + 1e-3) / (1.001 - min(share, 1)))


@kernel
def follow_context(boxes: Array, links: Array, odds: float, usual: Array, context: Array, signals: Array) -> None:
    """`odds` are the frame's own, of survival. The `usual` sums of one frame stand in for a context without boxes."""
    squares = cubes = 0.0
    for index, box in enumerate(boxes):
        weight = freshness(links[index]) * box[SCORE] ** 2
        squares, cubes = squares + weight, cubes + weight * box[SCORE]
    fading = math.exp(-squares / usual[SQUARES] / SPAN)
    context[SQUARES], context[CUBES] = fading * context[SQUARES] + squares, fading * context[CUBES] + cubes
    context[FRAMES] += 1 - context[FRAMES] / SPAN
    context[OWN_ODDS] += odds - context[OWN_ODDS] / SPAN
    steadied = (odds + context[OWN_ODDS] / context[FRAMES]) / 2  # what is in a picture sways its odds too
    context[SURVIVAL] += 1 / (1 + math.exp(-steadied)) - context[SURVIVAL] / SPAN
    signals[MEAN_SURVIVAL] = context[SURVIVAL] / context[FRAMES]
    signals[SURVIVAL_ODDS] = odds_of(signals[MEAN_SURVIVAL])
    signals[TYPICAL_SCORE] = odds_of((context[CUBES] + usual[CUBES]) / (context[SQUARES] + usual[SQUARES]))


@kernel
def _compare_with_better(box: Array, better: Array, row: Array) -> None:
    row[KIN_FIT] = row[STRANGER_FIT] = row[ENCLOSED] = 0
    own, area = corners(box), (box[RIGHT] - box[LEFT]) * (box[BOTTOM] - box[TOP])
    for index in range(len(better)):
        other = better[index]
        fit = iou(own, corners(other))
        if fit > 0 and other[CLASS] == box[CLASS]:
            both = area + (other[RIGHT] - other[LEFT]) * (other[BOTTOM] - other[TOP])
            row[KIN_FIT] = max(row[KIN_FIT], fit)
            row[ENCLOSED] = max(row[ENCLOSED], other[SCORE] * fit * both / (1 + fit) / area)
        elif fit > 0:
            row[STRANGER_FIT] = max(row[STRANGER_FIT], fit)


@kernel
def read_boxes(boxes: Array, threshold: float, ghosts: Array, around: Array, signals: Array) -> None:
    """`boxes` come best first. `ghosts` are known false ones, and `around` has the context's signals."""
    mass = np.log(boxes[:, SCORE].sum() + 0.1)
    for index, box in enumerate(boxes):
        score, width, height = box[SCORE], max(box[RIGHT] - box[LEFT], 0) + 1, max(box[BOTTOM] - box[TOP], 0) + 1
        row = signals[index]
        row[IS_REPORTED], row[SCORE_ODDS], row[HIGH_SCORE] = score >= threshold, odds_of(score), max(odds_of(score), 0)
        row[BACKED], row[AGREED] = math.log(box[BACKING] / score + 0.1), box[AGREEMENT] / (box[BACKING] + 1e-9)
        row[STRAYED], row[RIVALLED] = math.log(1 + box[STRAYS] / score), math.log(1 + box[RIVALS] / score)
        row[SECOND_CLASS], row[SLIMNESS] = box[RUNNER_UP] / score, abs(math.log(width / height))
        row[AREA], row[SMALLNESS] = math.log(width * height), 1 / math.sqrt(width * height + 64)
        _compare_with_better(box, boxes[:index], row)
        row[FRAME_MASS], row[FRAME_BEST] = mass, boxes[0, SCORE]
        row[GHOSTLY] = 0
        for ghost in ghosts:
            if ghost[CLASS] == box[CLASS] and iou(corners(box), corners(ghost)) > GHOST_FIT:
                row[GHOSTLY] = max(row[GHOSTLY], ghost[SCORE])
        for column in range(CONTEXT_SIGNALS):
            row[AROUND + column] = around[column]
