"""The options for a line: which frames count, which conditions are normal, and which classes are rare."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from sightcheck.runtime.errors import SightcheckError

Background = Annotated[
    Path | None, typer.Option(help="Pictures of the empty scene. Frames like them are idle.", metavar="DIR")
]
Region = Annotated[
    tuple[float, float, float, float] | None,
    typer.Option(help="Frames are idle while this part, in shares, is empty.", metavar="LEFT TOP RIGHT BOTTOM"),
]
Trigger = Annotated[bool, typer.Option("--trigger", help="Score only the frames that POST /trigger asks for.")]
State = Annotated[Path | None, typer.Option(help="The folder that keeps approved conditions.", metavar="DIR")]
Mix = Annotated[
    list[str] | None, typer.Option(help="A class's share of live frames, such as defect=2%.", metavar="CLASS=SHARE")
]
Watch = Annotated[list[str] | None, typer.Option(help="Report this class's rate and recall.", metavar="CLASS")]


def read_mix(entries: Sequence[str]) -> dict[str, str]:
    mix = {}
    for entry in entries:
        name, equals, share = entry.rpartition("=")
        if not equals or name.strip() in mix:
            raise SightcheckError(f"--mix has {entry!r}: give it once for each class, as in --mix defect=2%.")
        mix[name.strip()] = share
    return mix
