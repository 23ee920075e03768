"""The public API: the command line's verbs, and `Monitor` for a loop of your own."""

from __future__ import annotations

import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from sightcheck.export.methods.options import MethodOptions
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.idle.options import Counting, Region
from sightcheck.runtime.methods.choices import REVIEW_LIMIT, Choices
from sightcheck.runtime.methods.names import DEFAULT
from sightcheck.runtime.overlays.options import OVERLAY_LIMIT, OVERLAY_SECONDS, Overlays
from sightcheck.runtime.report import DeviceReport, Report
from sightcheck.runtime.span import DEFAULT_FRAMES, DEFAULT_SECONDS, FOLLOW_SECONDS, Span
from sightcheck.runtime.state import (
    DEFAULT_KEEP_DAYS,
    DEFAULT_KEEP_IMAGES_DAYS,
    DEFAULT_OUTBOX_SIZE,
    DEFAULT_REPORT_BYTES,
)

if TYPE_CHECKING:
    from sightcheck.export.doctor.findings import Diagnosis
    from sightcheck.export.evaluation.results import Evaluation
    from sightcheck.fleet.audits.screening import Standing
    from sightcheck.runtime.bundle import Manifest, Precision
    from sightcheck.runtime.framing import Interpolation, Resize
    from sightcheck.runtime.loop.hub import Hub
    from sightcheck.runtime.monitor import Monitor
    from sightcheck.runtime.results import FrameResult
else:
    # Loaded on first use: most need Numba and ONNX Runtime, which a collector does without.
    _LAZY = {
        "Diagnosis": "export.doctor.findings",
        "Evaluation": "export.evaluation.results",
        "Standing": "fleet.audits.screening",
        "Hub": "runtime.loop.hub",
        "Manifest": "runtime.bundle",
        "Monitor": "runtime.monitor",
        "FrameResult": "runtime.results",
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
    from sightcheck.export.engine import EngineBuilder
    from sightcheck.export.mix import LiveMix
    from sightcheck.export.pipeline import export_bundle
    from sightcheck.export.precision import Converter
    from sightcheck.export.settings.stated import Settings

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


def estimate(
    bundle: Path | str,
    *sources: Path | str,
    device: Path | str | None = None,
    floor: float | None = None,
    frames: Path | str | None = None,
    overlays: Path | str | None = None,
    seconds: float = 10,
    background: Path | str | None = None,
    region: Region | None = None,
    state: Path | str | None = None,
    estimator: str = DEFAULT,
    vote: bool = False,
    review: Path | str | None = None,
    review_limit: int = REVIEW_LIMIT,
    on_report: Callable[[Report], None] = lambda report: None,
) -> list[Report]:
    """One report for each source, over all its frames. A camera is watched for `seconds`."""
    from sightcheck.runtime.recordings import estimate_each

    reports, choices = [], Choices(estimator, vote, review, review_limit)
    for report in estimate_each(
        Path(bundle),
        list(map(str, sources)),
        device,
        floor,
        _path(frames),
        seconds,
        choices,
        _path(overlays),
        Counting(background, region),
        _path(state),
    ):
        on_report(report)
        reports.append(report)
    return reports


def approve(
    bundle: Path | str,
    source: Path | str,
    name: str,
    *,
    state: Path | str | None = None,
    seconds: float = 300,
    background: Path | str | None = None,
    region: Region | None = None,
) -> Path:
    """Record a source's unlabelled frames as a normal condition for this bundle. Returns the file that keeps it."""
    from sightcheck.runtime.approval import approve_condition

    return approve_condition(Path(bundle), str(source), name, state, seconds, Counting(background, region))


def evaluate(
    bundle: Path | str,
    *data: Path | str,
    out: Path | str | None = None,
    device: Path | str | None = None,
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> list[Evaluation]:
    """The truth beside every estimate and calibrator, for each labelled set. `out` gets an HTML report."""
    from sightcheck.export.evaluation.pipeline import evaluate_sets

    return evaluate_sets(Path(bundle), list(map(Path, data)), _path(out), progress, device)


def run(
    bundle: Path | str,
    *sources: Path | str,
    on_report: Callable[[DeviceReport], None] = lambda report: None,
    stop: threading.Event | None = None,
    reload: threading.Event | None = None,
    systemd: bool = False,
    device: Path | str | None = None,
    id: str | None = None,
    camera_id: Sequence[str] = (),
    camera_mqtt: Sequence[str] = (),
    site: str | None = None,
    mqtt: str | None = None,
    mqtt_ca: Path | str | None = None,
    mqtt_cert: Path | str | None = None,
    mqtt_key: Path | str | None = None,
    state: Path | str | None = None,
    outbox_size: int = DEFAULT_OUTBOX_SIZE,
    report_bytes: int = DEFAULT_REPORT_BYTES,
    audit_budget: int = 0,
    max_silence: float | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    token: str | None = None,
    report_every: float = 60,
    window: int = DEFAULT_FRAMES,
    max_age: float | None = None,
    floor: float | None = None,
    loop: bool = False,
    follow: bool = False,
    once: bool = False,
    background: Path | str | None = None,
    region: Region | None = None,
    trigger: bool = False,
    estimator: str = DEFAULT,
    vote: bool = False,
    review: Path | str | None = None,
    review_limit: int = REVIEW_LIMIT,
    frames: Path | str | None = None,
    overlays: Path | str | None = None,
    overlay_every: float = OVERLAY_SECONDS,
    overlay_limit: int = OVERLAY_LIMIT,
) -> None:
    """Monitor cameras, each as a device, or recordings, or a folder's new files, until they end or `stop` is set."""
    from sightcheck.runtime.delivery import Route
    from sightcheck.runtime.device import Identity
    from sightcheck.runtime.mqtt import Tls
    from sightcheck.runtime.service import run_devices
    from sightcheck.runtime.settings import Settings

    if max_age is None:
        max_age = FOLLOW_SECONDS if follow or once else DEFAULT_SECONDS
    settings = Settings(
        identity=Identity(socket.gethostname() if id is None else id, site, report_every, max_silence),
        camera_ids=[camera_id] if isinstance(camera_id, str) else camera_id,
        camera_mqtt=[camera_mqtt] if isinstance(camera_mqtt, str) else camera_mqtt,
        profile=device,
        host=host,
        port=port,
        token=token,
        route=Route(
            mqtt, Tls(mqtt_ca, mqtt_cert, mqtt_key), _path(state), outbox_size, audit_budget, once, report_bytes
        ),
        span=Span(window, max_age),
        floor=floor,
        loop=loop,
        counting=Counting(background, region, trigger),
        follow=follow or once,
        once=once,
        systemd=systemd,
        frames_file=_path(frames),
        overlays=Overlays(_path(overlays), overlay_every, overlay_limit),
        choices=Choices(estimator, vote, review, review_limit),
    )
    stop, reload = stop or threading.Event(), reload or threading.Event()
    run_devices(Path(bundle), list(map(str, sources)), settings, on_report, stop, reload)


def doctor(bundle: Path | str | None = None, *, device: Path | str | None = None) -> Diagnosis:
    """What is installed, and how each backend and CUDA kernel compares with the CPU. See its `passed`."""
    from sightcheck.export.doctor.pipeline import diagnose

    return diagnose(_path(bundle), device)


def collect(
    *,
    stop: threading.Event | None = None,
    systemd: bool = False,
    mqtt: str | None = None,
    mqtt_ca: Path | str | None = None,
    mqtt_cert: Path | str | None = None,
    mqtt_key: Path | str | None = None,
    broker_port: int = 1883,
    group: str | None = None,
    db: str | None = None,
    keep_days: float = DEFAULT_KEEP_DAYS,
    keep_images_days: float = DEFAULT_KEEP_IMAGES_DAYS,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    webhook: str | list[str] | None = None,
    alert_wait: float = 60,
    on_serving: Callable[[str], None] = lambda address: None,
) -> None:
    """Store and show a fleet's reports until `stop` is set. Without `mqtt`, it runs a broker on loopback."""
    from sightcheck.fleet.service import Settings, run_collector
    from sightcheck.runtime.mqtt import Tls

    settings = Settings(
        mqtt=mqtt,
        tls=Tls(mqtt_ca, mqtt_cert, mqtt_key),
        broker_port=broker_port,
        group=group,
        db=db,
        keep_days=keep_days,
        keep_images_days=keep_images_days,
        host=host,
        port=port,
        token=token,
        webhooks=[webhook] if isinstance(webhook, str) else webhook or [],
        alert_wait=alert_wait,
        systemd=systemd,
    )
    run_collector(settings, on_serving, stop or threading.Event())


def audit_merge(labels: Path | str, out: Path | str) -> list[Standing]:
    """Write the consensus of a crowd's labels or boxes. Returns its workers, the best first."""
    from sightcheck.fleet.audits.merge import merge_file

    return merge_file(Path(labels), Path(out))


def audit_labels(
    out: Path | str,
    *,
    db: str | None = None,
    id: str | None = None,
    site: str | None = None,
    version: str | None = None,
    all: bool = False,
) -> tuple[int, int]:
    """Write a collector's labelled frames as a folder. Returns how many were written, and how many are labelled."""
    from sightcheck.fleet.audits.estimates import Scope
    from sightcheck.fleet.audits.folder import write_labels
    from sightcheck.fleet.database import open_database

    with open_database(db) as engine:
        return write_labels(engine, Path(out), Scope.model_construct(device=id, site=site, model=version), all)
