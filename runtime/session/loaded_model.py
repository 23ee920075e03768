"""The one loader: from a bundle's folder to streams, for every command and for `Monitor`."""

import ctypes
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.profiles import Profile
from sightcheck.runtime.bundle.external_backend import AwaitedBackend, ExternalBackend
from sightcheck.runtime.bundle.files import Bundle, load_bundle
from sightcheck.runtime.bundle.open_backend import open_backend
from sightcheck.runtime.bundle.probe import check_probe
from sightcheck.runtime.common.errors import SightcheckError, brief
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.idle.background import Background
from sightcheck.runtime.frames.region import Region
from sightcheck.runtime.messages.report import Refusal
from sightcheck.runtime.methods.options import LiveMethodOptions
from sightcheck.runtime.oracle.approved_conditions import Condition, load_conditions
from sightcheck.runtime.oracle.monitored_stream import MonitoredStream
from sightcheck.runtime.session.options import ModelOptions
from sightcheck.runtime.stats.window_limits import WindowLimits

if TYPE_CHECKING:
    from sightcheck.runtime.methods.per_stream import Selection

log = logging.getLogger(__name__)


class RefusedError(SightcheckError):
    def __init__(self, check: Refusal, cause: str) -> None:
        super().__init__(cause)
        self.check = check


@contextmanager
def checking(check: Refusal) -> Iterator[None]:
    try:
        yield
    except SightcheckError as error:
        raise RefusedError(check, str(error)) from None
    except Exception as error:  # each library has errors of its own, and none may end a run that has a good model
        raise RefusedError(check, f"The bundle cannot be loaded ({type(error).__name__}: {brief(error)}).") from error


@dataclass(frozen=True)
class LoadedModel:
    """A bundle on its backend, which has passed the probe, with the methods that the options select."""

    bundle: Bundle
    backend: Backend
    selection: "Selection | None"
    options: ModelOptions

    @classmethod
    def open(
        cls,
        folder: Path,
        options: ModelOptions,
        cores: Cores | None = None,
        *,
        running: "LoadedModel | None" = None,
        profile: Profile | None = None,
        engine: str | None = None,
        every_method: bool = False,
    ) -> "LoadedModel":
        """Raises only RefusedError, and leaves untouched the `running` model that this one may replace.

        A `profile` overrides the options' device. With the name of an `engine` of the user's own,
        the graph is not opened.
        """
        model = cls.read(folder, options, running, every_method)
        if engine:
            return replace(model, backend=ExternalBackend(model.bundle, engine))
        return model.started(cores or Cores.side_by_side(), running, profile)

    @classmethod
    def read(
        cls, folder: Path, options: ModelOptions, running: "LoadedModel | None" = None, every_method: bool = False
    ) -> "LoadedModel":
        """The quick half of `open`. It gives streams, which can report but not yet score."""
        with checking("files"):
            bundle = load_bundle(folder)
        with checking("options"):
            selection = _select_methods(bundle, options, every_method)
            if selection and running and running.selection:
                selection.review = running.selection.review  # one writer keeps the folder within its limit
        return cls(bundle, AwaitedBackend(bundle), selection, options)

    def started(
        self, cores: Cores, running: "LoadedModel | None" = None, profile: Profile | None = None
    ) -> "LoadedModel":
        """The slow half of `open`, which may build an engine and compile kernels."""
        with checking("backend"):
            device = profile or self.options.device
            backend = open_backend(self.bundle, device, cores, running.backend if running else None)
        with checking("probe"):
            check_probe(self.bundle, backend)
        return replace(self, backend=backend)

    @cached_property
    def _approved(self) -> list[Condition]:
        return load_conditions(self.options.state, self.bundle)

    def new_stream(
        self, limits: WindowLimits | None = None, background: Background | None = None, with_approved: bool = True
    ) -> MonitoredStream:
        methods = self.selection.follow(limits) if self.selection else None
        if self.options.floor is not None and not self.bundle.task.has_estimate:
            log.warning("%s was exported without labels, so --floor raises no alarm.", self.bundle.manifest.model)
        approved = self._approved if with_approved else ()
        stream = MonitoredStream(self.bundle, self.backend.name, limits, self.options.floor, methods, approved)
        stream.input.freeze.may_repeat = background.may_repeat if background else None
        self.describe_backend(stream)
        return stream

    def describe_backend(self, stream: MonitoredStream) -> None:
        """Tells a stream what its reports say of the backend."""
        stream.backend, stream.unused_gpu = self.backend.name, self.backend.unused_gpu
        stream.input.awaits_model = isinstance(self.backend, AwaitedBackend)
        stream.input.probe = None if self.backend.runs_graph or stream.input.awaits_model else "unchecked"

    def new_background(self, camera: str | None = None, crop: Region | None = None) -> Background | None:
        folder, region = self.options.background_of(camera), self.options.region
        return Background(folder, region, self.backend.image_shape, crop) if folder or region else None

    def load_kernels(self) -> None:
        """Scores a frame on a stream that is thrown away, so that the first real one is on time."""
        trim_memory()
        blank = Frame(np.zeros(self.backend.image_shape, np.uint8), 0.0, "")
        methods = replace(self.selection, review=None).follow(None) if self.selection else None
        stream = MonitoredStream(self.bundle, self.backend.name, None, None, methods)
        stream.observe(Batch(self.backend, 1).infer([blank]))

    def flush(self) -> None:
        """Waits until the review folder is written."""
        if self.selection and self.selection.review:
            self.selection.review.flush()


def _select_methods(bundle: Bundle, options: LiveMethodOptions, every_method: bool) -> "Selection | None":
    """With none to apply, no method's code is even imported."""
    own, is_asked = bundle.manifest.methods, LiveMethodOptions.within(options) != LiveMethodOptions()
    if not (every_method or is_asked or own.calibrator != "temperature" or own.hand_off):
        return None
    from sightcheck.runtime.methods.selection import select, select_all

    return select_all(bundle) if every_method else select(bundle, options)


def trim_memory() -> None:
    """glibc would keep what loading a model freed: twice the size of its weights."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
