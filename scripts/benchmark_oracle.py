"""Times the oracle alone, one frame a call, beside the inference that it follows."""

import argparse
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from sightcheck.kernels.pictures import measure_pictures
from sightcheck.runtime.backend import Backend, usable_cores
from sightcheck.runtime.batch import Batch
from sightcheck.runtime.bundle import load_bundle
from sightcheck.runtime.sources import Recording
from sightcheck.runtime.span import Span
from sightcheck.runtime.stream import Stream


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--frames", type=int, default=1000)
    arguments = parser.parse_args()

    bundle = load_bundle(arguments.bundle)
    backend = Backend(bundle.graph, usable_cores())
    stream, batch, times = Stream(bundle, backend.name, Span()), Batch(backend, 1), []
    images = np.zeros((1, *backend.image_shape), np.uint8)
    infer = backend.bind(images).infer
    for frame in islice(cycle(islice(Recording(arguments.source), 300)), arguments.frames):
        images[:] = batch.infer([frame]).images
        start = time.perf_counter()
        infer()
        inferred = time.perf_counter()
        measure_pictures(images.reshape(1, images.shape[1], -1), batch.outputs.looks)
        looking = time.perf_counter() - inferred  # which `infer` has done too
        stream.observe(batch)
        times.append((inferred - start - looking, time.perf_counter() - inferred))
    inference, oracle = 1e6 * np.median(times, axis=0)
    print(f"median inference with taps {inference:.0f} µs, oracle {oracle:.0f} µs ({oracle / inference:.1%})")


if __name__ == "__main__":
    main()
