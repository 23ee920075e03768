"""A device's figures in Prometheus's text format."""

from typing import get_args

from sightcheck.runtime.prometheus import family, labelled, labels, single
from sightcheck.runtime.report import Cause, DeviceReport, ShiftStatus, Tally


def render(report: DeviceReport, totals: Tally) -> str:
    accuracy, shift, miou = report.accuracy, report.shift, report.miou
    identity = labels(report.model_dump(include={"device", "site", "source", "model", "backend"}, exclude_none=True))
    statuses = {status: status == shift.status for status in get_args(ShiftStatus)}
    causes = {cause: cause == shift.cause for cause in get_args(Cause)}
    families = [
        family("info", "What this device runs.", {identity: 1}),
        single("uptime_seconds", "Time since the start.", report.uptime),
        single("frames_total", "Frames scored.", totals.frames),
        single("expected_right_frames_total", "Sum of each frame's probability of being right.", totals.expected_right),
        single("unreadable_frames_total", "Frames that could not be decoded.", totals.unreadable),
        single("dropped_frames_total", "Live frames replaced before they were scored.", totals.dropped),
        single("window_frames", "Frames in the window.", report.frames),
        single("window_effective_frames", "Independent observations in the window.", report.effective_frames),
        single("accuracy_estimate_ratio", "Estimated accuracy over the window.", accuracy.estimate),
        single("accuracy_low_ratio", "Low end of the accuracy's 90% interval.", accuracy.low),
        single("accuracy_high_ratio", "High end of the accuracy's 90% interval.", accuracy.high),
        single("accuracy_baseline_ratio", "Accuracy measured at export.", accuracy.baseline),
        single("accuracy_floor_ratio", "Lowest acceptable accuracy.", accuracy.floor),
        single("accuracy_alarm", "1 while the accuracy alarm is raised.", accuracy.alarm),
        single("accuracy_extrapolated", "1 while the frames lie beyond what export saw.", accuracy.extrapolated),
        single("miou_estimate_ratio", "Estimated mean IoU over the window.", miou.estimate if miou else None),
        single("miou_low_ratio", "Low end of the mean IoU's 90% interval.", miou.low if miou else None),
        single("miou_high_ratio", "High end of the mean IoU's 90% interval.", miou.high if miou else None),
        single("shift_frechet_distance", "Distance of the window from the calibration images.", shift.frechet_distance),
        labelled("shift_status", "1 for the current status.", "status", statuses),
        labelled("shift_cause", "1 for the current cause of shift.", "cause", causes),
        labelled("precision_ratio", "Estimated precision of a class.", "class", report.precision),
        labelled("window_broken_frames", "Frames in the window that broke an invariant.", "invariant", report.broken),
    ]
    return "".join(families)
