"""`sightcheck estimate`."""

from pathlib import Path
from typing import Annotated

import typer

from sightcheck.commands import line_options as line
from sightcheck.commands import method_options as methods
from sightcheck.commands.options import BundleFolder, Config, Device, Floor, Frames, Json, Sources
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.methods.choices import REVIEW_LIMIT
from sightcheck.runtime.methods.names import DEFAULT

UNDER_MIN_ACCURACY = 3
"""The exit code. 1 is for errors, and 2 for usage."""


def estimate(
    bundle: BundleFolder,
    sources: Sources,
    device: Device = None,
    json: Json = False,
    frames: Frames = None,
    overlays: Annotated[
        Path | None, typer.Option(help="Save a segmenter's overlay of every frame here.", metavar="DIR")
    ] = None,
    background: line.Background = None,
    region: line.Region = None,
    state: line.State = None,
    floor: Floor = None,
    seconds: Annotated[float, typer.Option(help="How long to watch a camera.")] = 10,
    min_accuracy: Annotated[
        float | None, typer.Option(help=f"Exit with {UNDER_MIN_ACCURACY} if an estimate is under this, from 0 to 1.")
    ] = None,
    estimator: methods.LiveEstimator = DEFAULT,
    vote: methods.Vote = False,
    review: methods.Review = None,
    review_limit: methods.ReviewLimit = REVIEW_LIMIT,
    config: Config = None,
) -> None:
    """Estimate the accuracy on each source, over all its frames."""
    from sightcheck import api, terminal

    if min_accuracy is not None and not 0 <= min_accuracy <= 1:
        raise SightcheckError(f"--min-accuracy is {min_accuracy}: give an accuracy from 0 to 1, such as 0.85.")
    show = terminal.printer(json)
    reports = api.estimate(
        bundle,
        *sources,
        device=device,
        floor=floor,
        estimator=estimator,
        vote=vote,
        review=review,
        review_limit=review_limit,
        frames=frames,
        overlays=overlays,
        seconds=seconds,
        background=background,
        region=region,
        state=state,
        on_report=show,
    )
    if empty := [report.source for report in reports if not (report.frames or report.idle)]:
        raise SightcheckError(f"{empty[0]} gave no readable frame: check the files or the camera.")
    if under := [report.source for report in reports if (report.accuracy.estimate or 0) < (min_accuracy or 0)]:
        typer.echo(f"Under --min-accuracy {min_accuracy}: {', '.join(map(str, under))}", err=True)
        raise typer.Exit(UNDER_MIN_ACCURACY)
