"""The options for a line: which frames count, which conditions are normal, and which classes are rare."""

from collections.abc import Sequence
from typing import Annotated

import typer

from sightcheck.runtime.common.errors import SightcheckError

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
