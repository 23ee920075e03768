"""`sightcheck evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from sightcheck.commands.options import BundleFolder, Config, takes_options
from sightcheck.runtime.session.options import DeviceOptions


class DataTakesSeveral(TyperCommand):
    """Reads `--data a b` as `--data a --data b`, which is the only form that Typer knows."""

    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            follows_data = spread[-2:-1] == ["--data"] or (spread and spread[-1].startswith("--data="))
            spread += ["--data", word] if follows_data and not word.startswith("-") else [word]
        return super().parse_args(context, spread)


@takes_options(DeviceOptions)
def evaluate(
    bundle: BundleFolder,
    data: Annotated[
        list[Path], typer.Option(help="Labelled sets: class folders, images/ and masks/, or CSV.", metavar="PATH...")
    ],
    json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each set.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write a report here.", metavar="REPORT.html")] = None,
    config: Config = None,
    **options: Any,
) -> None:
    """Check the model, its calibration and the estimate against labelled images."""
    from sightcheck import api, terminal
    from sightcheck.export.summary import describe_evaluations

    with terminal.progress() as progress:
        evaluations = api.evaluate(bundle, *data, out=out, progress=progress, **options)
    print("\n".join(each.model_dump_json() for each in evaluations) if json else describe_evaluations(evaluations, out))
