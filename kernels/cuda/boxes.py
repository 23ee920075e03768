"""A detector's post-processing, on a GPU. Nothing is sorted: each round takes the best candidate that is left."""

import math
from typing import Any

from numba import cuda, float32, int32

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.boxes import (
    BACKING,
    FIRST_SCORE,
    NOT_FINITE,
    ZERO,
    Detections,
    Suppression,
    corners_of,
    iou,
    start_box,
    votes_of,
)
from sightcheck.kernels.cuda.launch import blocks_for, cuda_kernel, launch, readable

THREADS, VOTES = 256, 4
CANDIDATES_PER_THREAD = 32
"""Few of them have a score that is worth more than a glance."""


@cuda_kernel
def rank_candidates(heads: Array, found: Detections) -> None:
    """A thread for each candidate. One that is not finite gets NaN as its score."""
    frame, candidate = cuda.blockIdx.y, cuda.grid(1)
    if candidate < heads.shape[2]:
        best, best_class, total = ZERO, 0, ZERO
        for row in range(heads.shape[1]):
            value = heads[frame, row, candidate]
            total += value
            if row >= FIRST_SCORE and value > best:
                best, best_class = value, row - FIRST_SCORE
        found.best_scores[frame, candidate] = best if math.isfinite(total) else math.nan
        found.best_classes[frame, candidate] = best_class


@cuda_kernel
def suppress(heads: Array, settings: Suppression, found: Detections) -> None:
    """A block for each frame. Until the end, a candidate that is taken or suppressed has its score negated."""
    offers = cuda.shared.array(THREADS, int32)
    votes = cuda.shared.array((THREADS, VOTES), float32)
    frame, thread, threads = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x
    head, scores, classes = heads[frame], found.best_scores[frame], found.best_classes[frame]
    faintest, overlap, is_broken = float32(settings.faintest), float32(settings.overlap), False
    for candidate in range(thread, len(scores), threads):
        is_broken |= math.isnan(scores[candidate])
    count = NOT_FINITE if cuda.syncthreads_or(int32(is_broken)) else 0

    while 0 <= count < found.boxes.shape[1]:
        best = -1
        for candidate in range(thread, len(scores), threads):
            is_free = scores[candidate] >= faintest and settings.is_scored[classes[candidate]]
            if is_free and (best < 0 or scores[candidate] > scores[best]):
                best = candidate
        offers[thread] = best
        cuda.syncthreads()
        for other in range(threads):
            offer = offers[other]
            if offer >= 0 and (best < 0 or (scores[offer], -offer) > (scores[best], -best)):
                best = offer
        cuda.syncthreads()
        if best < 0:
            break
        own, backing, agreement, strays, rivals = corners_of(head, best), ZERO, ZERO, ZERO, ZERO
        for candidate in range(thread, len(scores), threads):
            score = abs(scores[candidate])
            if score >= faintest:
                fit, is_kin = iou(own, corners_of(head, candidate)), classes[candidate] == classes[best]
                vote = votes_of(fit, score, is_kin)
                backing, agreement = backing + vote[0], agreement + vote[1]
                strays, rivals = strays + vote[2], rivals + vote[3]
                if candidate == best or (is_kin and fit > overlap):
                    scores[candidate] = -score
        votes[thread, 0], votes[thread, 1], votes[thread, 2], votes[thread, 3] = backing, agreement, strays, rivals
        cuda.syncthreads()
        if thread == 0:
            box = found.boxes[frame, count]
            start_box(head, best, classes[best], box)
            for other in range(threads):
                for column in range(VOTES):
                    box[BACKING + column] += votes[other, column]
        count += 1

    for candidate in range(thread, len(scores), threads):
        scores[candidate] = abs(scores[candidate])
    if thread == 0:
        found.counts[frame] = count


def find_boxes(heads: Any, settings: Suppression, found: Detections, stream: Any = 0) -> None:
    heads, settings, found = map(readable, (heads, settings, found))
    frames, _, candidates = heads.shape
    launch(rank_candidates, (blocks_for(candidates, THREADS), frames), min(THREADS, candidates), stream, heads, found)
    threads = min(THREADS, blocks_for(candidates, CANDIDATES_PER_THREAD))
    launch(suppress, (frames,), threads, stream, heads, settings, found)
