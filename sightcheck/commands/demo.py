"""`sightcheck demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from sightcheck.commands.options import Config
from sightcheck.commands.signals import stop_on_signal


def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Run a simulated fleet with its dashboard.")] = False,
    port: Annotated[int, typer.Option(help="The dashboard's port.", show_default="a free one")] = 0,
    config: Config = None,
) -> None:
    """Export a small model, then watch it as conditions worsen and recover."""
    from sightcheck.demo.serve import serve_fleet
    from sightcheck.demo.show import export_bundle, show

    with tempfile.TemporaryDirectory() as scratch:
        bundle = export_bundle(Path(scratch))
        if serve:
            with stop_on_signal() as stop:
                serve_fleet(bundle, Path(scratch), port, stop)
        else:
            show(bundle)
