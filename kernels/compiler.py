"""How the CPU kernels are compiled and cached."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Reordered sums let loops use vector instructions. The flags that assume away NaN stay off.
OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def cache_folder() -> Path:
    """Named for the kernels' text, since Numba misses edits to helpers in other files and would run stale code."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    home = Path(os.environ.get("XDG_CACHE_HOME", ""))
    usual = home if home.is_absolute() else os.path.expanduser("~/.cache")  # noqa: PTH111 (Path raises without a home)
    return Path(os.environ.get("NUMBA_CACHE_DIR") or usual, "sightcheck", hashlib.sha256(sources).hexdigest()[:16])


def _is_writable(folder: Path) -> bool:
    """Asked here because Numba would move on to a folder that is not named for the text."""
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


CACHE_FOLDER = str(cache_folder())
CAN_CACHE = _is_writable(Path(CACHE_FOLDER))


def shared(function: Function) -> Function:
    """Arithmetic that both CPU and CUDA kernels may call: loops and `math`, without allocation."""
    return cast(Function, register_jitable(function))


def kernel(function: Function) -> Function:
    """A serial CPU kernel that releases the GIL."""
    # Numba reads the folder as it wraps the function. The host program's own kernels keep theirs.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, CACHE_FOLDER
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=CAN_CACHE, **OPTIONS))
    finally:
        numba.config.CACHE_DIR = theirs


def bind(function: Callable[..., None], *arguments: object) -> Callable[[], None]:
    """A kernel fixed to its buffers. Calls skip Numba's check of argument types, which can outlast a small kernel."""
    return partial(cast(Any, function).compile(tuple(map(numba.typeof, arguments))), *arguments)
