"""A device's figures in Prometheus's text format."""

from collections.abc import Mapping
from typing import NamedTuple, get_args

from sightcheck.runtime.messages.figures import ACCURACY, title_of
from sightcheck.runtime.messages.report import (
    CameraStatus,
    Cause,
    DeviceReport,
    Refusal,
    ShiftStatus,
    Tally,
    TroubleKind,
)
from sightcheck.runtime.net.prometheus_text import Reading, exposition, interval_readings

IDENTITY = {"device", "site", "source", "model", "backend"}


class _Metric(NamedTuple):
    name: str
    meaning: str
    value: float | Mapping[str, float | None] | None
    label: str = ""
    """The label whose values are the keys of a mapping."""


def render(*devices: tuple[DeviceReport, Tally, int]) -> str:
    """Each comes with the results that its listeners have lost. With several, every sample has the label `device`."""
    readings = []
    for report, totals, lost_results in devices:
        own = {"device": report.device} if len(devices) > 1 else {}
        identity = report.model_dump(include=IDENTITY, exclude_none=True)
        readings.append(Reading("info", "What this device runs.", 1, identity))
        for name, figure in {ACCURACY: report.accuracy, **report.figures}.items():
            readings += interval_readings(name, title_of(name), (figure.estimate, figure.low, figure.high), own)
        for name, meaning, value, label in _metrics(report, totals, lost_results):
            if isinstance(value, Mapping):
                readings += [Reading(name, meaning, each, own | {label: key}) for key, each in value.items()]
            else:
                readings.append(Reading(name, meaning, value, own))
    return exposition(readings)


def _metrics(report: DeviceReport, totals: Tally, lost_results: int) -> list[_Metric]:
    accuracy, shift = report.accuracy, report.shift
    statuses: dict[str, float] = {status: status == shift.status for status in get_args(ShiftStatus)}
    causes: dict[str, float] = {cause: cause == shift.cause for cause in get_args(Cause)}
    refusals: dict[str, float] = {check: check == report.refused for check in get_args(Refusal)}
    camera, rare = report.camera, report.rare.items()
    camera_statuses: dict[str, float] = {each: each == camera.status for each in get_args(CameraStatus) if camera}
    width, height = camera.size if camera and camera.size else (None, None)
    recalls = {name: each.recall.estimate for name, each in rare if each.recall}
    trouble, unused_gpu = report.trouble, {str(report.unused_gpu): 1} if report.unused_gpu else None
    kinds: dict[str, float] = {kind: trouble is not None and kind == trouble.kind for kind in get_args(TroubleKind)}
    return [
        _Metric("uptime_seconds", "Time since the start.", report.uptime),
        _Metric("trouble", "1 for the kind of the worst thing that needs a person.", kinds, "kind"),
        _Metric("trouble_cause", "1 for its cause.", {trouble.cause: 1} if trouble else None, "cause"),
        _Metric("trouble_since_timestamp_seconds", "When it began.", trouble.since.timestamp() if trouble else None),
        _Metric("bundle_refused", "1 for the check that a new bundle has failed.", refusals, "check"),
        _Metric("unused_gpu", "1 for the reason why a GPU that was found is not used.", unused_gpu, "reason"),
        _Metric("temperature_celsius", "Of the hottest sensor.", report.temperature),
        _Metric("camera_status", "1 for the camera's current status.", camera_statuses, "status"),
        _Metric("camera_frames_per_second", "Frames that arrive.", camera.frame_rate if camera else None),
        _Metric("camera_width_pixels", "Width of the last frame.", width),
        _Metric("camera_height_pixels", "Height of the last frame.", height),
        _Metric("frames_total", "Frames scored.", totals.frames),
        _Metric(
            "expected_right_frames_total", "Sum of each frame's probability of being right.", totals.expected_right
        ),
        _Metric("unreadable_frames_total", "Frames that could not be decoded, or were frozen.", totals.unreadable),
        _Metric("dropped_frames_total", "Live frames replaced before they were scored.", totals.dropped),
        _Metric("idle_frames_total", "Frames not scored, as the scene was empty.", totals.idle),
        _Metric("still_frames_total", "Scored frames that took the last answer, as nothing had moved.", totals.still),
        _Metric("lost_results_total", "Results that a slow listener or an absent broker did not get.", lost_results),
        _Metric("window_frames", "Frames in the window.", report.frames),
        _Metric("window_effective_frames", "Independent observations in the window.", report.effective_frames),
        _Metric("crops_per_frame", "Mean number of crops in a camera frame.", report.crops_per_frame),
        _Metric("probe", "The check of an outside engine.", {report.probe: 1} if report.probe else None, "status"),
        _Metric("accuracy_baseline_ratio", "Accuracy measured at export.", accuracy.baseline),
        _Metric("accuracy_floor_ratio", "Lowest acceptable accuracy.", accuracy.floor),
        _Metric("estimator", "The method behind the accuracy.", {accuracy.estimator: 1}, "estimator"),
        _Metric("accuracy_alarm", "1 while the accuracy alarm is raised.", accuracy.alarm),
        _Metric("accuracy_extrapolated", "1 while the frames lie beyond what export saw.", accuracy.extrapolated),
        _Metric(
            "shift_frechet_distance", "Distance of the window from the calibration images.", shift.frechet_distance
        ),
        _Metric("shift_status", "1 for the current status.", statuses, "status"),
        _Metric("shift_cause", "1 for the current cause of shift.", causes, "cause"),
        _Metric("precision_ratio", "Estimated precision of a class.", report.precision, "class"),
        _Metric("rare_rate_ratio", "How often a rare class is predicted.", {k: c.rate for k, c in rare}, "class"),
        _Metric("rare_usual_rate_ratio", "How often it should be.", {k: c.usual for k, c in rare}, "class"),
        _Metric("rare_recall_ratio", "Its estimated recall.", recalls, "class"),
        _Metric("rare_alarm", "1 while its rate has collapsed.", {k: c.alarm for k, c in rare}, "class"),
        _Metric("window_broken_frames", "Frames in the window that broke an invariant.", report.broken, "invariant"),
    ]
