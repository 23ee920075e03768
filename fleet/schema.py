"""The tables that reports fill. Times are seconds since 1970 in UTC, and `time` is when a report was made."""

import unicodedata
from typing import Any, get_args

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, Text, false

from sightcheck.runtime.messages.report import TroubleKind

metadata = MetaData()

SERIAL = BigInteger().with_variant(Integer, "sqlite")
"""SQLite numbers rows by itself only in a column declared INTEGER."""
RATIO = ("numerator", "denominator", "below", "above")
"""A figure's sums. Over the denominator, the others give its estimate, and its interval's reach down and up."""
TROUBLE_COUNTS = {kind: f"{kind}_troubles" for kind in get_args(TroubleKind)}
"""For each kind of trouble, the worst first, the column that counts an hour's reports with it."""
EVERY_MINUTE = 2**60 - 1


def folded(text: str) -> str:
    """The form in which names are searched: one case, and one way to write each letter."""
    return unicodedata.normalize("NFKC", text).casefold()


def _report_columns() -> list[Column[Any]]:
    return [
        Column("boot", Text, nullable=False),
        Column("sequence", BigInteger, nullable=False),
        Column("time", Double, nullable=False),
        Column("current", Boolean, nullable=False),  # False if it came from a backlog
        Column("model", Text, nullable=False),
        Column("estimate", Double),
        Column("low", Double),
        Column("high", Double),
        Column("alarm", Boolean, nullable=False),
        Column("status", Text, nullable=False),
        Column("cause", Text),
        Column("trouble", Text),  # its kind
        Column("trouble_cause", Text),
        Column("trouble_since", Double),
    ]


devices = Table(
    "devices",
    metadata,
    Column("device", Text, primary_key=True),
    *_report_columns(),
    Column("last_contact", Double, nullable=False),  # a backlog renews this, but not `time`
    Column("site", Text),
    Column("report_every", Double),
    Column("max_silence", Double),
    Column("outbox_dropped", BigInteger, nullable=False),
    Column("frames", BigInteger, nullable=False),
    Column("effective_frames", BigInteger, nullable=False),
    Column("baseline", Double),
    Column("floor", Double),
    Column("extrapolated", Boolean, nullable=False),
    Column("task", Text),  # null if the report names none
    Column("figures", Text),  # JSON: by name, the estimate, low and high of each further figure that is known
    Column("collapsed", Text),  # the rare classes with a rate alarm
    Column("refused", Text),  # the check that a new bundle has failed
    Column("candidate", Text),  # JSON: a `ReportedCandidate`
    Column("unused_gpu", Text),  # why a GPU that was found is not used
    Column("retired", Boolean, nullable=False, server_default=false()),  # until a newer report comes
    Column("folded_name", Text, nullable=False, server_default=""),  # SQLite folds the case of ASCII alone
    Column("replaced", Text),  # the model that it ran before this one
    Column("replaced_at", Double),
    Column("shared_name", Double),  # when two runs were last heard under this name at once
    Column("body", Text, nullable=False),
)
"""Each device's newest report."""

reports = Table(
    "reports",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("device", Text, nullable=False),
    *_report_columns(),
    Column("received", Double, nullable=False),
    Column("by_uptime", Boolean, nullable=False),  # True if `time` is the boot's start plus the report's uptime
    Column("body", Text, nullable=False),  # the JSON as the device wrote it
    Index("reports_by_device", "device", "time", "id"),
)
"""Every report once, until it is old enough to be deleted."""

hours = Table(
    "hours",
    metadata,
    Column("device", Text, primary_key=True),
    Column("hour", BigInteger, primary_key=True),  # its start
    Column("model", Text, primary_key=True),
    Column("reports", BigInteger, nullable=False),
    Column("alarms", BigInteger, nullable=False),  # reports with the alarm up
    Column("shifted", BigInteger, nullable=False),  # reports with that status
    Column("frames", BigInteger, nullable=False),
    *(Column(name, Double, nullable=False) for name in RATIO),  # of the accuracy
    Column("unreadable", BigInteger, nullable=False),
    Column("dropped", BigInteger, nullable=False),
    Column("idle", BigInteger, nullable=False, server_default="0"),
    *(Column(name, BigInteger, nullable=False, server_default="0") for name in TROUBLE_COUNTS.values()),
    Column("minutes", BigInteger, nullable=False, server_default=str(EVERY_MINUTE)),  # bit N: a report in minute N
    Column("cause", Text),  # this and the next two: the last one to arrive
    Column("baseline", Double),
    Column("floor", Double),
    sqlite_with_rowid=False,
)
"""Sums of `since_last`, added as reports arrive and kept for good."""

hour_figures = Table(
    "hour_figures",
    metadata,
    *(Column(column.name, column.type, primary_key=True) for column in hours.primary_key),
    Column("figure", Text, primary_key=True),
    *(Column(name, Double, nullable=False) for name in RATIO),
    sqlite_with_rowid=False,
)
"""The same for each figure beside the accuracy."""

comparisons = Table(
    "comparisons",
    metadata,
    Column("site", Text, primary_key=True),  # empty for devices without one
    Column("old_model", Text, primary_key=True),
    Column("new_model", Text, primary_key=True),
    Column("paired", Boolean, primary_key=True),  # on the same frames, and not before and after a rollout
    Column("cameras", BigInteger, nullable=False),
    Column("evidence", BigInteger, nullable=False),  # the frames, or the cameras' hours, that were compared
    Column("estimate", Double),  # the new model's accuracy less the old one's
    Column("low", Double),
    Column("high", Double),
    Column("early", Boolean, nullable=False),  # True until some camera has run the new model for a day
    Column("audited", Boolean, nullable=False),
    Column("label_free", Text),  # JSON: a paired figure without its audits
    Column("relabelled", Double, nullable=False, server_default="0"),  # when the label of one of its frames changed
    Column("time", Double, nullable=False),  # of the site's latest change of model, or of the last paired figure
    Column("computed", Double, nullable=False),
)
"""Two model versions on the same cameras of one site. It is kept when neither runs there any more."""

boots = Table(
    "boots",
    metadata,
    Column("key", Text, primary_key=True),  # BOOT/DEVICE
    Column("sequences", Text, nullable=False),  # JSON: [first, last] ranges
    Column("started", Double),  # the latest moment at which the boot can have begun
    Column("by_uptime", Boolean),  # whether any of its reports was dated from `started`
    sqlite_with_rowid=False,
)
"""Which reports have been counted. It outlives them, so that a late duplicate is still known."""

watch = Table(
    "watch",
    metadata,
    Column("checked", Double, nullable=False),  # when a collector last checked the fleet
    Column("heard", Double, nullable=False),  # when one last did so while it heard the broker
    Column("deaf_since", Double, nullable=False, server_default="0"),  # when the last outage began
    Column("hearing_since", Double, nullable=False),  # when it ended
    Column("outage_announced", Boolean, nullable=False),
    Column("gathering", JSON, nullable=False),  # the groups that wait for more devices
)
"""One row, whose lock lets one collector check at a time."""

set_aside = Table(
    "set_aside",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("received", Double, nullable=False),
    Column("topic", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("excerpt", Text, nullable=False),
)
"""The latest messages that were no usable report."""
