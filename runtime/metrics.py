"""A device's figures in Prometheus's text format."""

from collections.abc import Mapping
from typing import get_args

from sightcheck.runtime.report import Cause, DeviceReport, ShiftStatus, Tally

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def render(report: DeviceReport, totals: Tally) -> str:
    accuracy, shift, miou = report.accuracy, report.shift, report.miou
    identity = _labels(report.model_dump(include={"device", "site", "source", "model", "backend"}, exclude_none=True))
    statuses = {status: status == shift.status for status in get_args(ShiftStatus)}
    causes = {cause: cause == shift.cause for cause in get_args(Cause)}
    families = [
        _family("info", "What this device runs.", {identity: 1}),
        _single("uptime_seconds", "Time since the start.", report.uptime),
        _single("frames_total", "Frames scored.", totals.frames),
        _single(
            "expected_right_frames_total", "Sum of each frame's probability of being right.", totals.expected_right
        ),
        _single("unreadable_frames_total", "Frames that could not be decoded.", totals.unreadable),
        _single("dropped_frames_total", "Live frames replaced before they were scored.", totals.dropped),
        _single("window_frames", "Frames in the window.", report.frames),
        _single("window_effective_frames", "Independent observations in the window.", report.effective_frames),
        _single("accuracy_estimate_ratio", "Estimated accuracy over the window.", accuracy.estimate),
        _single("accuracy_low_ratio", "Low end of the accuracy's 90% interval.", accuracy.low),
        _single("accuracy_high_ratio", "High end of the accuracy's 90% interval.", accuracy.high),
        _single("accuracy_baseline_ratio", "Accuracy measured at export.", accuracy.baseline),
        _single("accuracy_floor_ratio", "Lowest acceptable accuracy.", accuracy.floor),
        _single("accuracy_alarm", "1 while the accuracy alarm is raised.", accuracy.alarm),
        _single("accuracy_extrapolated", "1 while the frames lie beyond what export saw.", accuracy.extrapolated),
        _single("miou_estimate_ratio", "Estimated mean IoU over the window.", miou.estimate if miou else None),
        _single("miou_low_ratio", "Low end of the mean IoU's 90% interval.", miou.low if miou else None),
        _single("miou_high_ratio", "High end of the mean IoU's 90% interval.", miou.high if miou else None),
        _single(
            "shift_frechet_distance", "Distance of the window from the calibration images.", shift.frechet_distance
        ),
        _labelled("shift_status", "1 for the current status.", "status", statuses),
        _labelled("shift_cause", "1 for the current cause of shift.", "cause", causes),
        _labelled("precision_ratio", "Estimated precision of a class.", "class", report.precision),
        _labelled("window_broken_frames", "Frames in the window that broke an invariant.", "invariant", report.broken),
    ]
    return "".join(families)


def _single(name: str, meaning: str, value: float | None) -> str:
    return _family(name, meaning, {} if value is None else {"": value})


def _labelled(name: str, meaning: str, label: str, values: Mapping[str, float]) -> str:
    return _family(name, meaning, {_labels({label: key}): value for key, value in values.items()})


def _labels(labels: Mapping[str, str]) -> str:
    return "{" + ",".join(f'{name}="{value.translate(ESCAPES)}"' for name, value in labels.items()) + "}"


def _family(name: str, meaning: str, samples: Mapping[str, float]) -> str:
    if not samples:
        return ""
    kind = "counter" if name.endswith("_total") else "gauge"
    header = f"# HELP sightcheck_{name} {meaning}\n# TYPE sightcheck_{name} {kind}\n"
    return header + "".join(f"sightcheck_{name}{labels} {value:.15g}\n" for labels, value in samples.items())
