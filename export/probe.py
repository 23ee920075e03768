"""Makes a bundle's probe, and measures how far its outputs may differ on other hardware."""

import cv2
import numpy as np

from sightcheck.export.graphs.graph import Graph
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.bundle.probe import Probe, respond
from sightcheck.runtime.common.errors import SightcheckError

SHARE = 0.02
"""The tolerance, as a share of an output's length. TF32 and fp16 keep 11 bits, so each layer errs by about 0.05%."""
TRIALS, MARGIN = 8, 3.0


def make_probe(graph: Graph) -> Probe:
    """Moving each pixel by a grey level changes every rounding in the graph, as other hardware would.

    So the tolerance fits the model and its precision, also where the user has quantised it.
    """
    backend, rng = graph.backend(), np.random.default_rng(0)
    image = _picture(backend.image_shape[0], backend.image_shape[1], rng)
    expected = respond(backend, image)
    trials = [respond(backend, (image + rng.integers(-1, 2, image.shape)).astype(np.uint8)) for _ in range(TRIALS)]
    for form in filter(None, (graph.content, graph.conversion.tensorrt)):  # as other backends will run it
        trials.append(respond(CpuBackend(form, Cores()), image))
    noise = np.linalg.norm(np.array(trials) - expected, axis=2).max(0)
    if not np.isfinite(noise).all():
        raise SightcheckError("The output for a test picture is not finite: check the model, --mean and --std.")
    return Probe(image, expected, SHARE * np.linalg.norm(expected, axis=1) + MARGIN * noise + 1e-6)


def _picture(height: int, width: int, rng: np.random.Generator) -> Array:
    """Coloured patches of three sizes, so that every depth of the model has something to respond to."""
    patches = (rng.uniform(1, 254, (cells, cells, 3)) for cells in (2, 5, 17))
    layers = [cv2.resize(patch, (width, height), interpolation=cv2.INTER_NEAREST) for patch in patches]
    return np.asarray(np.mean(layers, axis=0), np.uint8)
