"""The `openvino` backend: OpenVINO's CPU plugin."""

import logging
import sys
import threading
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES, PREFIX, Backend, Step
from sightcheck.runtime.backends.registry import OPENVINO

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or the import below reports to its makers
import openvino  # noqa: E402

log = logging.getLogger(__name__)

BF16_MARK = PREFIX + "bf16"
"""A key in the metadata of a graph that is to be computed in bf16. Its tensors are fp32 all the same."""

_core = cache(openvino.Core)


def has_bf16() -> bool:
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _name(output: Any) -> str:
    """Its tensor also answers to the names of those that it merely repeats."""
    return str(output.node.friendly_name.removesuffix("/sink_port_0"))


class OpenVinoBackend(Backend):
    name = OPENVINO

    def _load(self, graph: Path | bytes) -> dict[str, Sequence[Any]]:
        self._model = _core().read_model(graph)
        wants_bf16 = self._model.has_rt_info(["framework", BF16_MARK])
        self._precision = "bf16" if wants_bf16 and has_bf16() else "f32"
        if wants_bf16 and not has_bf16():
            log.warning("This processor does not compute in bf16, so the bundle runs in fp32. int8 would be faster.")
        self._compiled: dict[int, Any] = {}
        """By the number of frames. Fixed shapes run fastest, and each holds a copy of the weights."""
        self._compiling = threading.Lock()
        frames, *sides = self._model.input().partial_shape
        image = [side.get_length() for side in sides]
        self._image, self._full_batch = image, self.profile.batch_size(*image[:2])
        first = self._compile(1).create_infer_request()
        first.get_input_tensor().data[:] = 0
        # A run gives the shapes, also of outputs that follow a list of boxes.
        shapes = {_name(port): output.shape for port, output in first.infer().items()}
        return {IMAGES: [frames.get_length() if frames.is_static else None, *image]} | shapes

    def _part_size(self, frames: int) -> int:
        return self._full_batch if frames % self._full_batch == 0 and not self._most_frames else 1

    def _compile(self, frames: int) -> Any:
        with self._compiling:
            if frames not in self._compiled:
                self._model.reshape([frames, *self._image])
                settings = {
                    "INFERENCE_PRECISION_HINT": self._precision,  # left to itself, it takes the narrowest
                    "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
                    "NUM_STREAMS": self.cores.workers,
                    "INFERENCE_NUM_THREADS": self.cores.workers * self.cores.threads,
                    "ENABLE_HYPER_THREADING": self.cores.workers > 1,
                    "ENABLE_CPU_PINNING": False,  # decoders and other models share the cores
                }
                self._compiled[frames] = _core().compile_model(self._model, "CPU", settings)
            return self._compiled[frames]

    def _inference(self, tensors: dict[str, Array]) -> Step:
        request = self._compile(len(tensors[IMAGES])).create_infer_request()
        for name, array in tensors.items():
            request.set_tensor(name, openvino.Tensor(array, shared_memory=True))
        if self.cores.workers == 1:
            return partial(request.infer, share_outputs=True)

        def infer() -> None:  # on a free stream, where `request.infer` would wait for the one that its thread was dealt
            request.start_async()
            request.wait()

        return infer
