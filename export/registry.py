"""The tasks that export knows, by the runtime's names for them, and all of export's options."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from sightcheck.export.classification.options import ClassifierOptions
from sightcheck.export.detection.options import DetectorOptions
from sightcheck.export.options import FitOptions

if TYPE_CHECKING:
    from sightcheck.export.exporter import Exporter

TASK_OPTIONS: dict[str, type[FitOptions]] = {
    "classification": ClassifierOptions,
    "segmentation": FitOptions,
    "detection": DetectorOptions,
}
"""Each task has a folder of its name, whose `exporter.py` holds its `EXPORTER`."""


class ExportOptions(*(group for group in TASK_OPTIONS.values() if group is not FitOptions), FitOptions):  # type: ignore[misc]
    """Every task's options, since the task is only known once the model is read."""


def exporter_for(task: str) -> "Exporter":
    """Loaded on first use, so that `--help` needs no fitting library."""
    exporter: Exporter = resolve_name(f"{__package__}.{task}.exporter:EXPORTER")
    return exporter


def exporters() -> list["Exporter"]:
    return list(map(exporter_for, TASK_OPTIONS))
