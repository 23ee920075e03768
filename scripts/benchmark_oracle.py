"""Times the oracle with its taps, one frame a call, beside the same graph without taps or oracle.

With --alone it times the oracle on outputs that are given to it in batches, as from a GPU.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from sightcheck.export.graphs.layers import prune
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES, LOGITS, TAPS, further_outputs
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.backends.onnx_session import open_session
from sightcheck.runtime.bundle.external_backend import ExternalBackend
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.common.threads import usable_cores
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.image_files import image_of
from sightcheck.runtime.frames.images import resize_into
from sightcheck.runtime.frames.recording import Recording
from sightcheck.runtime.oracle.monitored_stream import MonitoredStream
from sightcheck.runtime.stats.window_limits import WindowLimits

BLOCK = 25
"""Frames in a row for each side. Changing sides at every frame would have two copies of the weights share the cache."""
FRAME_RATE = 30


def pictures(source: Path) -> list[Array]:
    images = (image_of(frame.image) for frame in islice(Recording(source), 200))
    return [image for image in images if image is not None]


def unmonitored(graph: Path, batch: Batch) -> Callable[[Frame], None]:
    """The bundle's own way from a frame to logits, and nothing else."""
    model = onnx.load(graph)
    del model.graph.output[1:]
    prune(model.graph)
    session = open_session(model.SerializeToString(), usable_cores())
    images, logits, binding = batch.images.copy(), batch.outputs.logits.copy(), session.io_binding()
    binding.bind_input(IMAGES, "cpu", 0, np.uint8, images.shape, images.ctypes.data)
    binding.bind_output(LOGITS, "cpu", 0, np.float32, logits.shape, logits.ctypes.data)

    def infer(frame: Frame, _keeps_alive: Array = logits) -> None:
        resize_into(images[0], np.asarray(frame.image))
        session.run_with_iobinding(binding)

    return infer


def time_oracle(folder: Path, source: Path, count: int, clock: Callable[[], float] = time.perf_counter) -> str:
    bundle = load_bundle(folder)
    backend = CpuBackend(bundle.graph, Cores.together(), bundle.task.post_processor)
    stream, batch, frames = MonitoredStream(bundle, backend.name, WindowLimits()), Batch(backend, 1), []
    for image in pictures(source):
        frames.append(Frame(batch.infer([Frame(image, 0, "")]).images[0].copy(), 0, ""))
    sides = unmonitored(bundle.graph, batch), lambda frame: stream.observe(batch.infer([frame]))

    supply, medians = cycle(frames), []
    for _ in range(max(1, count // BLOCK)):
        block = list(islice(supply, BLOCK))
        medians.append([np.median([_seconds(side, frame, clock) for frame in block]) for side in sides])
    plain, monitored = 1e6 * np.transpose(medians)
    inference, (low, oracle, high) = np.median(plain), np.quantile(monitored - plain, [0.25, 0.5, 0.75])
    return (
        f"inference {inference:.0f} µs, oracle with taps {oracle:.0f} µs, or {oracle / inference:.1%} "
        f"(quartiles {low:.0f} and {high:.0f} µs)"
    )


def time_alone(folder: Path, source: Path, count: int, size: int, clock: Callable[[], float]) -> str:
    bundle = load_bundle(folder)
    model = Batch(CpuBackend(bundle.graph, Cores.together(), bundle.task.post_processor), size)
    model.backend.framed(bundle.manifest.preprocessing.framing)
    images, recorded = cycle(pictures(source)), []
    for _ in range(max(1, 200 // size)):
        own = list(islice(images, size))
        model.infer(Frame(image, 0, "") for image in own)
        outputs = {LOGITS: model.outputs.logits, TAPS: model.outputs.taps}
        outputs |= further_outputs(model.processed, bundle.manifest.outputs)
        recorded.append((own, {name: array.copy() for name, array in outputs.items()}))

    engine, figures = ExternalBackend(bundle, "given"), []
    for with_results in False, True:
        stream, batch, seconds = MonitoredStream(bundle, engine.name, WindowLimits()), Batch(engine, size), []
        for first, (own, engine.given) in zip(range(0, count, size), cycle(recorded)):
            batch.infer(Frame(image, (first + row) / FRAME_RATE, "") for row, image in enumerate(own))
            seconds.append(_seconds(partial(stream.observe, with_results=with_results), batch, clock))
        figures.append(1e6 * np.mean(seconds[2:]) / size)  # the first ones load the kernels
    return f"batches of {size}: oracle {figures[0]:.0f} µs a frame, or {figures[1]:.0f} µs with each frame's result"


def _seconds(work: Callable[[Any], object], given: Frame | Batch, clock: Callable[[], float]) -> float:
    start = clock()
    work(given)
    return clock() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--frames", type=int, default=1000)
    parser.add_argument("--alone", type=int, metavar="BATCH", help="Give the outputs, in batches of this size.")
    parser.add_argument("--cpu-time", action="store_true", help="For a busy machine. Keep to one core with taskset.")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    if arguments.alone:
        print(time_alone(arguments.bundle, arguments.source, arguments.frames, arguments.alone, clock))
    else:
        print(time_oracle(arguments.bundle, arguments.source, arguments.frames, clock))


if __name__ == "__main__":
    main()
