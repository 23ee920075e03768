"""Times each CUDA kernel against the same work in PyTorch, which must be installed. Both read PyTorch's buffers.

A time is the median wall-clock time of one call and the wait for its end, so launching counts. Each side is timed as
Python launches it, and as a recorded CUDA graph, which is how the runtime launches. All results are first held against
the CPU's.
"""

import statistics
import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
import torch_forms

from sightcheck.export import specimens
from sightcheck.export.doctor.comparisons import KERNELS, distance
from sightcheck.export.segmentation.specimens import for_maps
from sightcheck.kernels.cuda import forms
from sightcheck.kernels.cuda.launch import readable
from sightcheck.runtime.backends.array_groups import each_array
from sightcheck.runtime.backends.cuda_stream import own_stream

CALLS, TOLERANCE = 200, 1e-4
STREETS, CITY, MANY = (11, (88, 120), (352, 480)), (19, (256, 512), (1024, 2048)), (150, (128, 128), (512, 512))
CASES: list[tuple[str, str, Callable[[], tuple[Any, ...]]]] = [
    ("measure_pictures", "224x224", partial(specimens.for_pictures, 1, (224, 224))),
    ("measure_pictures", "16 of 2048x1024", partial(specimens.for_pictures, 16, (1024, 2048))),
    *(
        (
            "map_frames",
            f"{kind}, {size[0]} classes, {size[2][1]}x{size[2][0]}",
            partial(for_maps, local, 1, *size),
        )
        for kind, local in (("local", True), ("clusters", False))
        for size in (STREETS, CITY, MANY)
    ),
    ("check_samples", "1 frame", partial(specimens.for_samples, 1)),
    ("check_samples", "65,536 frames", partial(specimens.for_samples, 65_536)),
    ("slide_moments", "1 frame of 300", partial(specimens.for_moments, 1, 300)),
    ("slide_moments", "4,096 frames of 32,768", partial(specimens.for_moments, 4096, 32_768)),
]


def microseconds(
    call: Callable[[], object], wait: Callable[[], object] = torch.cuda.synchronize, calls: int = CALLS
) -> float:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        call()
        wait()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def on_gpu(arguments: tuple[Any, ...]) -> list[Any]:
    return [each_array(lambda array: torch.from_numpy(array).cuda(), argument) for argument in arguments]


def on_host(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [on_host(member) for member in value]
    return value.cpu().numpy() if isinstance(value, torch.Tensor) else value


def measure(name: str, arguments: tuple[Any, ...]) -> list[float]:
    """On the CPU, then ours and PyTorch's as launched, then both as graphs."""
    cpu, kernel = next(each for each in KERNELS if each.__name__ == name), getattr(forms, name)
    expected, ours, theirs = deepcopy(arguments), on_gpu(arguments), getattr(torch_forms, name)(*on_gpu(arguments))
    cpu(*expected)
    kernel(*ours)
    errors = [distance(on_host(ours), expected)]
    errors += [distance(on_host(result), expected[place]) for place, result in theirs().items()]
    if not all(error <= TOLERANCE for error in errors):
        raise SystemExit(f"{name} differs from the CPU: ours, then PyTorch's, by {errors}")

    launch = partial(kernel, *map(readable, ours))
    with torch.cuda.graph(their_graph := torch.cuda.CUDAGraph()):
        theirs()
    on_cpu = microseconds(partial(cpu, *expected), lambda: None, calls=5)
    return [on_cpu, *map(microseconds, (launch, theirs, own_stream().record(launch), their_graph.replay))]


def main() -> None:
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True  # fp32, by its fastest method
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}. Times are in microseconds.\n")
    print("| Kernel | Size | CPU | Graph | PyTorch's graph | Ratio | Launched | PyTorch launched | Ratio |")
    print("|---" * 9 + "|")
    for name, size, arguments in CASES:
        cpu, ours, theirs, our_graph, their_graph = measure(name, arguments())
        pairs = (f"{a:,.0f} | {b:,.0f} | {b / a:.1f}" for a, b in ((our_graph, their_graph), (ours, theirs)))
        print(f"| `{name}` | {size} | {cpu:,.0f} | {' | '.join(pairs)} |", flush=True)


if __name__ == "__main__":
    main()
