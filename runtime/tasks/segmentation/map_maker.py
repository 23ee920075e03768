"""A segmenter's post-processing: from its logits to its maps, on the CPU or on a GPU."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.maps import Maps, Upsampling, empty_maps, map_frames
from sightcheck.kernels.temperatures import Temperatures
from sightcheck.runtime.backends.base import LOGITS, PREFIX, Buffers

CELLS = PREFIX + "cells"
"""The graph's further output."""


class Segmented(NamedTuple):
    cells: Array
    """[frames, FEATURES + 1, rows, columns]."""
    maps: Maps


class MapMaker(NamedTuple):
    temperatures: Temperatures
    upsampling: Upsampling

    @property
    def scratch(self) -> tuple[str, ...]:
        return "classes", "temperatures"

    def new_buffers(self, outputs: Mapping[str, Array]) -> Segmented:
        return Segmented(outputs[CELLS], empty_maps(outputs[LOGITS], self.upsampling))

    def run(self, buffers: Buffers) -> None:
        map_frames(*self._arguments(buffers))

    def run_on_gpu(self, buffers: Buffers, stream: Any) -> None:
        from sightcheck.kernels.cuda import maps  # it needs numba-cuda

        maps.map_frames(*self._arguments(buffers), stream=stream)

    def _arguments(self, buffers: Buffers) -> tuple[Array, Array, Array, Temperatures, Upsampling, Maps]:
        images, outputs, segmented, _ = buffers
        return outputs.logits, images, outputs.taps, self.temperatures, self.upsampling, segmented.maps
