"""The commands that run a bundle: `estimate`, `run` and `approve`, and `accept-view`, which speaks to a run."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sightcheck import api, terminal
from sightcheck.commands.options import BUNDLE, CAMERAS, SOURCES, BundleFolder, Config, Json, Sources, takes_options
from sightcheck.commands.signals import reload_on_signal, stop_on_signal
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.messages.report import REVERSAL_CAUSES
from sightcheck.runtime.service.options import AcceptOptions, RunOptions
from sightcheck.runtime.session.options import ApproveOptions, EstimateOptions

UNDER_MIN_ACCURACY = 3
"""The exit code. 1 is for errors, and 2 for usage."""
FAILING_KINDS = "camera", "view"
"""With such trouble, the estimate does not speak for what the camera should see."""


@takes_options(EstimateOptions)
def estimate(
    bundle: BundleFolder,
    sources: Sources,
    json: Json = False,
    min_accuracy: Annotated[
        float | None,
        typer.Option(
            help=f"Exit with {UNDER_MIN_ACCURACY} on an estimate under this, from 0 to 1, or a broken or reversed view."
        ),
    ] = None,
    config: Config = None,
    **options: Any,
) -> None:
    """Estimate the accuracy on each source, over all its frames."""
    if min_accuracy is not None and not 0 <= min_accuracy <= 1:
        raise SightcheckError(f"--min-accuracy is {min_accuracy}: give an accuracy from 0 to 1, such as 0.85.")
    reports = api.estimate(bundle, *sources, on_report=terminal.printer(json), **options)
    if empty := [report.source for report in reports if not (report.frames or report.idle)]:
        raise SightcheckError(f"{empty[0]} gave no readable frame: check the files or the camera.")
    if min_accuracy is None:
        return
    if reports[0].accuracy.baseline is None:
        raise SightcheckError("The bundle was made without labels, and so has no estimate for --min-accuracy.")
    estimates = [(str(report.source), report.accuracy.estimate) for report in reports]
    if idle := [source for source, value in estimates if value is None]:
        typer.echo(f"No estimate to compare with --min-accuracy, as nothing was in view: {', '.join(idle)}", err=True)
    if under := [source for source, value in estimates if value is not None and value < min_accuracy]:
        typer.echo(f"Under --min-accuracy {min_accuracy}: {', '.join(under)}", err=True)
    broken = [(each.source, each.trouble) for each in reports if each.trouble and each.trouble.kind in FAILING_KINDS]
    for source, trouble in broken:
        typer.echo(f"{source} fails --min-accuracy with {terminal.describe_trouble(trouble)}", err=True)
    reversals = [(each.source, each.shift.cause) for each in reports if each.shift.cause in REVERSAL_CAUSES]
    for source, cause in reversals:
        typer.echo(f"{source} fails --min-accuracy with a reversal: {cause}", err=True)
    if under or broken or reversals:
        raise typer.Exit(UNDER_MIN_ACCURACY)


@takes_options(RunOptions)
def run(
    context: typer.Context,
    bundle: Annotated[Path | None, BUNDLE] = None,
    sources: Annotated[list[str] | None, SOURCES] = None,
    json: Json = False,
    config: Config = None,
    **options: Any,
) -> None:
    """Monitor cameras or recordings with a rolling window, and report as they go. --config can list the cameras."""
    if not ((cameras := context.meta.get(CAMERAS)) or (bundle and sources)):
        context.fail("Give BUNDLE and SOURCE, or --config with a [cameras.NAME] table for each camera.")
    with stop_on_signal() as stop, reload_on_signal() as reload:
        options |= {"on_report": terminal.printer(json, lasting=True), "stop": stop, "reload": reload}
        api.run(bundle, *(sources or ()), cameras=cameras, systemd=True, **options)


@takes_options(ApproveOptions)
def approve(
    bundle: BundleFolder,
    source: Annotated[str, typer.Argument(help="Unlabelled frames of the condition: a folder, video or camera.")],
    name: Annotated[str, typer.Option(help="What reports call it, such as night.")],
    config: Config = None,
    **options: Any,
) -> None:
    """Record a condition as normal, so that it is no longer called a shift."""
    path = api.approve(bundle, source, name, **options)
    print(f"Approved in {path}. Restart any run that should know of it; delete the file to withdraw it.")


@takes_options(AcceptOptions)
def accept_view(config: Config = None, **options: Any) -> None:
    """Have a camera take what it shows from now on as its usual view."""
    api.accept_view(**options)
    print("Accepted. A running device follows within seconds, and any other at its next start.")
