"""`sightcheck estimate`."""

from typing import Annotated

import typer

from sightcheck.commands.options import BundleFolder, Config, Floor, Frames, Json, Sources
from sightcheck.runtime.errors import SightcheckError


def estimate(
    bundle: BundleFolder,
    sources: Sources,
    json: Json = False,
    frames: Frames = None,
    floor: Floor = None,
    seconds: Annotated[float, typer.Option(help="How long to watch a camera.")] = 10,
    config: Config = None,
) -> None:
    """Estimate the accuracy on each source, over all its frames."""
    from sightcheck import api, terminal

    show = terminal.printer(json)
    reports = api.estimate(bundle, *sources, floor=floor, frames=frames, seconds=seconds, on_report=show)
    if empty := [report.source for report in reports if not report.frames]:
        raise SightcheckError(f"{empty[0]} gave no readable frame: check the files or the camera.")
