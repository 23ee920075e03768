"""Runs the backends and the CUDA kernels on the specimens, and measures how far they are from the CPU."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from sightcheck.export import specimens
from sightcheck.export.registry import exporters
from sightcheck.export.specimens import FRAMES, KernelCases
from sightcheck.kernels.invariants import check_samples
from sightcheck.kernels.moments import slide_moments
from sightcheck.kernels.pictures import measure_pictures
from sightcheck.runtime.backends.base import IMAGES, LOGITS, TAPS, Backend
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.backends.profiles import Profile
from sightcheck.runtime.backends.start import start_backend

TOLERANCE = 5e-5
"""Another order of fp32 sums stays well under this, and TF32 does not."""

KERNELS: KernelCases = {
    measure_pictures: lambda: [specimens.for_pictures(FRAMES, (117, 203))],
    **{kernel: cases for exporter in exporters() for kernel, cases in exporter.kernels.items()},
    check_samples: lambda: [specimens.for_samples(100)],
    slide_moments: lambda: [specimens.for_moments(40, 70)],
}


def distance(actual: Any, expected: Any) -> float:
    """The worst among the arrays: a relative error, or for whole numbers the share that differ. NaN if any is."""
    if isinstance(expected, tuple | list):
        return float(np.max([distance(*pair) for pair in zip(actual, expected, strict=True)]))
    if not isinstance(expected, np.ndarray) or not expected.size:
        return 0.0
    if expected.dtype.kind != "f":
        return float(np.mean(actual != expected))
    return float(np.linalg.norm(actual - expected) / (np.linalg.norm(expected) or 1))


def _results(backend: Backend, frames: int) -> tuple[Any, ...]:
    images = backend.new_images(frames)
    infer, *results, _ = backend.bind(images, with_logits=True)
    images[:] = specimens.pictures(frames, specimens.SIZE)
    infer()
    return tuple(results)


def compare_backend(name: str, profile: Profile) -> float:
    """The worst distance over each task's specimen. The CPU itself is held against ONNX's own reference."""
    distances = []
    for graph, post in (exporter.specimen() for exporter in exporters()):
        backend = start_backend(name, graph, Cores(), post, profile)
        for frames in 1, FRAMES:
            actual = _results(backend, frames)
            if name == "cpu":
                inputs = {IMAGES: specimens.pictures(frames, specimens.SIZE)}
                expected = ReferenceEvaluator(onnx.load_from_string(graph)).run([LOGITS, TAPS], inputs)
                distances.append(distance(actual[0][:2], expected))
            else:
                distances.append(distance(actual, _results(CpuBackend(graph, Cores(), post), frames)))
    return float(np.max(distances))


def compare_kernel(kernel: Callable[..., None]) -> float:
    from sightcheck.kernels.cuda import forms

    expected = KERNELS[kernel]()
    actual = deepcopy(expected)
    for on_cpu, on_gpu in zip(expected, actual, strict=True):
        kernel(*on_cpu)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Host array")
            getattr(forms, kernel.__name__)(*on_gpu)
    return distance(actual, expected)
