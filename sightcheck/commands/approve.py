"""`sightcheck approve`."""

from typing import Annotated, Any

import typer

from sightcheck.commands.options import BundleFolder, Config, takes_options
from sightcheck.runtime.session.options import ApproveOptions


@takes_options(ApproveOptions)
def approve(
    bundle: BundleFolder,
    source: Annotated[str, typer.Argument(help="Unlabelled frames of the condition: a folder, video or camera.")],
    name: Annotated[str, typer.Option(help="What reports call it, such as night.")],
    config: Config = None,
    **options: Any,
) -> None:
    """Record a condition as normal, so that it is no longer called a shift."""
    from sightcheck import api

    path = api.approve(bundle, source, name, **options)
    print(f"Approved in {path}. Restart any run that should know of it; delete the file to withdraw it.")
