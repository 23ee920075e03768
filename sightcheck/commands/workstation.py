"""The commands that make and check a bundle: `export`, `evaluate`, `doctor` and `demo`."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from sightcheck import api, terminal
from sightcheck.commands.options import BundleFolder, Config, takes_options
from sightcheck.commands.signals import stop_on_signal
from sightcheck.export.registry import ExportOptions
from sightcheck.runtime.session.options import DeviceOptions


@takes_options(ExportOptions)
def export(
    model: Annotated[Path, typer.Argument(help="An ONNX detector, classifier or segmenter.")],
    out: Annotated[Path, typer.Option(help="The bundle folder to write.")],
    data: Annotated[
        list[Path] | None, typer.Option(help="Labelled images that it was not trained on.", metavar="PATH...")
    ] = None,
    unlabelled: Annotated[
        list[str] | None, typer.Option(help="Or folders, videos or cameras, for no estimate.", metavar="SOURCE...")
    ] = None,
    config: Config = None,
    **options: Any,
) -> None:
    """Make a bundle from a model and labelled images."""
    from sightcheck.export.summary import describe_bundle

    with terminal.progress() as progress:
        manifest = api.export(model, data or (), out, unlabelled=unlabelled or (), progress=progress, **options)
    print(describe_bundle(manifest, out))


@takes_options(DeviceOptions)
def evaluate(
    bundle: BundleFolder,
    data: Annotated[list[Path], typer.Option(help="Labelled sets, in any form that export takes.", metavar="PATH...")],
    against: Annotated[Path | None, typer.Option(help="Compare it with this older bundle.", metavar="BUNDLE")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each set.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write a report here.", metavar="REPORT.html")] = None,
    config: Config = None,
    **options: Any,
) -> None:
    """Check the model, its calibration and the estimate against labelled images."""
    from sightcheck.export.summary import describe_evaluations

    with terminal.progress() as progress:
        evaluations = api.evaluate(bundle, *data, against=against, out=out, progress=progress, **options)
    print("\n".join(each.model_dump_json() for each in evaluations) if json else describe_evaluations(evaluations, out))


@takes_options(DeviceOptions)
def doctor(
    bundle: Annotated[Path | None, typer.Argument(help="Also try and time this bundle on each backend.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    config: Config = None,
    **options: Any,
) -> None:
    """List what is installed, and check each backend and CUDA kernel against the CPU. Exits with 1 if one fails."""
    diagnosis = api.doctor(bundle, **options)
    print(diagnosis.model_dump_json() if json else diagnosis.summary())
    if not diagnosis.passed:
        raise typer.Exit(1)


def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Run a simulated fleet with its dashboard.")] = False,
    port: Annotated[int, typer.Option(help="The dashboard's port.", show_default="a free one")] = 0,
    config: Config = None,
) -> None:
    """Export a small detector, then watch it as conditions worsen and recover."""
    from sightcheck.demo.serve import serve_fleet
    from sightcheck.demo.show import export_bundle, show

    with tempfile.TemporaryDirectory() as scratch:
        bundle = export_bundle(Path(scratch))
        if serve:
            with stop_on_signal() as stop:
                serve_fleet(bundle, Path(scratch), port, stop)
        else:
            show(bundle)
