"""The invariant checks, on a GPU."""

from typing import Any

from numba import cuda

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.cuda.launch import blocks_for, cuda_kernel, launch, readable
from sightcheck.kernels.invariants import InvariantLimits, Samples, Tree, check_sample

THREADS = 64


@cuda_kernel
def check_each(samples: Samples, tree: Tree, limits: InvariantLimits, broken: Array) -> None:
    frame = cuda.grid(1)
    if frame < len(broken):
        check_sample(samples, frame, tree, limits, broken[frame])


def check_samples(samples: Samples, tree: Tree, limits: InvariantLimits, broken: Any, stream: Any = 0) -> None:
    samples, tree, broken = map(readable, (samples, tree, broken))
    launch(check_each, (blocks_for(len(broken), THREADS),), THREADS, stream, samples, tree, limits, broken)
