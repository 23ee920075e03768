import numpy as np
import pytest
from kernel_inputs import NO_LIMITS, SILENT_TREE, sound_samples
from sklearn.tree import DecisionTreeClassifier

from sightcheck.kernels.invariants import NAMES, NO_CLASS, TRAINING_DATA, InvariantLimits, Tree
from sightcheck.kernels.pictures import BRIGHTNESS, SHARPNESS

LIMITS = InvariantLimits(min_brightness=0.2, max_brightness=0.8, min_sharpness=0.1, max_sharpness=0.6)
CLASSES, TAPS = 4, 6


def check(form, samples, tree=SILENT_TREE, limits=LIMITS):
    broken = np.ones((len(samples.prediction), len(NAMES)), bool)  # as if left from an earlier batch
    form.check_samples(samples, tree, limits, broken)
    return broken


def names(broken):
    return [[name for name, flag in zip(NAMES, row, strict=True) if flag] for row in broken]


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    taps = random.integers(-8, 8, (500, TAPS)).astype(np.float32)  # so thresholds are values that a tap can equal
    labels = (taps @ random.normal(size=(TAPS, CLASSES))).argmax(1)
    return DecisionTreeClassifier(min_samples_leaf=3, random_state=0).fit(taps, labels)


def as_tree(model, least_purity=0.0):
    nodes = model.tree_
    shares = nodes.value[:, 0]
    return Tree(
        feature=nodes.feature.copy(),
        threshold=nodes.threshold.copy(),
        children=np.column_stack([nodes.children_left, nodes.children_right]),
        claimed_class=np.where(shares.max(1) >= least_purity, shares.argmax(1), NO_CLASS),
    )


def test_the_descent_reaches_scikit_learns_class_even_on_a_threshold(form, model):
    taps = (np.random.default_rng(1).integers(-16, 16, (60, TAPS)) / 2).astype(np.float32)
    samples = sound_samples(len(taps) * CLASSES, TAPS)
    samples.taps[:], samples.prediction[:] = taps.repeat(CLASSES, axis=0), np.tile(range(CLASSES), len(taps))
    accepted = ~check(form, samples, as_tree(model))[:, TRAINING_DATA].reshape(-1, CLASSES)
    np.testing.assert_array_equal(accepted, np.eye(CLASSES, dtype=bool)[model.predict(taps)])


@pytest.mark.parametrize("frames", [0, 1, 64, 65, 300])
def test_every_invariant_equals_numpy(form, model, frames):
    random, samples = np.random.default_rng(frames), sound_samples(frames, TAPS)
    prediction, probability, taps, image_stats, frozen, allowed = samples
    prediction[:], probability[:] = random.integers(NO_CLASS, CLASSES, frames), random.random(frames)
    taps[:], image_stats[:] = random.normal(0, 4, taps.shape), random.random(image_stats.shape)
    frozen[:], allowed[:] = random.random(frames) < 0.4, random.random(allowed.shape) < 0.7

    shares = model.predict_proba(taps) if frames else np.zeros((0, CLASSES))
    classified = prediction != NO_CLASS
    expected = {
        "output": ~classified,
        "allowed_class": classified & ~allowed[np.arange(frames), prediction],
        "brightness": (image_stats[:, BRIGHTNESS] < 0.2) | (image_stats[:, BRIGHTNESS] > 0.8),
        "sharpness": (image_stats[:, SHARPNESS] < 0.1) | (image_stats[:, SHARPNESS] > 0.6),
        "frozen": frozen,
        "training_data": classified & (shares.max(1) >= 0.99) & (shares.argmax(1) != prediction),
        "algorithm": classified & (probability < 0.5),
    }
    expected_probability = np.where(expected["output"] | expected["allowed_class"], 0, probability)

    broken = check(form, samples, as_tree(model, least_purity=0.99))
    np.testing.assert_array_equal(broken, np.column_stack([expected[name] for name in NAMES]))
    np.testing.assert_array_equal(probability, expected_probability)


def test_a_value_on_its_limit_passes_but_a_run_of_the_limit_is_frozen(form):
    samples = sound_samples(4)
    samples.image_stats[:2, BRIGHTNESS], samples.image_stats[:2, SHARPNESS] = (0.2, 0.8), (0.1, 0.6)
    samples.probability[0] = 0.5
    samples.frozen[3] = True
    assert names(check(form, samples)) == [[], [], [], ["frozen"]]


def test_open_limits_pass_any_picture(form):
    samples = sound_samples(2)
    samples.image_stats[:, BRIGHTNESS], samples.image_stats[:, SHARPNESS] = (0, 1), (0, 4)
    assert names(check(form, samples, limits=NO_LIMITS)) == [[], []]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite_touch_only_their_own_frame(form, model, value):
    samples = sound_samples(5, TAPS)
    samples.prediction[:] = model.predict(samples.taps)
    samples.image_stats[0, BRIGHTNESS] = samples.image_stats[1, SHARPNESS] = samples.taps[2] = samples.probability[
        2
    ] = value
    samples.prediction[2] = NO_CLASS
    samples.taps[3] = value
    found = names(check(form, samples, as_tree(model)))
    assert found[:3] == [["brightness"], ["sharpness"], ["output"]]
    assert found[3] in ([], ["training_data"])  # the descent ends at some leaf
    assert found[4] == []
    assert samples.probability.tolist() == [0.9, 0.9, 0, 0.9, 0.9]
