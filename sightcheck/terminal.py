"""How progress, bundles and reports read in a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sightcheck.api import DeviceReport, Manifest, Report
from sightcheck.export.classification.summary import describe_methods
from sightcheck.runtime.common.disk import Lines
from sightcheck.runtime.messages.figures import title_of
from sightcheck.runtime.messages.method_names import DEFAULT
from sightcheck.runtime.messages.report import Camera, RareClass


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Bars on a terminal, and a line for each stage elsewhere. Both go to standard error."""
    from rich.console import Console
    from rich.progress import Progress, TaskID

    console, tasks = Console(stderr=True), dict[str, TaskID]()
    with Progress(console=console, disable=not console.is_terminal, redirect_stdout=False) as bars:

        def advance(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total)
                if bars.disable:
                    console.print(f"{stage} ({total:,})")
            bars.update(tasks[stage], completed=done)

        yield advance


def describe_bundle(manifest: Manifest, folder: Path) -> str:
    measured = manifest.measured
    lines = {
        "Bundle": f"{folder} ({manifest.model}, {len(manifest.classes)} classes)",
        "Preprocessing": _describe_preprocessing(manifest),
        "Taps": ", ".join(manifest.taps),
        "Accuracy": f"{measured.accuracy:.1%} on {measured.images:,} images; temperature {measured.temperature:.2f}",
        **_describe_mix(manifest),
        **_describe_precision(manifest),
        "Usual pictures": "brightness {:.3f} to {:.3f}, sharpness {:.3f} to {:.3f}".format(
            *measured.brightness, *measured.sharpness
        ),
        "Known limit": f"the estimate errs by about {100 * measured.left_out_error:.1f} points on edit families left "
        f"out of the fit ({measured.meta_frames:,} edited images)",
    } | describe_methods(manifest)
    if segmentation := manifest.segmentation:
        losses = ", ".join(f"{name} {loss:.3f}" for name, loss in segmentation.held_out_nll.items())
        lines["Accuracy"] = (
            f"{measured.accuracy:.1%} of pixels and mIoU {segmentation.miou:.1%}, on {measured.images:,} images"
        )
        lines["Calibrator"] = f"{segmentation.calibrator}. Held-out negative log-likelihood: {losses}"
    return "\n".join([*(f"{name + ':':16}{text}" for name, text in lines.items()), *measured.advice])


def _describe_preprocessing(manifest: Manifest) -> str:
    image = manifest.preprocessing
    mean, std = (" ".join(f"{value:g}" for value in colour) for colour in (image.mean, image.std))
    text = f"{image.framing.describe(image.shape)}, RGB divided by 255, mean {mean}, std {std}"
    return text + ", then as BGR" * image.bgr + "; masks count from 1" * image.reduce_labels


def _describe_mix(manifest: Manifest) -> dict[str, str]:
    measured = manifest.measured
    watched = (f"{each.name} ({each.share:.1%} of frames, recall {each.recall:.1%})" for each in measured.watched)
    lines = {"Class mix": "as stated, which weighs the accuracy" if measured.mix else "", "Watched": ", ".join(watched)}
    return {name: text for name, text in lines.items() if text}


def _describe_precision(manifest: Manifest) -> dict[str, str]:
    if (lost := manifest.measured.accuracy_lost) is None:
        return {}
    change = f"{'gains' if lost < 0 else 'loses'} {100 * abs(lost):.1f} points"
    return {"Precision": f"{manifest.precision}, which {change} against fp32's {manifest.measured.accuracy + lost:.1%}"}


def describe_shift(report: Report) -> str:
    shift = report.shift
    return (
        shift.status
        + (f": {shift.cause}" if shift.cause else "")
        + (f" ({shift.condition})" if shift.condition else "")
    )


def _describe_rare(name: str, rare: RareClass) -> str:
    rate = "unknown" if rare.rate is None else f"{rare.rate:.1%}"
    recall = f"{rare.recall.estimate:.0%}" if rare.recall else "unknown"
    return f"{name} rate {rate} and recall {recall}" + (" (ALARM: the rate has collapsed)" if rare.alarm else "")


def _describe_camera(camera: Camera) -> str:
    if camera.status == "resized" and camera.size:
        return "camera resized to {}x{}".format(*camera.size)
    return "" if camera.status == "live" else f"camera {camera.status}"


def describe_report(report: Report) -> str:
    accuracy, skipped = report.accuracy, report.since_last
    camera = report.camera if isinstance(report, DeviceReport) else None
    parts = [
        _describe_camera(camera) if camera else "",
        "accuracy unknown"
        if accuracy.estimate is None
        else f"accuracy {accuracy.estimate:.1%} ({accuracy.low:.1%} to {accuracy.high:.1%})",
        f"by {accuracy.estimator}" if accuracy.estimator != DEFAULT else "",
        f"baseline {accuracy.baseline:.1%}",
        *(
            f"{title_of(name)} {each.estimate:.1%}"
            for name, each in report.figures.items()
            if each.estimate is not None
        ),
        describe_shift(report),
        f"{report.frames} frames ({report.effective_frames} effective)",
        f"{report.idle} idle" if report.idle else "",
        *(_describe_rare(name, rare) for name, rare in report.rare.items()),
        f"{report.review} for review" if report.review is not None else "",
        f"{skipped.unreadable} unreadable" if skipped.unreadable else "",
        f"{skipped.dropped} dropped" if skipped.dropped else "",
        "beyond anything that export saw" if accuracy.extrapolated else "",
        f"ALARM: under {accuracy.floor:.1%}" if accuracy.alarm else "",
    ]
    label = f"{report.time.astimezone():%H:%M:%S}" if isinstance(report, DeviceReport) else report.source
    return f"{label}  {', '.join(filter(None, parts))}"


def printer(as_json: bool) -> Callable[[Report], None]:
    return lambda report: print(_line(report, as_json), flush=True)


def lasting_printer(as_json: bool) -> Callable[[Report], None]:
    """For a run, which goes on when its output lies on a full disk."""
    if sys.stdout is None:  # it was closed
        return lambda report: None
    lines, encoding = Lines(sys.stdout.fileno(), "standard output"), sys.stdout.encoding
    return lambda report: lines.write(f"{_line(report, as_json)}\n".encode(encoding, "backslashreplace"))


def _line(report: Report, as_json: bool) -> str:
    return report.model_dump_json() if as_json else describe_report(report)
