"""Keeping a report small on a metered link, however many classes the model has."""

from bisect import bisect_right

from sightcheck.runtime.report import DeviceReport


def shorten(report: DeviceReport, size: int) -> DeviceReport:
    """Leave the best classes out of `precision` and `iou` until it has `size` bytes. All else stays, even beyond."""
    if len(report.model_dump_json().encode()) <= size:
        return report
    tables = {"precision": report.precision} | ({"iou": report.iou} if report.iou else {})
    figures = report.precision | (report.iou or {})
    weakest_first = sorted(figures, key=figures.__getitem__)

    def keeping(count: int) -> DeviceReport:
        names = weakest_first[:count]
        kept = {field: {name: table[name] for name in names if name in table} for field, table in tables.items()}
        return report.model_copy(update=kept | {"classes_left_out": len(figures) - count})

    too_many = bisect_right(range(len(figures)), size, key=lambda count: len(keeping(count).model_dump_json().encode()))
    return keeping(max(too_many - 1, 0))
