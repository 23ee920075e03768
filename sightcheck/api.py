"""The public API: the command line's verbs, and `Monitor` for a loop of your own."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sightcheck.export.classification.options import MethodOptions
from sightcheck.fleet.options import CollectOptions, LabelOptions
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.options import takes
from sightcheck.runtime.messages.method_names import DEFAULT
from sightcheck.runtime.messages.report import DeviceReport, Report
from sightcheck.runtime.service.options import RunOptions
from sightcheck.runtime.session.options import ApproveOptions, EstimateOptions

if TYPE_CHECKING:
    from sightcheck.export.doctor.findings import Diagnosis
    from sightcheck.export.evaluation.results import Evaluation
    from sightcheck.fleet.audits.screening import Standing
    from sightcheck.runtime.bundle.manifest import Manifest, Precision
    from sightcheck.runtime.frames.resize import Interpolation, Resize
    from sightcheck.runtime.monitor.hub import Hub
    from sightcheck.runtime.monitor.monitor import Monitor
    from sightcheck.runtime.tasks.frame_result import FrameResult
else:
    # Loaded on first use: most need Numba and ONNX Runtime, which a collector does without.
    _LAZY = {
        "Diagnosis": "export.doctor.findings",
        "Evaluation": "export.evaluation.results",
        "Standing": "fleet.audits.screening",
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
    "approve",
    "audit_labels",
    "audit_merge",
    "collect",
    "doctor",
    "estimate",
    "evaluate",
    "export",
    "run",
]


def _path(place: Path | str | None) -> Path | None:
    return None if place is None else Path(place)


def export(
    model: Path | str,
    data: Path | str,
    out: Path | str,
    *,
    classes: Path | str | None = None,
    mean: tuple[float, float, float] | None = None,
    std: tuple[float, float, float] | None = None,
    size: tuple[int, int] | None = None,
    rescale: float | None = None,
    bgr: bool | None = None,
    resize: Resize | None = None,
    crop: float | None = None,
    interpolation: Interpolation | None = None,
    reduce_labels: bool | None = None,
    model_config: bool = True,
    train_data: Path | str | None = None,
    rules: Path | str | None = None,
    mix: Mapping[str, float | str] | None = None,
    watch: Sequence[str] = (),
    effort: float = 1,
    precision: Precision = "fp32",
    max_loss: float = 2,
    engine: Path | str | None = None,
    compare: bool = False,
    estimator: str = DEFAULT,
    calibrator: str | None = MethodOptions.calibrator,
    reclassify: bool = False,
    tolerance: float | None = None,
    companions: tuple[Path | str, Path | str] | None = None,
    icos_confidence: float = MethodOptions.icos_confidence,
    icos_support: int = MethodOptions.icos_support,
    icos_trees: int = MethodOptions.icos_trees,
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> Manifest:
    """Write a bundle for an ONNX classifier or segmenter, from labelled images that it was not trained on.

    Preprocessing and classes that are None come from the model's metadata, or the config files beside it.
    """
    from sightcheck.export.classification.mix import LiveMix
    from sightcheck.export.engine import EngineBuilder
    from sightcheck.export.graphs.precision import Converter
    from sightcheck.export.pipeline import export_bundle
    from sightcheck.export.preprocessing.stated import Settings

    builder = None if engine is None else EngineBuilder(engine)
    manifest = export_bundle(
        Path(model),
        Path(data),
        Path(out),
        classes_file=_path(classes),
        flags=Settings(size, resize, crop, interpolation, rescale, mean, std, bgr, reduce_labels),
        model_config=model_config,
        train_data=_path(train_data),
        rules_file=_path(rules),
        mix=LiveMix(mix or {}, [watch] if isinstance(watch, str) else watch),
        effort=effort,
        converter=Converter(precision, max_loss),
        methods=MethodOptions(
            compare, estimator, calibrator, reclassify, tolerance, companions, icos_confidence, icos_support, icos_trees
        ),
        progress=progress,
    )
    if builder:
        builder.build(Path(out))
    return manifest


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
    bundle: Path | str,
    *sources: Path | str,
    on_report: Callable[[DeviceReport], None] = lambda report: None,
    stop: threading.Event | None = None,
    reload: threading.Event | None = None,
    systemd: bool = False,
    **options: Any,
) -> None:
    """Monitor cameras, each as a device, or recordings, or a folder's new files, until they end or `stop` is set."""
    from sightcheck.runtime.service.run import run_devices

    stop, reload = stop or threading.Event(), reload or threading.Event()
    run_devices(Path(bundle), list(map(str, sources)), RunOptions(**options), on_report, stop, reload, systemd)


def evaluate(
    bundle: Path | str,
    *data: Path | str,
    out: Path | str | None = None,
    device: Path | str | None = None,
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> list[Evaluation]:
    """The truth beside every estimate and calibrator, for each labelled set. `out` gets an HTML report."""
    from sightcheck.export.evaluate import evaluate_sets

    return evaluate_sets(Path(bundle), list(map(Path, data)), _path(out), progress, device)


def doctor(bundle: Path | str | None = None, *, device: Path | str | None = None) -> Diagnosis:
    """What is installed, and how each backend and CUDA kernel compares with the CPU. See its `passed`."""
    from sightcheck.export.doctor.pipeline import diagnose

    return diagnose(_path(bundle), device)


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
