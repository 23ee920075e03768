"""`sightcheck export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sightcheck.commands.options import Config, takes_options
from sightcheck.export.registry import ExportOptions


@takes_options(ExportOptions)
def export(
    model: Annotated[Path, typer.Argument(help="An ONNX classifier or segmenter.")],
    data: Annotated[Path, typer.Option(help="Class folders, images and masks, or CSV. Not used in training.")],
    out: Annotated[Path, typer.Option(help="The bundle folder to write.")],
    config: Config = None,
    **options: Any,
) -> None:
    """Make a bundle from a model and labelled images."""
    from sightcheck import api, terminal
    from sightcheck.export.summary import describe_bundle

    with terminal.progress() as progress:
        manifest = api.export(model, data, out, progress=progress, **options)
    print(describe_bundle(manifest, out))
