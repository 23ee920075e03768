"""How progress and reports read in a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sightcheck.api import DeviceReport, Report
from sightcheck.runtime.common.disk import Lines
from sightcheck.runtime.messages.choices import DEFAULT
from sightcheck.runtime.messages.contrast import in_points
from sightcheck.runtime.messages.figures import measure_of, title_of
from sightcheck.runtime.messages.report import Camera, Candidate, RareClass, Trouble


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


def _describe_candidate(found: Candidate) -> str:
    known = [in_points(each) for each in (found.estimate, found.low, found.high) if each is not None]
    figures = "{} points, {} to {}, on ".format(*known) if known else ""
    return f"candidate {found.model} {found.verdict} ({figures}{found.frames} frames)"


def describe_trouble(trouble: Trouble) -> str:
    return f"TROUBLE: {trouble.kind} ({trouble.cause})"


def describe_report(report: Report) -> str:
    accuracy, skipped = report.accuracy, report.since_last
    camera = report.camera if isinstance(report, DeviceReport) else None
    measure = title_of(measure_of(report.task))
    trouble, is_live = report.trouble, isinstance(report, DeviceReport)
    since = f" since {trouble.since.astimezone():%Y-%m-%d %H:%M:%S}" if trouble and is_live else ""
    parts = [
        describe_trouble(trouble) + since if trouble else "",
        _describe_camera(camera) if camera else "",
        f"{measure} unknown"
        if accuracy.estimate is None
        else f"{measure} {accuracy.estimate:.1%} ({accuracy.low:.1%} to {accuracy.high:.1%})",
        f"by {accuracy.estimator}" if accuracy.estimator != DEFAULT else "",
        "exported without labels" if accuracy.baseline is None else f"baseline {accuracy.baseline:.1%}",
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
        "the others may exceed the tolerance" if report.tolerance_proven is False else "",
        f"{skipped.unreadable} unreadable" if skipped.unreadable else "",
        f"{skipped.dropped} dropped" if skipped.dropped else "",
        "on the CPU, as the GPU cannot be used" if report.unused_gpu else "",
        "beyond anything that export saw" if accuracy.extrapolated else "",
        _describe_candidate(report.candidate) if isinstance(report, DeviceReport) and report.candidate else "",
        f"ALARM: under {accuracy.floor:.1%}" if accuracy.alarm else "",
    ]
    label = (
        f"{report.time.astimezone():%H:%M:%S} {report.device}" if isinstance(report, DeviceReport) else report.source
    )
    return f"{label}  {', '.join(filter(None, parts))}"


def printer(as_json: bool, lasting: bool = False) -> Callable[[Report], None]:
    """A `lasting` printer goes on when its output lies on a full disk."""
    if sys.stdout is None:  # it was closed
        return lambda report: None
    lines, encoding = (
        Lines(sys.stdout.fileno(), "standard output", lasting),
        "utf-8" if as_json else sys.stdout.encoding,
    )
    describe = Report.model_dump_json if as_json else describe_report
    return lambda report: lines.write(f"{describe(report)}\n".encode(encoding, "backslashreplace"))
