"""`sightcheck doctor`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sightcheck.commands.options import Config, takes_options
from sightcheck.runtime.session.options import DeviceOptions


@takes_options(DeviceOptions)
def doctor(
    bundle: Annotated[Path | None, typer.Argument(help="Also try this bundle on each backend.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    config: Config = None,
    **options: Any,
) -> None:
    """List what is installed, and check each backend and CUDA kernel against the CPU. Exits with 1 if one fails."""
    from sightcheck import api

    diagnosis = api.doctor(bundle, **options)
    print(diagnosis.model_dump_json() if json else diagnosis.summary())
    if not diagnosis.passed:
        raise typer.Exit(1)
