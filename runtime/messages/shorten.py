"""Keeping a report small on a metered link, however many classes the model has."""

from bisect import bisect_right

from sightcheck.runtime.messages.figures import BY_CLASS
from sightcheck.runtime.messages.report import DeviceReport


def shorten(report: DeviceReport, size: int) -> DeviceReport:
    """Leave the best classes out of the figures by class until the report has `size` bytes. All else stays."""
    if len(report.model_dump_json().encode()) <= size:
        return report
    tables = {field: table for field in BY_CLASS if (table := getattr(report, field))}
    figures = {name: figure for table in tables.values() for name, figure in table.items()}
    weakest_first = sorted(figures, key=figures.__getitem__)

    def keeping(count: int) -> DeviceReport:
        names = weakest_first[:count]
        kept = {field: {name: table[name] for name in names if name in table} for field, table in tables.items()}
        return report.model_copy(update=kept | {"classes_left_out": len(figures) - count})

    too_many = bisect_right(range(len(figures)), size, key=lambda count: len(keeping(count).model_dump_json().encode()))
    return keeping(max(too_many - 1, 0))
