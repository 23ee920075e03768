from reports import device_report

from sightcheck.runtime.messages.report import Tally
from sightcheck.runtime.session.device_metrics import render

TOTALS = Tally(frames=123_456_789_012, expected_right=700.5, unreadable=3, dropped=4)


def test_figures_come_from_the_window_and_counters_from_the_totals():
    lines = set(render((device_report(miou={"estimate": 0.5, "low": 0.0, "high": 0.6}), TOTALS, 0)).splitlines())
    assert lines >= {
        'sightcheck_info{backend="cpu",device="gate-3",model="signs-7be1"} 1.0',
        "# TYPE sightcheck_accuracy_estimate_ratio gauge",
        "sightcheck_accuracy_estimate_ratio 0.71",
        "sightcheck_accuracy_alarm 1.0",
        'sightcheck_estimator{estimator="default"} 1.0',
        "sightcheck_miou_low_ratio 0.0",
        "# TYPE sightcheck_frames_total counter",
        "sightcheck_frames_total 123456789012.0",
        "sightcheck_dropped_frames_total 4.0",
        'sightcheck_shift_status{status="shifted"} 1.0',
        'sightcheck_shift_status{status="stable"} 0.0',
        'sightcheck_shift_cause{cause="blurred"} 1.0',
        'sightcheck_window_broken_frames{invariant="sharpness"} 12.0',
    }


def test_unknown_figures_are_left_out():
    accuracy = {"estimate": None, "low": None, "high": None, "baseline": 0.94, "floor": 0.85, "alarm": False}
    shift = {"status": "warming", "cause": None, "frechet_distance": None}
    text = render((device_report(accuracy=accuracy, shift=shift, precision={}), TOTALS, 0))
    assert "sightcheck_accuracy_alarm 0.0\n" in text
    assert [
        word for word in ["estimate", "low_ratio", "high_ratio", "miou", "frechet", "precision"] if word in text
    ] == []


def test_label_values_are_escaped():
    text = render((device_report(precision={'6" pipe\\\nbent': 0.5}), TOTALS, 0))
    assert r'sightcheck_precision_ratio{class="6\" pipe\\\nbent"} 0.5' in text.splitlines()
