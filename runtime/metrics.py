"""A device's figures in Prometheus's text format."""

from collections.abc import Mapping
from typing import NamedTuple, get_args

from sightcheck.runtime.prometheus import family, labels
from sightcheck.runtime.report import CameraStatus, Cause, DeviceReport, Refusal, ShiftStatus, Tally

IDENTITY = {"device", "site", "source", "model", "backend"}


class _Figure(NamedTuple):
    name: str
    meaning: str
    value: float | Mapping[str, float | None] | None
    label: str = ""
    """Names the keys of a mapping."""


def render(*devices: tuple[DeviceReport, Tally]) -> str:
    """With several devices, every sample has the label `device`."""
    identities = (report.model_dump(include=IDENTITY, exclude_none=True) for report, _ in devices)
    families: dict[tuple[str, str], dict[str, float | None]] = {
        ("info", "What this device runs."): {labels(identity): 1 for identity in identities}
    }
    for report, totals in devices:
        own = {"device": report.device} if len(devices) > 1 else {}
        for name, meaning, value, label in _figures(report, totals):
            samples = families.setdefault((name, meaning), {})
            if isinstance(value, Mapping):
                samples.update({labels(own | {label: key}): each for key, each in value.items()})
            else:
                samples[labels(own) if own else ""] = value
    return "".join(family(name, meaning, samples) for (name, meaning), samples in families.items())


def _figures(report: DeviceReport, totals: Tally) -> list[_Figure]:
    accuracy, shift, miou = report.accuracy, report.shift, report.miou
    statuses: dict[str, float] = {status: status == shift.status for status in get_args(ShiftStatus)}
    causes: dict[str, float] = {cause: cause == shift.cause for cause in get_args(Cause)}
    refusals: dict[str, float] = {check: check == report.refused for check in get_args(Refusal)}
    camera, rare = report.camera, report.rare.items()
    camera_statuses: dict[str, float] = {each: each == camera.status for each in get_args(CameraStatus) if camera}
    width, height = camera.size if camera and camera.size else (None, None)
    recalls = {name: each.recall.estimate for name, each in rare if each.recall}
    return [
        _Figure("uptime_seconds", "Time since the start.", report.uptime),
        _Figure("bundle_refused", "1 for the check that a new bundle has failed.", refusals, "check"),
        _Figure("temperature_celsius", "Of the hottest sensor.", report.temperature),
        _Figure("camera_status", "1 for the camera's current status.", camera_statuses, "status"),
        _Figure("camera_frames_per_second", "Frames that arrive.", camera.frame_rate if camera else None),
        _Figure("camera_width_pixels", "Width of the last frame.", width),
        _Figure("camera_height_pixels", "Height of the last frame.", height),
        _Figure("frames_total", "Frames scored.", totals.frames),
        _Figure(
            "expected_right_frames_total", "Sum of each frame's probability of being right.", totals.expected_right
        ),
        _Figure("unreadable_frames_total", "Frames that could not be decoded, or were frozen.", totals.unreadable),
        _Figure("dropped_frames_total", "Live frames replaced before they were scored.", totals.dropped),
        _Figure("idle_frames_total", "Frames not scored, as the scene was empty.", totals.idle),
        _Figure("window_frames", "Frames in the window.", report.frames),
        _Figure("window_effective_frames", "Independent observations in the window.", report.effective_frames),
        _Figure("crops_per_frame", "Mean number of crops in a camera frame.", report.crops_per_frame),
        _Figure("probe", "The check of an outside engine.", {report.probe: 1} if report.probe else None, "status"),
        _Figure("accuracy_estimate_ratio", "Estimated accuracy over the window.", accuracy.estimate),
        _Figure("accuracy_low_ratio", "Low end of the accuracy's 90% interval.", accuracy.low),
        _Figure("accuracy_high_ratio", "High end of the accuracy's 90% interval.", accuracy.high),
        _Figure("accuracy_baseline_ratio", "Accuracy measured at export.", accuracy.baseline),
        _Figure("accuracy_floor_ratio", "Lowest acceptable accuracy.", accuracy.floor),
        _Figure("estimator", "The method behind the accuracy.", {accuracy.estimator: 1}, "estimator"),
        _Figure("accuracy_alarm", "1 while the accuracy alarm is raised.", accuracy.alarm),
        _Figure("accuracy_extrapolated", "1 while the frames lie beyond what export saw.", accuracy.extrapolated),
        _Figure("miou_estimate_ratio", "Estimated mean IoU over the window.", miou.estimate if miou else None),
        _Figure("miou_low_ratio", "Low end of the mean IoU's 90% interval.", miou.low if miou else None),
        _Figure("miou_high_ratio", "High end of the mean IoU's 90% interval.", miou.high if miou else None),
        _Figure(
            "shift_frechet_distance", "Distance of the window from the calibration images.", shift.frechet_distance
        ),
        _Figure("shift_status", "1 for the current status.", statuses, "status"),
        _Figure("shift_cause", "1 for the current cause of shift.", causes, "cause"),
        _Figure("precision_ratio", "Estimated precision of a class.", report.precision, "class"),
        _Figure("rare_rate_ratio", "How often a rare class is predicted.", {k: c.rate for k, c in rare}, "class"),
        _Figure("rare_usual_rate_ratio", "How often it should be.", {k: c.usual for k, c in rare}, "class"),
        _Figure("rare_recall_ratio", "Its estimated recall.", recalls, "class"),
        _Figure("rare_alarm", "1 while its rate has collapsed.", {k: c.alarm for k, c in rare}, "class"),
        _Figure("window_broken_frames", "Frames in the window that broke an invariant.", report.broken, "invariant"),
    ]
