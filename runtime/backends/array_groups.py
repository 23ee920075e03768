"""Work on every array of nested named tuples, such as a batch's buffers."""

from collections.abc import Callable, Container
from functools import partial
from typing import Any

import numpy as np


def each_array(function: Callable[..., Any], group: Any, *alike: Any) -> Any:
    """The same named tuples, with the function's result in each array's place. It also gets those of groups `alike`."""
    if isinstance(group, tuple):
        return type(group)(*map(partial(each_array, function), group, *alike))
    return function(group, *alike) if isinstance(group, np.ndarray) else group


def emptied(group: Any, names: Container[str]) -> Any:
    """The same named tuples, with nothing in the rows of the arrays that have these names."""
    if not isinstance(group, tuple):
        return group
    members = zip(group._fields, group, strict=True)  # type: ignore[attr-defined]
    return type(group)(*(np.zeros((len(own), 0)) if name in names else emptied(own, names) for name, own in members))


def rows_of(group: Any, rows: Any) -> Any:
    return each_array(lambda array: array[rows], group)


def joined(*groups: Any) -> Any:
    """A copy, with the rows of one after those of another."""
    return each_array(lambda *arrays: np.concatenate(arrays), *groups)
