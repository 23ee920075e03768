"""When a report was made, even if its device's clock is wrong."""

from collections.abc import Sequence

from sightcheck.fleet.arrivals import Fields, Incoming, seconds_of
from sightcheck.runtime.common.clock import EARLIEST_CLOCK

TOLERANCE_SECONDS = 60.0
CURRENT_SECONDS = 300.0
"""A report that is older on arrival counts as backlog."""


def date(reports: Sequence[Incoming], started: float | None) -> float:
    """Set the times of one boot's reports. Takes and returns the latest moment at which that boot can have begun."""
    for report in reports:
        latest = report.received - report.wait.seconds
        earliest = latest - TOLERANCE_SECONDS if report.wait.exact else EARLIEST_CLOCK
        if not earliest <= report.time <= latest + TOLERANCE_SECONDS:
            report.time, report.by_uptime = latest, not report.wait.exact
        report.time = min(report.time, latest)

    bound = min(report.time - report.fields.uptime for report in reports)
    # A small gain is not worth dating the boot's stored reports again.
    if started is None or bound < started - TOLERANCE_SECONDS:
        started = bound
    for report in reports:
        if report.by_uptime:
            report.time = min(report.time, started + report.fields.uptime)
    return started


def trouble_since(report: Fields, time: float) -> float | None:
    """When its trouble began, moved as the report's own clock was to give `time`."""
    if not (report.trouble and report.trouble.since):
        return None
    correction = time - seconds_of(report.time)
    since = seconds_of(report.trouble.since) + (correction if abs(correction) > TOLERANCE_SECONDS else 0)
    return min(max(since, 0), time)
