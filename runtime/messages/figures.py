"""A report's figures by name, found by their form, so that no reader need know which task gave them."""

from collections.abc import Mapping
from typing import Any

ACCURACY = "accuracy"
BY_CLASS = ("precision", "iou")
"""The fields that hold a figure for each class."""
INTERVAL = frozenset(("estimate", "low", "high"))
TITLES = {"miou": "mIoU", "f1": "F1"}
"""Of the figures that people do not call by their name."""
MEASURES = {"detection": "f1"}
"""What a task's `accuracy` is, where that is not the share of right answers."""


def further_figures(report: Mapping[str, Any]) -> dict[str, Any]:
    """The intervals beside the accuracy: those in the report itself, and in the field that is named for its task."""
    own = report.get(str(report.get("task")))
    fields = {name: field for name, field in report.items() if type(field) is dict and name not in BY_CLASS}
    fields |= own if isinstance(own, dict) else {}
    fields.pop(ACCURACY, None)
    return {name: field for name, field in fields.items() if isinstance(field, dict) and field.keys() == INTERVAL}


def measure_of(task: str | None) -> str:
    return MEASURES.get(task or "", ACCURACY)


def title_of(figure: str) -> str:
    return TITLES.get(figure, figure)
