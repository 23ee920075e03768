"""Times the oracle with its taps, one frame a call, beside the same graph without taps or oracle."""

import argparse
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import onnx

from sightcheck.export.graphs.layers import prune
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES, LOGITS
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.backends.onnx_session import open_session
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


def _seconds(work: Callable[[Frame], object], frame: Frame, clock: Callable[[], float]) -> float:
    start = clock()
    work(frame)
    return clock() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--frames", type=int, default=1000)
    parser.add_argument("--cpu-time", action="store_true", help="For a busy machine. Keep to one core with taskset.")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    print(time_oracle(arguments.bundle, arguments.source, arguments.frames, clock))


if __name__ == "__main__":
    main()
