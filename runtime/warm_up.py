"""What is done once a model has loaded, so that no frame waits for it."""

import ctypes
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sightcheck.runtime.backend import Backend
from sightcheck.runtime.batch import Batch
from sightcheck.runtime.bundle import Bundle
from sightcheck.runtime.probe import check_probe
from sightcheck.runtime.sources import Frame
from sightcheck.runtime.stream import Stream

if TYPE_CHECKING:
    from sightcheck.runtime.methods.selection import Selection


def trim_memory() -> None:
    """glibc would keep what loading a model freed: twice the size of its weights."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def warm_up(bundle: Bundle, backend: Backend, selection: "Selection | None" = None) -> None:
    check_probe(bundle, backend)
    load_kernels(bundle, backend, selection)


def load_kernels(bundle: Bundle, backend: Backend, selection: "Selection | None") -> None:
    """On a stream that is thrown away, so that the first frame is on time."""
    trim_memory()
    blank = Frame(np.zeros(backend.image_shape, np.uint8), 0.0, "")
    Stream(bundle, backend.name, None, None, selection and replace(selection, review=None)).observe(
        Batch(backend, 1).infer([blank])
    )
