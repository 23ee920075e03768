"""Small array helpers. The collector cannot take them from the kernels, which load Numba."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Name = TypeVar("Name", bound=Hashable)


def number(names: Iterable[Name]) -> tuple[Array, list[Name]]:
    """[names]: each one's number, counted in order of first appearance, and the names in that order."""
    numbers: dict[Name, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.intp), list(numbers)


def groups(first: Array, second: Array) -> Array:
    """[rows]: numbers from 0 that are equal where both columns are, and sorted as the columns are."""
    keys = first.astype(np.int64) * (second.max(initial=0) + 1) + second
    return np.unique(keys, return_inverse=True)[1].astype(np.int32)


def group_sums(group: Array, values: Array | None = None) -> Array:
    """[rows]: the sum over its group. Without values, the group's size."""
    return np.bincount(group, values)[group]
