"""What the commands share that write frames to a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sightcheck.fleet.audits.estimates import Scope
from sightcheck.fleet.options import ScopeOptions
from sightcheck.runtime.common.errors import SightcheckError


def chosen_scope(options: ScopeOptions) -> Scope:
    return Scope.model_construct(device=options.id, site=options.site, model=options.version)


def require_empty(out: Path) -> None:
    if out.is_symlink() or (out.exists() and (not out.is_dir() or any(out.iterdir()))):
        raise SightcheckError(f"{out} exists: give --out a new or empty folder.")


def require_one_kind(rows: Sequence[Any]) -> None:
    if len({(row.class_list, row.question) for row in rows}) > 1:
        versions = ", ".join(sorted({repr(row.model) for row in rows}))
        raise SightcheckError(f"The frames' models have different classes: give --version one of {versions}.")
