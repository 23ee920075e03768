"""What the GPU backends share: upload, inference, the oracle's kernels and download, in that order on one stream."""

import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.cuda.pictures import measure_pictures
from sightcheck.runtime.backends.array_groups import each_array
from sightcheck.runtime.backends.base import Backend, Bound, PostProcessor, Step, as_rows
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.cuda_stream import CudaStream
from sightcheck.runtime.backends.profiles import Profile
from sightcheck.runtime.common.errors import SightcheckError, brief


def _arrays(group: Any) -> Iterator[Any]:
    for member in group or ():
        yield from _arrays(member) if isinstance(member, tuple | None) else [member]


class GpuBackend(Backend):
    """Threads take turns on the stream, so they share the GPU's buffers. Each has its own pinned ones."""

    def __init__(self, graph: Path | bytes, cores: Cores, post: PostProcessor | None, profile: Profile) -> None:
        self._stream, self._lock = self._open_stream(), threading.Lock()
        self._on_gpu: dict[int, tuple[Any, list[Step]]] = {}
        """For each number of frames, its `Buffers` and the inferences bound to them."""
        with self._stream.current():
            super().__init__(graph, cores, each_array(self._stream.to_device, post), profile)

    @abstractmethod
    def _open_stream(self) -> CudaStream: ...

    def new_images(self, frames: int) -> Array:
        with self._turn():
            return self._stream.pinned_like(super().new_images(frames))

    def bind(self, images: Array, with_logits: bool = False) -> Bound:
        empty = self._buffers(images)
        with self._turn():
            if len(images) not in self._on_gpu:
                buffers = each_array(self._stream.to_device, empty)
                self._on_gpu[len(images)] = buffers, self._inferences(buffers)
            on_gpu, inferences = self._on_gpu[len(images)]
            wanted = empty[1:3] if with_logits else self.without_scratch(empty.outputs, empty.processed)
            results = [each_array(self._stream.pinned_like, group) for group in wanted]
            areas = self._stream.pinned_like(empty.areas)
            areas[:] = empty.areas

            def finish(stream: Any) -> None:
                on_gpu.areas.copy_to_device(areas, stream)
                measure_pictures(as_rows(on_gpu.images), on_gpu.areas, on_gpu.outputs.image_stats, stream=stream)
                if self._post:
                    self._post.run_on_gpu(on_gpu, stream)
                for source, target in zip(_arrays(on_gpu[1:3]), _arrays(results), strict=True):
                    if target.size:
                        source.copy_to_host(target, stream)

            upload = self._stream.record(partial(on_gpu.images.copy_to_device, images))
            steps = [upload, *inferences, self._stream.record(finish), self._stream.wait]

        def infer() -> None:
            with self._turn():
                for step in steps:
                    step()

        return Bound(infer, results[0], results[1], areas)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """After an error a CUDA context may give wrong answers, so the first one is final."""
        with self._lock:
            if self.failure:
                raise SightcheckError(self.failure)
            try:
                with self._stream.current():
                    yield
            except Exception as error:  # each library has errors of its own
                self.failure = f"The GPU failed ({brief(error)}): restart, and if it recurs run `sightcheck doctor`."
                raise SightcheckError(self.failure) from error
