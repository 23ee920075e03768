import pytest

from sightcheck.export.classification.marker import ClassMarker
from sightcheck.export.evaluation.advice import advise
from sightcheck.export.evaluation.results import Evaluation


def evaluation(accuracy=0.9, estimate=0.9, margin=0.03, raw_ece=0.01, **changes):
    scores = dict.fromkeys(("ece", "mce", "nll", "brier"), 0.01)
    interval = {"estimate": estimate, "low": estimate - margin, "high": estimate + margin}
    fields = {
        **{"data": "yard", "model": "m", "frames": 500, "unreadable": 0, "overlap": 0, "missing": {}},
        "accuracy": accuracy,
        "estimates": {"default": estimate},
        "calibration": {"raw": scores | {"ece": raw_ece}, "oracle": scores},
        "monitor": interval | {"baseline": 0.9, "floor": 0.8, "alarm": False},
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
