"""A stream's state as named arrays, and back.

A class with state says in `STORED` under which name each of its attributes is kept, and a named tuple's fields keep
their own. Those names are the stored format. A part that a snapshot lacks keeps its fresh value.
"""

import json
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from sightcheck.kernels.arrays import Array


def _leaves(thing: Any, prefix: str = "") -> Iterator[tuple[str, Any, str, Any]]:
    """Each part's name, its owner, the attribute that holds it, and its value."""
    if isinstance(thing, dict):
        members = [(key, key, value) for key, value in thing.items()]
    elif isinstance(thing, tuple):  # its plain numbers are settings
        fields = thing._asdict().items()  # type: ignore[attr-defined]
        members = [(field, field, value) for field, value in fields if isinstance(value, np.ndarray | tuple)]
    else:
        members = [(name, attribute, getattr(thing, attribute)) for name, attribute in thing.STORED.items()]
    for name, attribute, value in members:
        if isinstance(value, dict | tuple) or hasattr(value, "STORED"):
            yield from _leaves(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, thing, attribute, value


def take_snapshot(thing: object) -> dict[str, Array]:
    return {name: _as_array(value) for name, _, _, value in _leaves(thing)}


def _as_array(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, deque):
        return np.array(np.broadcast_arrays(*value) if value and np.ndim(value[0]) else value)
    return np.array(json.dumps(TypeAdapter(type(value)).dump_python(value)))


def restore(thing: object, arrays: Mapping[str, Array]) -> None:
    """All or nothing: raises a ValueError if they do not fit. Arrays are filled in place, as kernels hold them."""
    leaves = [leaf for leaf in _leaves(thing) if leaf[0] in arrays]
    if len(leaves) < len(arrays):
        raise ValueError("it has unknown parts")
    saved = [_like(value, arrays[name]) for name, _, _, value in leaves]
    for (_, owner, attribute, value), earlier in zip(leaves, saved, strict=True):
        if isinstance(value, np.ndarray):
            value[...] = earlier
        else:
            setattr(owner, attribute, earlier)


def _like(value: Any, array: Array) -> Any:
    if isinstance(value, np.ndarray):
        if (array.shape, array.dtype) != (value.shape, value.dtype):
            raise ValueError("its sizes differ")
        return array
    if isinstance(value, deque):
        return deque(array.tolist() if array.ndim == 1 else array, value.maxlen)
    return TypeAdapter(type(value)).validate_python(json.loads(array.item()))
