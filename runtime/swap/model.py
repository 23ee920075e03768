"""A bundle made ready for one run: on its backend, and checked against the run's options."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from sightcheck.runtime.backend import Backend
from sightcheck.runtime.batch import Batch
from sightcheck.runtime.bundle import Bundle, load_bundle
from sightcheck.runtime.conditions import load_conditions
from sightcheck.runtime.errors import SightcheckError, brief
from sightcheck.runtime.hardware import open_backend
from sightcheck.runtime.overlays.folders import require_masks
from sightcheck.runtime.probe import check_probe
from sightcheck.runtime.report import Refusal
from sightcheck.runtime.rules import Rules
from sightcheck.runtime.sampling.sampler import require_short_names
from sightcheck.runtime.settings import Settings
from sightcheck.runtime.stream import Stream
from sightcheck.runtime.warm_up import load_kernels

if TYPE_CHECKING:
    from sightcheck.runtime.idle.background import Background
    from sightcheck.runtime.methods.selection import Selection


class RefusedError(SightcheckError):
    def __init__(self, check: Refusal, cause: str) -> None:
        super().__init__(cause)
        self.check = check


class Tagged(Protocol):
    def retag(self, rules: Rules) -> Callable[[], None]:
        """Reads the source's tags as these rules need them. Calling the result puts them to use."""


class Seat(NamedTuple):
    """What one device has of a model to itself."""

    stream: Stream
    batch: Batch
    background: "Background | None"
    use_tags: list[Callable[[], None]]


class Model(NamedTuple):
    bundle: Bundle
    backend: Backend
    selection: "Selection | None"
    seats: dict[str, Seat]

    def load_kernels(self) -> None:
        load_kernels(self.bundle, self.backend, self.selection)

    def flush(self) -> None:
        if self.selection:
            self.selection.flush()


@dataclass(frozen=True)
class Loader:
    settings: Settings
    devices: Mapping[str, Sequence[Tagged]]
    """By name, each with those of its sources that can have a tags file."""
    threads: int

    def load(self, folder: Path, running: Model | None = None) -> Model:
        """Raises only RefusedError, and leaves the running model untouched.

        A run's first model loads its kernels later, so that /livez answers while they compile.
        """
        with _checking("files"):
            bundle = load_bundle(folder)
        with _checking("backend"):
            backend = open_backend(bundle, self.settings.profile, self.threads, running.backend if running else None)
        with _checking("options"):
            selection = self.settings.choices.load(bundle, running.selection if running else None)
            seats = self._seats(bundle, backend, selection)
        with _checking("probe"):
            check_probe(bundle, backend)
            if running:
                load_kernels(bundle, backend, selection)
        return Model(bundle, backend, selection, seats)

    def _seats(self, bundle: Bundle, backend: Backend, selection: "Selection | None") -> dict[str, Seat]:
        settings, seats = self.settings, {}
        if settings.overlays.folder:
            require_masks(bundle)
        if settings.route.audit_budget:
            require_short_names(bundle.manifest)
        approved = load_conditions(settings.route.state, bundle)
        for name, sources in self.devices.items():
            stream = Stream(bundle, backend.name, settings.span, settings.floor, selection, approved)
            background = settings.counting.load(backend.image_shape, name)
            use_tags = [source.retag(bundle.manifest.rules) for source in sources]
            seats[name] = Seat(stream, Batch(backend, 1, background), background, use_tags)
        return seats


@contextmanager
def _checking(check: Refusal) -> Iterator[None]:
    try:
        yield
    except SightcheckError as error:
        raise RefusedError(check, str(error)) from None
    except Exception as error:  # each library has errors of its own, and none may end a run that has a good model
        raise RefusedError(check, f"The bundle cannot be loaded ({type(error).__name__}: {brief(error)}).") from error
