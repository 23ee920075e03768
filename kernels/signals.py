"""A classifier's signals: evidence on whether a prediction is right, from its frame and from the recent scenes."""

import math
from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import borrowing_kernel, kernel
from sightcheck.kernels.context import (
    NOTE_AGREEMENT,
    NOTE_BELIEF,
    NOTE_CONFIDENCE,
    NOTE_DISTANCE,
    NOTE_LIKENESS,
    NOTE_MARGIN,
    NOTES,
    SHRINKAGE,
    ClassTables,
    Context,
    remember,
)
from sightcheck.kernels.invariants import NO_CLASS
from sightcheck.kernels.reversals import Judged
from sightcheck.kernels.scenes import SLOT, SLOTS, TRACK, FeatureScaler, standardise
from sightcheck.kernels.vectors import add_scaled, decay, dot

PEER_SHARPNESS, PEER_COSINE = 8.0, 0.25
"""A peer's weight grows with its cosine to the frame. One neutral peer at this cosine stands in when none is close."""
MAX_LOGIT = 1e10
"""Anything larger is an overflow, and its rounding error would outlast it in the context's sums."""

SIGNALS = 30
(
    # Three of the judge's gates: how far the context lies from the calibration images, the model's own log odds, and
    # how much a few classes dominate the context.
    EARLY_SHIFT,
    CONFIDENCE,
    CONCENTRATION,
    # More on the context, with how little of it there is.
    EMBEDDING_SHIFT,
    LOGIT_SHIFT,
    YOUTH,
    # From the frame alone.
    LOGIT_SPREAD,
    RIVAL_KINSHIP,
    EARLY_LEAD,
    EARLY_DISTANCE,
    # Second opinions.
    VOTE_LEAD,
    VOTE_AGREES,
    RESTORED_LEAD,
    RESTORED_GAIN,
    # Whether the whole context favours the predicted class, which makes the prediction worth less.
    CLASS_EXCESS,
    CLASS_DRIFT,
    CLASS_LIFT,
    CLASS_LEVEL,
    LEAD_OVER_CONTEXT,
    # All opinions fused, and whether the track's other frames bear them out.
    FUSED_LEAD,
    TRACK_SUPPORT,
    # What the scenes that look most like this frame were called.
    PEER_WEIGHT,
    PEER_AGREEMENT,
    PEER_BELIEF,
    # Means of the context's notes: over all of it, then over its scenes with the same prediction.
    MEAN_CONFIDENCE,
    MEAN_DISTANCE,
    MEAN_AGREEMENT,
    SAME_CLASS_MARGIN,
    SAME_CLASS_LIKENESS,
    SAME_CLASS_BELIEF,
) = range(SIGNALS)
GATE_SIGNALS = EARLY_SHIFT, CONFIDENCE, CONCENTRATION, MEAN_AGREEMENT


class Readings(NamedTuple):
    """One row a frame."""

    prediction: Array
    confidence: Array
    signals: Array
    residual: Array
    """The feature part of the frame's residual. A change of class mix leaves its mean at zero."""


def empty_readings(frames: int, features: int) -> Readings:
    return Readings(
        prediction=np.zeros(frames, np.int64),
        confidence=np.zeros(frames, np.float32),
        signals=np.zeros((frames, SIGNALS), np.float32),
        residual=np.zeros((frames, features), np.float32),
    )


@kernel
def _best_rival(scores: Array) -> float:
    best = scores[1]
    for index in range(2, len(scores)):
        best = max(best, scores[index])
    return float(best)


@kernel
def _lead(scores: Array) -> float:
    """The log odds of the first candidate against the others, squashed."""
    rival, rivals = _best_rival(scores), 0.0
    for index in range(1, len(scores)):
        rivals += math.exp(scores[index] - rival)
    return math.asinh(scores[0] - rival - math.log(rivals))


@kernel
def _top_probability(logits: Array, top: float, temperature: float) -> float:
    total, peak, scale = np.float32(0), np.float32(top), np.float32(1 / temperature)
    for index in range(len(logits)):
        total += decay((logits[index] - peak) * scale)
    return 1 / float(total)


@kernel
def _log_size(values: Array, least_square: float) -> float:
    return 0.5 * math.log(dot(values, values) / max(len(values), 1) + least_square)


@kernel
def _frame_signals(features: Array, slot: int, tables: ClassTables, context: Context, signals: Array) -> None:
    logits, candidates, notes = context.logits[slot], context.candidates[slot], context.notes[slot]
    predicted, early, embedding = candidates[0], features[: tables.early], features[tables.early :]
    early_norm, embedding_norm = math.sqrt(dot(early, early)), math.sqrt(dot(embedding, embedding))
    cosines, kinship = np.empty(len(candidates)), 0.0
    for rank, candidate in enumerate(candidates):
        cosines[rank] = dot(early, tables.means[candidate]) / (early_norm * tables.mean_norms[candidate, 0] + 1e-6)
        kinship += tables.kinship[predicted, candidate]
    likeness = dot(embedding, tables.means[predicted, tables.early :])
    confidence = _top_probability(logits, logits[predicted], 1.0)

    signals[CONFIDENCE] = math.log((confidence + 1e-6) / (1 - confidence + 1e-6))
    signals[LOGIT_SPREAD] = math.sqrt(dot(logits, logits) / len(logits))
    signals[RIVAL_KINSHIP] = kinship / len(candidates)
    signals[EARLY_LEAD] = math.tanh(3 * (cosines[0] - _best_rival(cosines)))
    signals[EARLY_DISTANCE] = _log_size(context.residuals[slot, : tables.early], 1e-4)
    notes[NOTE_CONFIDENCE] = confidence
    notes[NOTE_DISTANCE] = signals[EARLY_DISTANCE]
    notes[NOTE_MARGIN] = math.asinh(logits[predicted] - logits[candidates[1]])
    notes[NOTE_LIKENESS] = likeness / (embedding_norm * tables.mean_norms[predicted, 1] + 1e-6)


@kernel
def _opinion_signals(features: Array, slot: int, tables: ClassTables, context: Context, signals: Array) -> None:
    logits, candidates, notes = context.logits[slot], context.candidates[slot], context.notes[slot]
    drift, width, opinions = context.drift, len(features), np.empty((3, len(candidates)))
    votes, restored, fused = opinions[0], opinions[1], opinions[2]
    for rank, candidate in enumerate(candidates):
        vote, restore = tables.vote[candidate], tables.restore[candidate]
        votes[rank] = dot(features, vote) + vote[width]
        restored[rank] = logits[candidate] + dot(features, restore) + restore[width]
        steadied = logits[candidate] - drift[width + candidate]
        fused[rank] = (steadied + restored[rank]) / 4 + votes[rank] - dot(drift[:width], vote)
    signals[VOTE_LEAD] = _lead(votes)
    signals[VOTE_AGREES] = notes[NOTE_AGREEMENT] = math.tanh(2 * (votes[0] - _best_rival(votes)))
    signals[RESTORED_LEAD] = _lead(restored)
    signals[RESTORED_GAIN] = restored[0] - logits[candidates[0]]
    signals[FUSED_LEAD] = _lead(fused)
    notes[NOTE_BELIEF] = math.tanh(signals[FUSED_LEAD])


@kernel
def _context_signals(slot: int, tables: ClassTables, context: Context, signals: Array) -> None:
    candidates, drift, width = context.candidates[slot], context.drift, context.directions.shape[1]
    predicted = candidates[0]
    levels, notes = np.zeros(len(candidates)), np.zeros((2, NOTES))
    scenes = same_class = 0
    share = lift = 0.0
    for other in range(SLOTS):
        if not context.filled[other]:
            continue
        is_same_class = other != slot and context.candidates[other, 0] == predicted
        scenes, same_class = scenes + 1, same_class + is_same_class
        for note in range(NOTES):
            notes[0, note] += context.notes[other, note]
            notes[1, note] += context.notes[other, note] * is_same_class
        for rank in range(len(candidates)):
            levels[rank] += context.logits[other, candidates[rank]]
            share += context.shares[other, rank] * (other != slot and context.candidates[other, rank] == predicted)
        if context.candidates[other, 0] != predicted:
            lift += context.residuals[other, width + predicted]

    prior = tables.prior[predicted]
    signals[EARLY_SHIFT] = _log_size(drift[: tables.early], 0.005)
    signals[EMBEDDING_SHIFT] = _log_size(drift[tables.early : width], 0.005)
    signals[LOGIT_SHIFT] = _log_size(drift[width:], 0.005)
    signals[YOUTH] = 1 / math.sqrt(scenes)
    signals[CLASS_EXCESS] = math.log(((share + SHRINKAGE * prior) / (scenes - 1 + SHRINKAGE) + 1e-3) / prior)
    signals[CLASS_DRIFT] = drift[width + predicted]
    signals[CLASS_LIFT] = lift / (scenes - same_class + SHRINKAGE)
    signals[CLASS_LEVEL] = levels[0] / (scenes + SHRINKAGE)
    for rank in range(len(candidates)):
        levels[rank] = context.logits[slot, candidates[rank]] - levels[rank] / (scenes + SHRINKAGE)
    signals[LEAD_OVER_CONTEXT] = _lead(levels)
    for note in range(NOTES):
        mean = notes[0, note] / scenes
        signals[MEAN_CONFIDENCE + note] = mean if note < NOTE_MARGIN else (notes[1, note] + mean) / (same_class + 1)


@kernel
def _peer_signals(slot: int, context: Context, signals: Array) -> None:
    predictions, total = context.candidates[:, 0].copy(), math.exp(PEER_SHARPNESS * PEER_COSINE)
    scenes = pairs = 0
    agreement = belief = 0.0
    for other in range(SLOTS):
        if not context.filled[other]:
            continue
        scenes += 1
        for earlier in range(other):
            pairs += context.filled[earlier] & (predictions[earlier] == predictions[other])
        if other != slot:
            weight = math.exp(PEER_SHARPNESS * dot(context.directions[slot], context.directions[other]))
            agrees = predictions[other] == predictions[slot]
            total += weight
            agreement += weight * (agrees - 0.5)
            belief += weight * agrees * context.notes[other, NOTE_BELIEF]
    signals[CONCENTRATION] = 2 * pairs / (scenes * (scenes - 1 + SHRINKAGE))
    signals[PEER_WEIGHT] = math.log(total)
    signals[PEER_AGREEMENT] = agreement / total
    signals[PEER_BELIEF] = belief / total


@kernel
def _track_support(track: int, predicted: int, belief: float, context: Context) -> float:
    if context.scene[0] != track:
        context.scene[0], context.scene[1] = track, 0
        context.scene_belief[:] = 0
    context.scene[1] += 1
    context.scene_belief[predicted] += belief
    return float(context.scene_belief[predicted] / context.scene[1] - belief)


@borrowing_kernel
def settle_frames(probability: Array, confidence: Array, confidence_gap: Array, expected_right: Array) -> None:
    for frame in range(len(probability)):
        confidence_gap[frame], expected_right[frame] = probability[frame] - confidence[frame], probability[frame]


@kernel
def read_alone(
    logits: Array, taps: Array, scaler: FeatureScaler, tables: ClassTables, axes: Array, judged: Judged, residual: Array
) -> None:
    """The features and confidence of one frame that joins no context, and its `residual` along the `axes`."""
    features, predicted = judged.features[0], logits.argmax()
    standardise(taps, scaler, features)
    judged.confidence[0] = _top_probability(logits, logits[predicted], tables.temperature)
    for index, axis in enumerate(axes):
        residual[index] = dot(axis, features) - dot(axis, tables.means[predicted])


@borrowing_kernel
def read_frames(
    logits: Array, features: Array, positions: Array, tables: ClassTables, context: Context, readings: Readings
) -> None:
    """Fills `readings`. A frame whose logits are not finite gets no class, and stays out of the context."""
    for frame in range(len(logits)):
        slot, signals = positions[frame, SLOT], readings.signals[frame]
        readings.residual[frame] = 0
        if not dot(logits[frame], logits[frame]) < MAX_LOGIT**2:
            readings.prediction[frame], readings.confidence[frame] = NO_CLASS, 0
            signals[:] = 0
            continue
        remember(logits[frame], features[frame], slot, tables, context)
        _frame_signals(features[frame], slot, tables, context, signals)
        _opinion_signals(features[frame], slot, tables, context, signals)
        _context_signals(slot, tables, context, signals)
        _peer_signals(slot, context, signals)

        predicted = context.candidates[slot, 0]
        belief = context.notes[slot, NOTE_BELIEF]
        signals[TRACK_SUPPORT] = _track_support(positions[frame, TRACK], predicted, belief, context)
        readings.prediction[frame] = predicted
        readings.confidence[frame] = _top_probability(logits[frame], logits[frame, predicted], tables.temperature)
        add_scaled(readings.residual[frame], context.residuals[slot], 1.0)
