"""Times backends side by side."""

import time
from collections.abc import Sequence

import numpy as np

from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.backends.batch import batch_size


def seconds_per_frame(backends: Sequence[Backend], rounds: int, patience: float) -> list[float]:
    """Of one inference at a time. They take turns and each keeps its best, so that other work favours none.

    After `patience` seconds, no round beyond the second begins. The first only warms up.
    """
    steps, end = [], time.monotonic() + patience
    for backend in backends:
        images = backend.new_images(batch_size(backend))
        images[:] = np.random.default_rng(0).integers(0, 256, images.shape, np.uint8)
        steps.append((backend.bind(images).infer, len(images)))
    best = [np.inf] * len(steps)
    for done in range(rounds):
        if done >= 2 and time.monotonic() > end:
            break
        for place, (infer, frames) in enumerate(steps):
            start = time.perf_counter()
            infer()
            best[place] = min(best[place], (time.perf_counter() - start) / frames)
    return best
