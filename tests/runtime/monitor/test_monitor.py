from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from fashion import CLASSES, SHOES, json_lines, stream_split, watch
from sklearn.metrics import roc_auc_score

from sightcheck.api import Monitor, SightcheckError, estimate

IMAGES, LABELS = stream_split()


def grainy(image, rng, spread):
    return (image + rng.normal(0, spread, image.shape)).clip(0, 255).astype(np.uint8)


def covered(image, _):
    return np.vstack([np.full((22, 28), 90, np.uint8), image[22:]])


FAULTS = {
    "dark": lambda image, _: image // 6,
    "overexposed": lambda image, _: cv2.add(image, 170),
    "blurred": lambda image, _: cv2.blur(image, (7, 2)),
    "noisy": lambda image, rng: grainy(image, rng, 60),
    "low contrast": lambda image, _: image // 6 + 60,
    "blocked": covered,
    "unfamiliar": lambda image, _: cv2.warpAffine(image, cv2.getRotationMatrix2D((14, 14), 45, 1), (28, 28)),
}


def test_clean_frames_are_stable_and_well_estimated(bundle):
    monitor = Monitor(bundle, window=1000)
    truth = watch(monitor, IMAGES[:1000], LABELS[:1000])
    report = monitor.report()
    assert report.accuracy.low <= truth <= report.accuracy.high < report.accuracy.low + 0.08
    assert (report.shift.status, report.shift.cause, report.accuracy.alarm) == ("stable", None, False)
    assert report.effective_frames > 800
    assert report.shift.frechet_distance < 0.05


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named(bundle, cause):
    monitor, rng = Monitor(bundle), np.random.default_rng(0)
    watch(monitor, [FAULTS[cause](image, rng) for image in IMAGES[:300]], LABELS[:300])
    shift = monitor.report().shift
    assert (shift.status, shift.cause) == ("shifted", cause)
    assert shift.frechet_distance > 0.1


def test_under_faults_the_oracle_beats_the_models_confidence(bundle):
    rng, results, right = np.random.default_rng(0), [], []
    for fault in FAULTS.values():
        monitor = Monitor(bundle)
        results.append([monitor.observe(fault(image, rng)) for image in IMAGES[:300]])
        right.append([result.class_index for result in results[-1]] == LABELS[:300])
    probability, confidence = (
        np.array([[getattr(r, n) for r in rs] for rs in results]) for n in ("probability", "confidence")
    )
    right = np.array(right)
    assert abs(probability.mean(1) - right.mean(1)).mean() < abs(confidence.mean(1) - right.mean(1)).mean() / 2
    assert roc_auc_score(right.ravel(), probability.ravel()) > roc_auc_score(right.ravel(), confidence.ravel()) + 0.05


def test_a_changed_class_mix_is_named_and_raises_no_alarm(bundle):
    monitor, few = Monitor(bundle), np.isin(LABELS, [1, 8])
    watch(monitor, IMAGES[few], LABELS[few])
    report = monitor.report()
    assert (report.shift.cause, report.accuracy.alarm) == ("class mix", False)
    assert report.precision.keys() == {CLASSES[1], CLASSES[8]}


def test_precision_finds_the_class_that_suffers(bundle):
    monitor = Monitor(bundle, window=2000)
    predicted = np.array([monitor.observe(image).class_index for image in IMAGES[:2000]])
    truth = {name: np.mean(LABELS[:2000][predicted == index] == index) for index, name in enumerate(CLASSES)}
    precision = monitor.report().precision
    assert precision == pytest.approx(truth, abs=0.06)
    assert min(precision, key=precision.get) == min(truth, key=truth.get)


def test_an_alarm_holds_as_long_as_the_fault_and_clears_after_it(bundle):
    monitor, alarms = Monitor(bundle), []
    for images in IMAGES[:300], *np.split(IMAGES[300:2100] // 8, 12), IMAGES[2100:2250]:
        watch(monitor, images, images[:, 0, 0])
        alarms.append(monitor.report().accuracy.alarm)
    assert alarms == [False, *[True] * 12, False]


def test_the_floor_can_be_chosen(bundle, clean_frames):
    assert [estimate(bundle, clean_frames, floor=floor)[0].accuracy.alarm for floor in (0.5, 0.99)] == [False, True]
    with pytest.raises(SightcheckError, match="from 0 to 1"):
        Monitor(bundle, floor=85)


def test_repeated_frames_count_once_and_widen_the_interval(bundle):
    rng, distinct, repeated = np.random.default_rng(0), Monitor(bundle), Monitor(bundle)
    watch(distinct, IMAGES[:300], LABELS[:300])
    watch(repeated, [grainy(image, rng, 2) for image in IMAGES[:10].repeat(30, axis=0)], LABELS[:10].repeat(30))
    narrow, wide = distinct.report(), repeated.report()
    assert 7 <= wide.effective_frames <= 10
    assert wide.accuracy.estimate - wide.accuracy.low > 3 * (narrow.accuracy.estimate - narrow.accuracy.low)


def test_a_still_scene_is_not_frozen_but_identical_frames_are(bundle):
    rng, monitor = np.random.default_rng(0), Monitor(bundle)
    assert not any("frozen" in monitor.observe(grainy(IMAGES[0], rng, 1)).broken for _ in range(100))
    assert monitor.report().shift.status == "stable"
    assert ["frozen" in monitor.observe(IMAGES[0]).broken for _ in range(61)] == [False] * 59 + [True] * 2
    assert monitor.report().shift.cause == "frozen"


def test_a_camera_covered_from_the_start_leaves_warming_with_an_alarm(bundle):
    rng, monitor, statuses = np.random.default_rng(0), Monitor(bundle), []
    for _ in range(30):
        monitor.observe(grainy(np.full((120, 160), 20), rng, 2))
        statuses.append(monitor.report().shift.status)
    assert statuses == ["warming"] * 29 + ["shifted"]
    assert (monitor.report().shift.cause, monitor.report().accuracy.alarm) == ("blocked", True)


def test_a_slow_covered_camera_leaves_warming_too(bundle):
    monitor = Monitor(bundle)
    for minute in range(2):
        assert monitor.observe(np.zeros((28, 28), np.uint8), time=60 * minute).probability <= 1 / len(CLASSES)
    assert monitor.report().shift.cause == "blocked"


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_camera_gets_no_confident_number(bundle, turns):
    monitor = Monitor(bundle)
    truth = watch(monitor, np.rot90(IMAGES[:300], turns, axes=(1, 2)), LABELS[:300])
    accuracy = monitor.report().accuracy
    assert accuracy.alarm
    assert accuracy.low < truth + 0.2


def test_a_class_that_the_tag_forbids_has_probability_zero(bundle):
    monitor = Monitor(bundle)
    for image in IMAGES[:60]:
        result = monitor.observe(image, tags={"aisle": "shoes"})
        assert (result.probability == 0) == ("allowed_class" in result.broken) == (result.prediction not in SHOES)
        assert "allowed_class" not in monitor.observe(image).broken


def test_a_broken_limit_is_counted_and_named(bundle):
    monitor = Monitor(bundle)
    assert all("brightness" in monitor.observe(cv2.add(image, 230)).broken for image in IMAGES[:40])
    assert (monitor.report().broken["brightness"], monitor.report().shift.cause) == (40, "overexposed")


def test_the_window_forgets_by_count_and_by_age(bundle):
    monitor = Monitor(bundle, window=50, max_age=100)
    assert (monitor.report().frames, monitor.report().accuracy.estimate) == (0, None)
    probabilities = [monitor.observe(image, time=second).probability for second, image in enumerate(IMAGES[:80])]
    report = monitor.report()
    assert (report.frames, report.since_last.frames) == (50, 80)
    assert report.accuracy.estimate == pytest.approx(np.mean(probabilities[30:]), abs=1e-4)
    assert report.since_last.expected_right == pytest.approx(sum(probabilities))
    monitor.observe(IMAGES[80], time=169.5)
    report = monitor.report()
    assert (report.frames, report.since_last.frames) == (11, 1)


def test_monitor_and_estimate_are_the_same_oracle(bundle, clean_frames, tmp_path):
    monitor = Monitor(bundle)
    probabilities = [monitor.observe(image).probability for image in IMAGES[:300]]
    (report,) = estimate(bundle, clean_frames, frames=tmp_path / "frames.jsonl")
    lines = json_lines((tmp_path / "frames.jsonl").read_text())
    assert [line["probability"] for line in lines] == pytest.approx(probabilities, abs=1e-3)
    assert report.accuracy.model_dump() == pytest.approx(monitor.report().accuracy.model_dump(), abs=1e-3)


def test_frames_may_be_rgb_or_have_alpha(bundle):
    bgr = np.dstack([IMAGES[0], IMAGES[1] // 2, IMAGES[2] // 4])
    expected = Monitor(bundle).observe(bgr).confidence
    assert Monitor(bundle, rgb=True).observe(bgr[..., ::-1]).confidence == expected
    assert Monitor(bundle).observe(np.dstack([bgr, IMAGES[3]])).confidence == expected
    assert Monitor(bundle).observe(bgr[..., ::-1]).confidence != expected


@pytest.mark.parametrize(
    "frame", [None, np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), np.zeros((0, 8), np.uint8)]
)
def test_what_is_no_frame_is_refused(bundle, frame):
    with pytest.raises(SightcheckError, match="pass"):
        Monitor(bundle).observe(frame)


def test_threads_may_share_a_monitor(bundle):
    alone, shared = Monitor(bundle), Monitor(bundle)
    with ThreadPoolExecutor(4) as pool:
        together = [result.class_index for result in pool.map(shared.observe, IMAGES[:400])]
    assert together == [alone.observe(image).class_index for image in IMAGES[:400]]
    assert shared.report().since_last.frames == 400
