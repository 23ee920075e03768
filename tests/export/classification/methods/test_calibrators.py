import numpy as np
import pytest
from scipy.special import betaln, expit, softmax
from sklearn.calibration import _sigmoid_calibration
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from sightcheck.export.classification.methods.calibrators import FITS, best_calibrator, fit_bbq, fit_scaling, held_out
from sightcheck.export.writer import tables_graph
from sightcheck.runtime.bundle.tables import read_tables
from sightcheck.runtime.methods.calibrators import confidence_of, split_top


def overconfident(count=2000, classes=4, seed=0):
    """The labels follow a third of the logits."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 2, (count, classes))
    return (3 * logits).astype(np.float32), (logits + rng.gumbel(size=logits.shape)).argmax(1)


LOGITS, LABELS = overconfident()
ODDS, RIGHT = split_top(LOGITS)[0], LOGITS.argmax(1) == LABELS


def fitted_confidence(name):
    return confidence_of(FITS[name](LOGITS, LABELS), LOGITS)


def test_the_odds_are_those_of_the_softmax():
    assert expit(ODDS) == pytest.approx(softmax(LOGITS.astype(float), axis=1).max(1))


def test_platt_and_isotonic_agree_with_scikit_learn():
    slope, bias = _sigmoid_calibration(ODDS, RIGHT)
    assert fitted_confidence("platt") == pytest.approx(expit(-slope * ODDS - bias), abs=1e-4)
    assert fitted_confidence("isotonic") == pytest.approx(IsotonicRegression().fit_transform(ODDS, RIGHT * 1.0))


def test_a_histogram_gives_each_bin_its_accuracy_and_an_empty_one_its_middle():
    bins = np.ceil(expit(ODDS) * 15)
    assert fitted_confidence("histogram") == pytest.approx([RIGHT[bins == place].mean() for place in bins])
    assert FITS["histogram"](LOGITS, LABELS).levels[0] == pytest.approx(1 / 30)


def test_bbq_matches_its_closed_form():
    """Four samples allow one bin or two. The median splits them at a confidence of 0.5."""
    one, two = betaln(4, 2) - betaln(1, 1), betaln(1.25, 1.75) + betaln(2.75, 0.25) - 2 * betaln(0.25, 0.75)
    expected = softmax([one, two]) @ np.array([[4 / 6, 4 / 6], [1.25 / 3, 2.75 / 3]])
    assert fit_bbq(np.array([-2.0, -1, 1, 2]), np.array([False, True, True, True])).levels == pytest.approx(expected)


def test_matrix_scaling_without_its_penalty_is_logistic_regression():
    centred = LOGITS - LOGITS.mean(1, keepdims=True, dtype=float)
    expected = LogisticRegression(C=1e9, tol=1e-8, max_iter=1000).fit(centred, LABELS).predict_proba(centred)
    assert fit_scaling(LOGITS, LABELS, 4, penalty=0).probabilities(LOGITS) == pytest.approx(expected, abs=5e-3)


def test_vector_scaling_finds_a_bias():
    scaling = FITS["vector"](LOGITS + np.float32([3, 0, 0, 0]), LABELS)
    assert scaling.bias[1:].mean() - scaling.bias[0] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("name", FITS)
def test_each_mends_overconfidence_on_held_out_folds(name):
    folds = np.arange(len(LABELS)) % 2
    assert held_out(name, LOGITS, LABELS, folds).ece < held_out("raw", LOGITS, LABELS, folds).ece / 3


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("errors", [0, 5])
def test_each_survives_certainty_absent_classes_and_the_bundle(name, errors):
    labels = np.arange(40) % 2
    logits = np.float32(2000 * np.eye(5))[labels]
    labels[:errors] = 1 - labels[:errors]
    fitted = FITS[name](logits, labels)
    stored = read_tables(tables_graph(fitted), type(fitted))
    probabilities = stored.probabilities(np.float32([*2000 * np.eye(5), np.zeros(5)]))
    assert probabilities.min() >= 0
    assert probabilities.sum(1) == pytest.approx(1)
    assert confidence_of(stored, logits).mean() == pytest.approx(1 - errors / 40, abs=0.06)


def test_the_best_sees_a_class_bias_unless_there_are_too_few_errors_to_tell():
    biased, folds = LOGITS + np.float32([8, 0, 0, 0]), np.arange(len(LABELS)) % 2
    results = {name: held_out(name, biased, LABELS, folds) for name in FITS}
    assert best_calibrator(results, errors=500) in ("vector", "matrix")
    assert best_calibrator(results, errors=3) == "temperature"
