"""The probe: a synthetic picture and the outputs that export saw for it, which a backend must give again."""

from typing import NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.frame import Frame

EXTRA = "probe"
SAMPLES = 1024


class Probe(NamedTuple):
    image: Array
    expected: Array
    """One row for each output."""
    tolerance: Array
    """For each output, the distance that rounding can explain."""


def respond(backend: Backend, image: Array) -> Array:
    """For each output, values from all over it. Those of a small one repeat."""
    outputs = Batch(backend, 1, with_logits=True, prepared=True).infer([Frame(image, 0.0, EXTRA)]).outputs
    places = (2 * np.arange(SAMPLES) + 1) / (2 * SAMPLES)
    return np.array([output.ravel()[(places * output.size).astype(int)] for output in outputs if output.size], float)


def check_probe(bundle: Bundle, backend: Backend) -> None:
    """Format 1 bundles have none. An engine of the user's own is for `Monitor.verify` to check."""
    if not (bundle.holds(EXTRA) and backend.runs_graph):
        return
    probe = bundle.extra_tables(EXTRA, Probe)
    distances = np.linalg.norm(respond(backend, probe.image) - probe.expected, axis=1)
    if not (distances <= probe.tolerance).all():
        excess = (distances / probe.tolerance).max()
        problem = f"off by {excess:.1f} times what rounding explains" if np.isfinite(excess) else "not finite"
        raise SightcheckError(
            f"On the bundle's probe, the {backend.name} backend's outputs are {problem}: check the install with "
            "`sightcheck doctor`, try another backend, or export at a higher --precision."
        )
