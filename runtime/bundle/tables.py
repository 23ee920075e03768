"""The arrays that export fits. They are stored as the outputs of a graph without inputs, named `group.field`."""

from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_type_hints

from sightcheck.kernels.invariants import Tree
from sightcheck.kernels.judge import Judge
from sightcheck.kernels.scenes import FeatureScaler
from sightcheck.kernels.window import Axes
from sightcheck.runtime.bundle.constants import read_constants
from sightcheck.runtime.stats.interval import ErrorModel
from sightcheck.runtime.stats.shift import Reference

Group = TypeVar("Group")

STORED_AS = {"scaler": "standard", "task": "classes", "image_stats": "looks", "image_stat_spread": "look_spread"}
"""The fields whose names in bundles and approved conditions differ from those in the source."""


class Tables(NamedTuple):
    scaler: FeatureScaler
    task: Any
    """A named tuple of the task's `tables_type`."""
    judge: Judge
    tree: Tree
    axes: Axes
    reference: Reference
    error_model: ErrorModel


def stored_name(field: str) -> str:
    return STORED_AS.get(field, field)


def read_tables(graph: Path | bytes, kind: type[Group], **kinds: type) -> Group:
    """`kind` is a named tuple of arrays, numbers and further named tuples. A field that is absent takes its default.

    `kinds` gives the types of those fields whose annotation leaves it open.
    """
    arrays = read_constants(graph.read_bytes() if isinstance(graph, Path) else graph)
    values = {name: array if array.ndim else array.item() for name, array in arrays.items()}
    tables: Group = _gather(values, kind, "", kinds)
    return tables


def _gather(values: dict[str, Any], group: Any, prefix: str, kinds: dict[str, type]) -> Any:
    fields = {}
    for field, kind in (get_type_hints(group) | kinds).items():
        if (name := prefix + stored_name(field)) in values:
            fields[field] = values[name]
        elif any(key.startswith(f"{name}.") for key in values):
            fields[field] = _gather(values, kind, f"{name}.", {})
    try:
        return group(**fields)
    except TypeError:
        raise ValueError("its tables do not suit its task") from None
