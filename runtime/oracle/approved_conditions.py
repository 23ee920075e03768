"""Approved conditions: further references for shift, each recorded from unlabelled frames for one bundle."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.window import BROKEN, RESIDUAL
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.bundle.tables import stored_name
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.folders import folder_name
from sightcheck.runtime.common.state_folder import default_state_folder
from sightcheck.runtime.messages.report import Cause
from sightcheck.runtime.stats.shift import Reference, find_cause
from sightcheck.runtime.stats.window import WindowSums

MAX_NAME_LENGTH = 60
MAX_CONDITIONS = 64


class ConditionFile(BaseModel, allow_inf_nan=False):
    """A condition's file. It holds moments, and no picture."""

    name: Annotated[str, Field(max_length=MAX_NAME_LENGTH)]
    model: str
    residual: list[float]
    reference: dict[str, int | float | list[float] | list[list[float]]]


class Condition(NamedTuple):
    name: str | None
    """None for the calibration images."""
    reference: Reference
    residual: Array | float


def conditions_folder(state: Path | str | None, bundle: Bundle) -> Path:
    return Path(state or default_state_folder(), "conditions", folder_name(bundle.manifest.model))


def load_conditions(state: Path | str | None, bundle: Bundle) -> list[Condition]:
    try:
        paths = sorted(conditions_folder(state, bundle).glob("[!.]*.json"))
    except (RuntimeError, OSError):
        if state:
            raise
        return []  # a service's user may have no home, or one that it cannot enter
    return [_read(path, bundle) for path in paths]


def _read(path: Path, bundle: Bundle) -> Condition:
    try:
        record = ConditionFile.model_validate_json(path.read_bytes())
        stored = Reference._field_defaults | record.reference
        reference = Reference._make(np.array(stored[stored_name(name)])[()] for name in Reference._fields)
        shapes = [[np.asarray(field).shape for field in each] for each in (reference, bundle.tables.reference)]
        if record.model == bundle.manifest.model and shapes[0] == shapes[1]:
            return Condition(record.name, reference, np.reshape(record.residual, BROKEN - RESIDUAL))
    except (KeyError, ValueError):
        pass
    raise SightcheckError(f"{path} is damaged, or is for another bundle: delete it, and approve the condition again.")


def nearest(
    summary: WindowSums, first: tuple[Condition, Cause | None], others: Sequence[Condition], strictness: float
) -> tuple[Condition, Cause | None]:
    """The nearest of the conditions that the window fits, or else of all, and how the window differs from it."""
    causes = [first, *((each, find_cause(summary, each.reference, strictness, each.residual)) for each in others)]
    residual = summary.means[RESIDUAL:BROKEN]
    return min(causes, key=lambda pair: (pair[1] is not None, float(np.sum((residual - pair[0].residual) ** 2))))
