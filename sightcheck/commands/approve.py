"""`sightcheck approve`."""

from typing import Annotated

import typer

from sightcheck.commands import line_options as line
from sightcheck.commands.options import BundleFolder, Config


def approve(
    bundle: BundleFolder,
    source: Annotated[str, typer.Argument(help="Unlabelled frames of the condition: a folder, video or camera.")],
    name: Annotated[str, typer.Option(help="What reports call it, such as night.")],
    state: line.State = None,
    seconds: Annotated[float, typer.Option(help="How long to watch a camera.")] = 300,
    background: line.Background = None,
    region: line.Region = None,
    config: Config = None,
) -> None:
    """Record a condition as normal, so that it is no longer called a shift."""
    from sightcheck import api

    path = api.approve(bundle, source, name, state=state, seconds=seconds, background=background, region=region)
    print(f"Approved in {path}. Restart any run that should know of it; delete the file to withdraw it.")
