"""How the CPU kernels are compiled and cached."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.core.runtime import rtsys
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordered sums let loops use vector instructions. The flags that assume away NaN stay off.
OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def cache_folder() -> Path:
    """Named for the kernels' text, since Numba misses edits to helpers in other files and would run stale code."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    home = Path(os.environ.get("XDG_CACHE_HOME", ""))
    usual = home if home.is_absolute() else os.path.expanduser("~/.cache")  # noqa: PTH111 (Path raises without a home)
    return Path(os.environ.get("NUMBA_CACHE_DIR") or usual, "sightcheck", hashlib.sha256(sources).hexdigest()[:16])


CACHE_FOLDER = str(cache_folder())


class _Locator(UserProvidedCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        """Numba's own also wants to write there, and so would pass over a cache on a read-only disk."""
        Path(self.get_cache_path()).mkdir(parents=True, exist_ok=True)


class _LeanEntry(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)  # the others' folders are not named for the text

    def reduce(self, compiled: Any) -> Any:
        """Without the helpers' empty environments: unpickling one imports the module that it came from."""
        *parts, environments = super().reduce(compiled)
        return *parts, tuple(environment for environment in environments if environment.consts)


@cache
def _explain_wait() -> None:
    logging.getLogger(__name__).info("Compiling kernels, which can take a minute. Later starts read them from a cache.")


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba's own cache first imports all of its compiler, and SciPy. Cached code needs only its memory manager."""

    _impl_class = _LeanEntry

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            if (compiled := self._load_overload(signature, context)) is None:
                _explain_wait()
            return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs the next start its time, and nothing else
            super().save_overload(signature, compiled)


def shared(function: Function) -> Function:
    """Arithmetic that both CPU and CUDA kernels may call: loops and `math`, without allocation."""
    return cast(Function, register_jitable(function))


@contextmanager
def own_cache_folder() -> Iterator[None]:
    """Numba reads the folder as it wraps a function. The host program's own kernels keep theirs."""
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, CACHE_FOLDER
    try:
        yield
    finally:
        numba.config.CACHE_DIR = theirs


def kernel(function: Function) -> Function:
    """A serial CPU kernel that releases the GIL.

    Copy an array into another with a loop: assigning it to a slice takes Numba over a second to compile.
    """
    return _dispatcher(function, counts_references=True)


def borrowing_kernel(function: Function) -> Function:
    """A kernel that makes and returns no array, though those that it calls may make their own.

    Nothing then counts the references to its arguments, which takes a quarter of the time of a small frame's kernels.
    """
    return _dispatcher(function, counts_references=False)


def _dispatcher(function: Function, counts_references: bool) -> Function:
    with own_cache_folder():
        dispatcher = numba.njit(function, nogil=True, _nrt=counts_references, **OPTIONS)
        with suppress(RuntimeError):  # the folder cannot be made
            dispatcher._cache = _QuickCache(function)
        return cast(Function, dispatcher)


def bind(function: Callable[..., None], *arguments: object, later: tuple[object, ...] = ()) -> Callable[..., None]:
    """A kernel fixed to its buffers. Calls skip Numba's check of argument types, which can outlast a small kernel.

    `later` has an example of each argument that the calls give.
    """
    return partial(cast(Any, function).compile(tuple(map(numba.typeof, (*arguments, *later)))), *arguments)
