"""What holds whichever signals there are."""

import numpy as np
import pytest
from kernel_inputs import positions_of, random_scenes

from sightcheck.kernels.context import CANDIDATES, ClassTables, empty_context
from sightcheck.kernels.invariants import NO_CLASS
from sightcheck.kernels.signals import Readings, empty_readings, read_frames

EARLY, FEATURES, FRAMES = 7, 12, 150


def random_tables(random, classes):
    means = random.normal(size=(classes, FEATURES + classes)).astype(np.float32)
    vote, restore = random.normal(0, 0.3, (2, classes, FEATURES + 1)).astype(np.float32)
    norms = [np.linalg.norm(part, axis=1) for part in (means[:, :EARLY], means[:, EARLY:FEATURES])]
    return ClassTables(
        temperature=1.3,
        edit_temperature=2.1,
        early=EARLY,
        prior=np.full(classes, 1 / classes, np.float32),
        means=means,
        mean_norms=np.column_stack(norms),
        kinship=np.corrcoef(means).astype(np.float32),
        vote=vote,
        restore=restore,
    )


def random_stream(classes=10):
    """Tables, then logits, features and places. It has more scenes than the context has slots."""
    random = np.random.default_rng(classes)
    logits = random.normal(1, 4, (FRAMES, classes)).astype(np.float32)
    features = random.normal(size=(FRAMES, FEATURES)).astype(np.float32)
    return random_tables(random, classes), logits, features, positions_of(random_scenes(random, FRAMES))


def read(tables, logits, features, positions, batch=FRAMES):
    context, readings = empty_context(tables), empty_readings(len(logits), FEATURES)
    for buffer in readings:
        buffer[:] = np.nan if buffer.dtype.kind == "f" else -99  # the runtime reuses its buffers
    for first in range(0, len(logits), batch):
        part = slice(first, first + batch)
        read_frames(logits[part], features[part], positions[part], tables, context, rows_of(readings, part))
    return readings


def rows_of(readings, rows):
    return Readings(*(buffer[rows] for buffer in readings))


def softmax(logits):
    powers = np.exp(logits - logits.max(1, keepdims=True).astype(float))
    return powers / powers.sum(1, keepdims=True)


def all_finite(readings):
    return all(np.isfinite(buffer).all() for buffer in readings)


@pytest.mark.parametrize("classes", [2, 3, 10, 1000])
def test_the_prediction_is_the_argmax_with_and_without_ties(classes):
    tables, logits, features, positions = random_stream(classes)
    logits[::2] = np.round(logits[::2] / 4).clip(-1, 1)
    logits[0] = 0
    readings = read(tables, logits, features, positions)
    np.testing.assert_array_equal(readings.prediction, logits.argmax(1))
    assert all_finite(readings)


@pytest.mark.parametrize("classes", [2, 10, 1000])
def test_confidence_is_the_calibrated_softmax(classes):
    tables, logits, features, positions = random_stream(classes)
    expected = softmax(logits / tables.temperature).max(1)
    np.testing.assert_allclose(read(tables, logits, features, positions).confidence, expected, rtol=1e-4)


@pytest.mark.parametrize("classes", [2, 10, 1000])
def test_the_residual_is_the_features_less_the_means_that_the_candidates_expect(classes):
    tables, logits, features, positions = random_stream(classes)
    is_candidate = logits >= np.sort(logits)[:, [-min(CANDIDATES, classes)]]
    shares = softmax(np.where(is_candidate, logits / tables.edit_temperature, -np.inf))
    expected = features - shares @ tables.means[:, :FEATURES]
    np.testing.assert_allclose(read(tables, logits, features, positions).residual, expected, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 10])
@pytest.mark.parametrize("scale", [1e-30, 1e3, 1e8])
def test_extreme_logits_give_finite_readings(classes, scale):
    tables, logits, features, positions = random_stream(classes)
    logits[::3] *= scale
    readings = read(tables, logits, features, positions)
    assert all_finite(readings)
    np.testing.assert_array_equal(readings.prediction, logits.argmax(1))
    np.testing.assert_allclose(readings.confidence, softmax(logits / tables.temperature).max(1), rtol=1e-4)


def test_features_of_zero_give_finite_readings():
    tables, logits, features, positions = random_stream()
    assert all_finite(read(tables, logits, np.zeros_like(features), positions))


@pytest.mark.parametrize("batch", [1, 7])
def test_batching_changes_nothing(batch):
    np.testing.assert_equal(read(*random_stream(), batch), read(*random_stream()))


def test_readings_depend_on_earlier_frames_and_never_on_later_ones():
    tables, logits, features, positions = random_stream()
    before = read(tables, logits, features, positions)
    logits[60], features[60] = -logits[60], -features[60]
    positions[61:] = positions_of(range(100, 100 + FRAMES - 61))
    np.testing.assert_equal(rows_of(read(tables, logits, features, positions), slice(60)), rows_of(before, slice(60)))
    alone = read(tables, logits[59:60], features[59:60], positions[59:60])
    assert not np.allclose(alone.signals[0], before.signals[59])


@pytest.mark.parametrize("value", [np.nan, 1e15, np.inf, -np.inf])
@pytest.mark.parametrize("frame", [0, 60])
def test_a_frame_that_is_not_finite_has_no_class_and_leaves_no_trace(frame, value):
    tables, logits, features, positions = random_stream()
    logits[frame, 3] = value
    readings, others = read(tables, logits, features, positions), np.arange(FRAMES) != frame
    assert (readings.prediction[frame], readings.confidence[frame]) == (NO_CLASS, 0)
    assert all_finite(readings)
    np.testing.assert_equal(
        rows_of(readings, others), read(tables, logits[others], features[others], positions[others])
    )
