import pytest

from sightcheck.export.classification.marker import ClassMarker
from sightcheck.export.evaluation.advice import advise
from sightcheck.export.evaluation.faults import Fault
from sightcheck.export.evaluation.results import Evaluation
from sightcheck.export.evaluation.verdict import on_faults, whether_to_ship


def evaluation(accuracy=0.9, estimate=0.9, margin=0.03, raw_ece=0.01, alarm=False, **changes):
    scores = dict.fromkeys(("ece", "mce", "nll", "brier"), 0.01)
    interval = {"estimate": estimate, "low": estimate - margin, "high": estimate + margin}
    fields = {
        **{"data": "yard", "model": "m", "frames": 500, "unreadable": 0, "overlap": 0, "missing": {}},
        "accuracy": accuracy,
        "estimates": {"default": estimate},
        "calibration": {"raw": scores | {"ece": raw_ece}, "oracle": scores},
        "monitor": interval | {"baseline": 0.9, "floor": 0.8, "alarm": alarm},
        "shift": {"status": "stable", "cause": None, "frechet_distance": 0},
    }
    return Evaluation(**fields | changes)


def hand_off(share, error, **changes):
    return evaluation(accepted={"hand-off": {"share": share, "error": error, "tolerance": 0.02}}, **changes)


@pytest.mark.parametrize(
    ("found", "openings"),
    [
        (evaluation(), ["Trust the monitor"]),
        (evaluation(accuracy=0.85), ["Do not rely"]),
        (evaluation(accuracy=0.82, margin=0.1), ["Go by the interval"]),
        (evaluation(accuracy=0.6, estimate=0.6), ["Retrain", "Trust"]),
        (evaluation(accuracy=0.79, estimate=0.79), ["Retrain", "Expect no alarm", "Trust"]),
        (evaluation(overlap=200), ["Remove the calibration images"]),
        (evaluation(overlap=1), ["Remove the calibration images", "Trust"]),
        (evaluation(frames=20), ["Label more"]),
        (evaluation(unreadable=2), ["Check the files", "Trust"]),
        (evaluation(raw_ece=0.1), ["Use sightcheck's probability", "Trust"]),
        (evaluation(accepted={"surest-80": {"share": 0.8, "error": 0.03}}), ["If mistakes are costly", "Trust"]),
        (hand_off(share=0.8, error=0.05), ["Do not count", "Trust"]),
        (hand_off(share=0.8, error=0.025), ["Trust", "Keep the"]),
        (hand_off(share=1, error=0, frames=5), ["Label more"]),
        (hand_off(share=1, error=0, overlap=500), ["Remove the calibration images"]),
        (hand_off(share=0, error=None), ["Export with a larger", "Trust"]),
    ],
)
def test_the_advice_follows_the_findings(found, openings):
    assert all(
        item.action.startswith(opening) for item, opening in zip(advise([found], ClassMarker), openings, strict=True)
    )


def test_many_sets_take_no_more_lines():
    [item] = advise([evaluation(data=name) for name in "abcde"], ClassMarker)
    assert item.action == 'Trust the monitor for images like "a", "b" and 3 more sets.'


@pytest.mark.parametrize(
    ("other", "verdict"),
    [
        ({"frames": 20}, 'Ship it for images like "yard".'),
        ({"accuracy": 0.85}, "Ship it only with audits."),
        ({"accuracy": 0.7, "estimate": 0.7}, 'Do not ship it for images like "dock".'),
    ],
)
def test_one_bad_set_decides_whether_to_ship_and_a_small_one_assures_nothing(other, verdict):
    assert whether_to_ship([evaluation(), evaluation(data="dock", **other)], ClassMarker).action == verdict
    assert "too early" in whether_to_ship([evaluation(frames=20)], ClassMarker).action


def test_the_failing_sets_without_an_alarm_are_named():
    sets = [evaluation(0.3, 0.3, alarm=True), evaluation(0.7, data="fog"), evaluation(0.7, data="rain"), evaluation()]
    assert 'Expect no alarm for images like "fog" and "rain".' in [item.action for item in advise(sets, ClassMarker)]


def test_a_recommendation_names_the_sets_that_it_helps_and_those_that_it_harms():
    item = advise([evaluation(raw_ece=0.4), evaluation(data="fog", raw_ece=0.001)], ClassMarker)[0]
    assert item.action.endswith('for images like "yard".') and 'On "fog", the model' in item.reason


def test_the_verdict_names_the_worst_faults_and_those_that_the_monitor_misses_or_understates():
    rows = ("none", 0.9, 0.9, False), ("fog", 0.07, 0.63, True), ("dark", 0.3, 0.3, False), ("tilt", 0.7, 0.88, False)
    faults = [
        Fault(name, "", "", 50, truth, evaluation(truth, said, alarm=up).monitor) for name, truth, said, up in rows
    ]
    worst, missed, understated = on_faults(faults, ClassMarker)
    assert worst.action == "It is hurt most by fog, dark and tilt."
    assert missed.reason == "See tilt (70% true, 88% estimated)."
    assert understated.reason == "See fog (7% true, 63% estimated)."
