"""Shares one backend among cameras, in the order in which their pictures come.

A free worker takes all that wait, up to a batch. So batches grow with the load, and no picture waits for another.
"""

import math
import threading
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.array_groups import joined, rows_of
from sightcheck.runtime.backends.base import Backend, Outputs
from sightcheck.runtime.backends.batch import batch_size
from sightcheck.runtime.backends.registry import BACKENDS
from sightcheck.runtime.common.threads import FairSemaphore

PLACES = 2
"""For each row of each worker: one runs while the next is resized. That bounds a frame's wait to about two batches."""
GPU_WORKERS = 2
"""One fills a batch while the other's runs. More would only split the batches, as they take turns on one stream."""
GPU_FILLED = 0.5
"""A GPU runs a batch that has this share of its pictures. A CPU would pay for the empty rows, and runs smaller ones."""


class Inferred(NamedTuple):
    """What a backend made of some pictures, one row each."""

    outputs: Outputs
    processed: Any


class _Request(NamedTuple):
    images: Array
    areas: Array
    answer: "Future[Inferred]"


class _Lane:
    """One worker's buffers. It has few sizes of batch, since each costs memory, and some backends a compilation."""

    def __init__(self, backend: Backend, size: int, least_filled: float) -> None:
        self._backend, self._images, self._least_filled = backend, backend.new_images(size), least_filled
        self._bound = {rows: backend.bind(self._images[:rows]) for rows in sorted({size, math.isqrt(size), 1})[::-1]}

    def infer(self, images: Array, areas: Array) -> Inferred:
        """The results are a copy."""
        parts = []
        while len(images):
            size = next(size for size in self._bound if len(images) >= self._least_filled * size)
            bound, count = self._bound[size], min(size, len(images))
            self._images[:count], bound.areas[:count] = images[:count], areas[:count]
            bound.infer()
            kept = Inferred(*self._backend.without_scratch(bound.outputs, bound.processed))
            parts.append(joined(kept if count == size else rows_of(kept, slice(count))))
            images, areas = images[count:], areas[count:]
        return parts[0] if len(parts) == 1 else joined(*parts)  # type: ignore[no-any-return]


class Scheduler:
    """Its workers only infer, so no camera can hold one up. They end once nothing refers to it."""

    def __init__(self, backend: Backend, cameras: int) -> None:
        self.backend, self.size = backend, batch_size(backend) if cameras > 1 else 1
        is_gpu = BACKENDS[backend.name].needs_gpu
        workers = min(backend.cores.workers, GPU_WORKERS if is_gpu else cameras)
        self._lanes: SimpleQueue[_Lane] = SimpleQueue()
        for _ in range(workers):
            self._lanes.put(_Lane(backend, self.size, GPU_FILLED if is_gpu else 1))
        self._workers = ThreadPoolExecutor(workers, "sightcheck-worker") if cameras > 1 else None
        self._waiting, self._lock = deque[_Request](), threading.Lock()
        self.places = FairSemaphore(PLACES * backend.cores.workers * self.size)
        """A camera that takes one before it chooses its frame waits out an overload first, and then has a new frame."""

    def infer(self, images: Array, areas: Array) -> Inferred:
        """Takes up to `size` pictures, and where each lies within its padding. The results are the caller's to keep."""
        self._waiting.append(request := _Request(images, areas, Future()))
        if self._workers:
            self._workers.submit(self._serve)
        else:  # a lone camera is spared the change of thread
            self._serve()
        return request.answer.result()

    def _serve(self) -> None:
        if not (requests := self._take()):
            return
        lane = self._lanes.get()
        try:
            images, areas, _ = zip(*requests, strict=True)
            inferred, first = lane.infer(np.concatenate(images), np.concatenate(areas)), 0
            answers = [rows_of(inferred, slice(first, first := first + len(each))) for each in images]
        except Exception as error:  # the cameras raise it
            for request in requests:
                request.answer.set_exception(error)
        else:
            for request, answer in zip(requests, answers, strict=True):
                request.answer.set_result(answer)
        finally:
            self._lanes.put(lane)

    def _take(self) -> list[_Request]:
        requests, room = [], self.size
        with self._lock:
            while self._waiting and len(self._waiting[0].images) <= room:
                requests.append(self._waiting.popleft())
                room -= len(requests[-1].images)
        return requests
