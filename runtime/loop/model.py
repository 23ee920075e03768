"""A bundle made ready for one monitor."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sightcheck.runtime.backend import Backend, usable_cores
from sightcheck.runtime.batch import Batch
from sightcheck.runtime.bundle import Bundle, load_bundle
from sightcheck.runtime.conditions import load_conditions
from sightcheck.runtime.hardware import open_backend
from sightcheck.runtime.idle.options import Counting
from sightcheck.runtime.loop.outside import OutsideBackend
from sightcheck.runtime.loop.stream import LoopStream
from sightcheck.runtime.methods.choices import Choices
from sightcheck.runtime.sources import Frame
from sightcheck.runtime.span import Span
from sightcheck.runtime.stream import Stream
from sightcheck.runtime.warm_up import warm_up

if TYPE_CHECKING:
    from sightcheck.runtime.methods.selection import Selection


class Model(NamedTuple):
    bundle: Bundle
    backend: Backend
    selection: "Selection | None"
    stream: LoopStream
    batch: Batch


class Options(NamedTuple):
    name: str
    device: Path | str | None
    engine: str | None
    span: Span
    floor: float | None
    choices: Choices
    counting: Counting
    state: Path | str | None

    def load(self, folder: Path, running: Model | None = None) -> Model:
        bundle = load_bundle(folder)
        if self.engine:
            backend: Backend = OutsideBackend(bundle, self.engine)
        else:
            backend = open_backend(bundle, self.device, usable_cores(), running.backend if running else None)
        selection = self.choices.load(bundle, running.selection if running else None)
        approved = load_conditions(self.state, bundle)
        stream = LoopStream(bundle, backend.name, self.span, self.floor, selection, approved)
        stream.probe = "unchecked" if self.engine else None
        warm_up(bundle, backend, selection)
        batch = Batch(backend, 1, self.counting.load(backend.image_shape, self.name))
        tracked = Frame(np.zeros(backend.image_shape, np.uint8), 0.0, "", track=1, triggered=True)
        Stream(bundle, backend.name, None).observe(batch.infer([tracked]))  # loads the kernel for tracks now
        return Model(bundle, backend, selection, stream, batch)
