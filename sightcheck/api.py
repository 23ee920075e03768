"""The public API: the command line's verbs, and `Monitor` for a loop of your own."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sightcheck.export.options import Progress
from sightcheck.export.registry import ExportOptions
from sightcheck.fleet.options import AnswerOptions, CollectOptions, FrameOptions, LabelOptions
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.options import takes
from sightcheck.runtime.messages.report import DeviceReport, Report
from sightcheck.runtime.service.options import AcceptOptions, RunOptions
from sightcheck.runtime.session.options import ApproveOptions, DeviceOptions, EstimateOptions

if TYPE_CHECKING:
    from sightcheck.export.doctor.findings import Diagnosis
    from sightcheck.export.evaluation.results import Evaluation
    from sightcheck.fleet.audits.screening import Standing
    from sightcheck.fleet.audits.tools.answers import TakenAnswers
    from sightcheck.runtime.bundle.manifest import Manifest
    from sightcheck.runtime.monitor.hub import Hub
    from sightcheck.runtime.monitor.monitor import Monitor
    from sightcheck.runtime.tasks.frame_result import FrameResult
else:
    # Loaded on first use: most need Numba and ONNX Runtime, which a collector does without.
    _LAZY = {
        "Diagnosis": "export.doctor.findings",
        "Evaluation": "export.evaluation.results",
        "Standing": "fleet.audits.screening",
        "TakenAnswers": "fleet.audits.tools.answers",
        "Hub": "runtime.monitor.hub",
        "Manifest": "runtime.bundle.manifest",
        "Monitor": "runtime.monitor.monitor",
        "FrameResult": "runtime.tasks.frame_result",
    }

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"sightcheck.{_LAZY[name]}"), name)


__all__ = [
    "DeviceReport",
    "Diagnosis",
    "Evaluation",
    "FrameResult",
    "Hub",
    "Manifest",
    "Monitor",
    "Report",
    "SightcheckError",
    "Standing",
    "TakenAnswers",
    "accept_view",
    "approve",
    "audit_answers",
    "audit_frames",
    "audit_labels",
    "audit_merge",
    "collect",
    "doctor",
    "estimate",
    "evaluate",
    "export",
    "run",
]


@takes(ExportOptions)
def export(
    model: Path | str,
    data: Path | str | Sequence[Path | str] = (),
    out: Path | str = "bundle",
    *,
    unlabelled: Path | str | Sequence[Path | str] = (),
    progress: Progress = lambda *_: None,
    **options: Any,
) -> Manifest:
    """Write a bundle for an ONNX model, from one or more sets of labelled images that it was not trained on.

    With `unlabelled` folders, videos or cameras in their place, the bundle gives no estimate.
    Preprocessing and classes that are None come from the model's metadata, or the config files beside it.
    """
    from sightcheck.export.dataset import Sources
    from sightcheck.export.pipeline import export_bundle

    labelled, watched = ([each] if isinstance(each, Path | str) else each for each in (data, unlabelled))
    sources, specs = Sources(dict.fromkeys(map(Path, labelled))), list(map(str, watched))
    return export_bundle(Path(model), sources, specs, Path(out), ExportOptions(**options), progress)


@takes(EstimateOptions)
def estimate(
    bundle: Path | str, *sources: Path | str, on_report: Callable[[Report], None] = lambda report: None, **options: Any
) -> list[Report]:
    """One report for each source, over all its frames. A camera is watched for `seconds`."""
    from sightcheck.runtime.session.estimate import estimate_each

    reports = []
    for report in estimate_each(Path(bundle), list(map(str, sources)), EstimateOptions(**options)):
        on_report(report)
        reports.append(report)
    return reports


@takes(ApproveOptions)
def approve(bundle: Path | str, source: Path | str, name: str, **options: Any) -> Path:
    """Record a source's unlabelled frames as a normal condition for this bundle. Returns the file that keeps it."""
    from sightcheck.runtime.session.approve import approve_condition

    return approve_condition(Path(bundle), str(source), name, ApproveOptions(**options))


@takes(RunOptions)
def run(
    bundle: Path | str | None = None,
    *sources: Path | str,
    cameras: Mapping[str, Mapping[str, Any]] | None = None,
    on_report: Callable[[DeviceReport], None] = lambda report: None,
    stop: threading.Event | None = None,
    reload: threading.Event | None = None,
    systemd: bool = False,
    **options: Any,
) -> None:
    """Monitor cameras, each as a device, or recordings, or a folder's new files, until they end or `stop` is set.

    In place of `sources`, `cameras` gives each one's settings by its name, as the tables of a settings file do.
    """
    from sightcheck.runtime.service.run import run_devices

    stop, reload = stop or threading.Event(), reload or threading.Event()
    folder, specs = None if bundle is None else Path(bundle), list(map(str, sources))
    run_devices(folder, specs, cameras, RunOptions(**options), on_report, stop, reload, systemd)


@takes(AcceptOptions)
def accept_view(**options: Any) -> None:
    """Have the device that keeps its `state` there take what it shows from now on as its usual view."""
    from sightcheck.runtime.service.view_request import leave_request

    leave_request(AcceptOptions(**options))


@takes(DeviceOptions)
def evaluate(
    bundle: Path | str,
    *data: Path | str,
    against: Path | str | None = None,
    out: Path | str | None = None,
    progress: Progress = lambda *_: None,
    **options: Any,
) -> list[Evaluation]:
    """The truth beside every estimate and calibrator, for each labelled set. `out` gets an HTML report.

    `against` is an older bundle, with which each set compares this one.
    """
    from sightcheck.export.evaluate import evaluate_sets

    report, other = (Path(path) if path else None for path in (out, against))
    return evaluate_sets(Path(bundle), list(map(Path, data)), report, progress, DeviceOptions(**options).device, other)


@takes(DeviceOptions)
def doctor(bundle: Path | str | None = None, **options: Any) -> Diagnosis:
    """What is installed, and how each backend and CUDA kernel compares with the CPU. See its `passed`."""
    from sightcheck.export.doctor.pipeline import diagnose

    return diagnose(Path(bundle) if bundle else None, DeviceOptions(**options).device)


@takes(CollectOptions)
def collect(
    *,
    on_serving: Callable[[str], None] = lambda address: None,
    stop: threading.Event | None = None,
    systemd: bool = False,
    **options: Any,
) -> None:
    """Store and show a fleet's reports until `stop` is set. Without `mqtt`, it runs a broker on loopback."""
    from sightcheck.fleet.service import run_collector

    run_collector(CollectOptions(**options), on_serving, stop or threading.Event(), systemd)


def audit_merge(labels: Path | str, out: Path | str) -> list[Standing]:
    """Write the consensus of a crowd's labels or boxes. Returns its workers, the best first."""
    from sightcheck.fleet.audits.merge import merge_file

    return merge_file(Path(labels), Path(out))


@takes(LabelOptions)
def audit_labels(out: Path | str, **options: Any) -> tuple[int, int]:
    """Write a collector's labelled frames as a folder. Returns how many were written, and how many are labelled."""
    from sightcheck.fleet.audits.label_export import write_labels

    return write_labels(Path(out), LabelOptions(**options))


@takes(FrameOptions)
def audit_frames(out: Path | str, **options: Any) -> int:
    """Write a collector's waiting frames as a folder for a labelling tool. Returns how many."""
    from sightcheck.fleet.audits.tools.frames import write_frames

    return write_frames(Path(out), FrameOptions(**options))


@takes(AnswerOptions)
def audit_answers(file: Path | str, **options: Any) -> TakenAnswers:
    """Take a labelling tool's export of those frames: a file, a folder or a zip archive."""
    from sightcheck.export.audit_answers import read_answers
    from sightcheck.fleet.audits.tools.answers import take_answers

    return take_answers(read_answers(Path(file)), AnswerOptions(**options))
