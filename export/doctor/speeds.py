"""Times a bundle on each backend that runs it."""

import time
from contextlib import closing
from itertools import repeat

import onnx

from sightcheck.export import specimens
from sightcheck.export.graphs.bf16 import as_bf16
from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.backends.batch import infer_all
from sightcheck.runtime.backends.registry import OPENVINO
from sightcheck.runtime.backends.start import start_backend
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.session.loaded_model import LoadedModel

SECONDS, ROUNDS = 0.4, 3
AS_BF16 = f"--device {OPENVINO}, exported with --precision bf16"


def time_settings(models: list[LoadedModel]) -> dict[str, float]:
    """Frames a second, by what a user would type. The settings take turns, and each keeps its best."""
    backends = {f"--device {model.backend.name}": model.backend for model in models}
    for model in filter(_may_become_bf16, models):
        backends[AS_BF16] = _in_bf16(model)
    rounds = [[_rate(backend) for backend in backends.values()] for _ in range(ROUNDS)]
    return {name: round(max(rates), 1) for name, rates in zip(backends, zip(*rounds, strict=True), strict=True)}


def _may_become_bf16(model: LoadedModel) -> bool:
    if model.backend.name != OPENVINO or model.bundle.manifest.precision != "fp32":
        return False
    from sightcheck.runtime.backends.openvino import has_bf16

    return has_bf16()


def _in_bf16(model: LoadedModel) -> Backend:
    graph, like = as_bf16(onnx.load(model.bundle.graph)).SerializeToString(), model.backend
    return start_backend(OPENVINO, graph, like.cores, model.bundle.task.post_processor, like.profile)


def _rate(backend: Backend) -> float:
    """On every core, as for a recording, but without decoding or the oracle."""
    height, width, _ = backend.image_shape
    frames = repeat(Frame(specimens.pictures(1, (height, width))[0], 0.0, ""))
    with closing(infer_all(backend, frames, prepared=True)) as batches:
        workers, count = range(backend.cores.workers), 0
        for _ in workers:  # they end together, so whole rounds are counted
            next(batches)
        start = time.perf_counter()
        while (seconds := time.perf_counter() - start) < SECONDS:
            count += sum(len(next(batches).frames) for _ in workers)
    return count / seconds
