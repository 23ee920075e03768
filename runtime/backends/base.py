"""The interface through which frames reach a graph. `registry.py` lists what implements it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.pictures import IMAGE_STAT_COLUMNS, measure_pictures, whole_areas
from sightcheck.runtime.backends.array_groups import emptied
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.profiles import PLAIN, Profile
from sightcheck.runtime.frames.resize import STRETCH, Framing
from sightcheck.runtime.frames.video_picture import Pixels
from sightcheck.runtime.messages.report import UnusedGpu

PREFIX = "sightcheck/"
IMAGES, LOGITS, TAPS = (PREFIX + name for name in ("images", "logits", "taps"))
"""The graph's input, and the outputs that every task's graph has."""

Step = Callable[[], None]


class Outputs(NamedTuple):
    """What the oracle reads of any task's frames."""

    logits: Array
    """[frames, classes, ...]."""
    taps: Array
    """[frames, taps]."""
    image_stats: Array
    """[frames, IMAGE_STAT_COLUMNS]."""


class Buffers(NamedTuple):
    """The arrays of one batch, on the host or on a GPU."""

    images: Array
    """uint8 [frames, height, width, 3]."""
    outputs: Outputs
    processed: Any
    """The post-processor's named tuple, if there is one."""
    areas: Array
    """[frames, 4]: the top, bottom, left and right of each picture within its padding."""


class PostProcessor(Protocol):
    """A task's work on its graph's outputs, done where they lie. It is a named tuple, so that a GPU can copy it."""

    @property
    def scratch(self) -> tuple[str, ...]:
        """The fields of its buffers, at any depth, that only it reads, and which a GPU therefore keeps."""

    def new_buffers(self, outputs: Mapping[str, Array]) -> Any:
        """A named tuple of arrays. It holds each of the graph's further outputs, in a field of that name."""

    def run(self, buffers: Buffers) -> None: ...

    def run_on_gpu(self, buffers: Buffers, stream: Any) -> None: ...


class Bound(NamedTuple):
    """A backend tied to an array of images. `infer` fills the results from what it and `areas` then hold."""

    infer: Step
    outputs: Outputs
    processed: Any
    areas: Array


class Backend(ABC):
    """Several threads may run one backend at once, each on its own buffers."""

    name: str
    runs_graph = True
    failure: str | None = None
    """Why the backend can infer no more."""
    unused_gpu: UnusedGpu | None = None
    """Why it stands in for a GPU that was found."""
    framing = STRETCH

    def __init__(
        self, graph: Path | bytes, cores: Cores, post: PostProcessor | None = None, profile: Profile = PLAIN
    ) -> None:
        self._post, self.profile, self.cores = post, profile, cores.within(profile.cores)
        shapes = self._load(graph)
        batch, *self.image_shape = shapes[IMAGES]
        self._most_frames = batch if isinstance(batch, int) and batch > 0 else None
        self._shapes = {name: shape[1:] for name, shape in shapes.items() if name != IMAGES}
        self.classes, self.tap_width = self._shapes[LOGITS][0], self._shapes[TAPS][0]

    @abstractmethod
    def _load(self, graph: Path | bytes) -> dict[str, Sequence[Any]]:
        """The shape of the input and of each output. A number as the input's first is the most frames that it takes."""

    @abstractmethod
    def _inference(self, tensors: dict[str, Array]) -> Step:
        """A function that runs the graph from the input among these arrays into the others."""

    def framed(self, framing: Framing) -> "Backend":
        """The graph starts at the model's size, so a backend that takes whole frames must be told how to get there."""
        self.framing = framing
        return self

    def fit_into(self, target: Array, image: Pixels) -> None:
        self.framing.fit_into(target, image)

    def new_images(self, frames: int) -> Array:
        """An array for `bind`, which also takes its first few rows."""
        return np.zeros((frames, *self.image_shape), np.uint8)

    def bind(self, images: Array, with_logits: bool = False) -> Bound:
        """A GPU keeps logits that it post-processes to itself unless they are asked for, and gives an empty array."""
        buffers = self._buffers(images)
        steps: list[Step] = [
            *self._inferences(buffers),
            partial(measure_pictures, as_rows(images), buffers.areas, buffers.outputs.image_stats),
        ]
        steps += [partial(self._post.run, buffers)] if self._post else []

        def infer(_kept: object = buffers) -> None:  # the binding holds only their addresses
            for step in steps:
                step()

        return Bound(infer, buffers.outputs, buffers.processed, buffers.areas)

    def without_scratch(self, outputs: Outputs, processed: Any) -> tuple[Outputs, Any]:
        """With empty arrays in place of those that only the post-processor reads, its logits among them."""
        if not self._post:
            return outputs, processed
        return emptied(outputs, ["logits"]), emptied(processed, self._post.scratch)

    def _buffers(self, images: Array) -> Buffers:
        arrays = {name: np.zeros((len(images), *shape), np.float32) for name, shape in self._shapes.items()}
        outputs = Outputs(arrays[LOGITS], arrays[TAPS], np.zeros((len(images), IMAGE_STAT_COLUMNS)))
        processed = self._post.new_buffers(arrays) if self._post else None
        return Buffers(images, outputs, processed, whole_areas(*images.shape[:3]))

    def _part_size(self, frames: int) -> int:
        """How many frames of such a batch the graph is given at a time."""
        return self._most_frames or frames

    def _inferences(self, buffers: Buffers) -> list[Step]:
        images, outputs, processed, _ = buffers
        tensors = {IMAGES: images, LOGITS: outputs.logits, TAPS: outputs.taps}
        tensors |= further_outputs(processed, self._shapes)
        most = self._part_size(len(images))
        parts = [slice(first, first + most) for first in range(0, len(images), most)]
        return [self._inference({name: array[rows] for name, array in tensors.items()}) for rows in parts]


def further_outputs(processed: Any, names: Iterable[str]) -> dict[str, Array]:
    """Those of a graph's outputs that a post-processor's buffers hold."""
    own = (name for name in names if processed and name not in (LOGITS, TAPS))
    return {name: getattr(processed, name.removeprefix(PREFIX)) for name in own}


def as_rows(images: Array) -> Array:
    """[frames, height, 3 * width], as the picture kernels take them."""
    return images.reshape(*images.shape[:2], -1)


def address_of(array: Any) -> int:
    return int((getattr(array, "__cuda_array_interface__", None) or array.__array_interface__)["data"][0])
