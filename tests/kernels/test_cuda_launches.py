"""Launches that the simulator would let pass, but a GPU would not, and those that only a GPU can make."""

from copy import deepcopy
from unittest.mock import MagicMock

import numpy as np
import pytest
from kernel_inputs import NO_LIMITS, SILENT_TREE, sound_samples

from sightcheck.export import specimens
from sightcheck.export.detection.specimens import for_boxes
from sightcheck.export.doctor.comparisons import KERNELS, TOLERANCE, distance
from sightcheck.export.segmentation.specimens import for_maps
from sightcheck.kernels.boxes import find_boxes
from sightcheck.kernels.invariants import NAMES
from sightcheck.kernels.maps import map_frames
from sightcheck.kernels.moments import slide_moments
from sightcheck.kernels.pictures import measure_pictures

LARGE = [
    (measure_pictures, lambda: specimens.for_pictures(2, (1083, 1921))),
    (map_frames, lambda: for_maps(True, 2, 150, (67, 131), (267, 523))),
    (map_frames, lambda: for_maps(False, 2, 255, (97, 301), (97, 301))),
    (find_boxes, lambda: for_boxes(2, 80, 8400, 0.7)),
    (slide_moments, lambda: specimens.for_moments(700, 1001)),
]


@pytest.fixture
def invariants(monkeypatch):
    """With a kernel that only records its launches."""
    pytest.importorskip("numba_cuda", reason="numba-cuda is not installed")
    from sightcheck.kernels.cuda import invariants

    monkeypatch.setattr(invariants, "check_each", MagicMock())
    return invariants


@pytest.mark.parametrize("frames", [0, 1])
def test_only_a_batch_with_frames_is_launched(invariants, frames):
    invariants.check_samples(sound_samples(frames), SILENT_TREE, NO_LIMITS, np.zeros((frames, len(NAMES)), bool))
    assert invariants.check_each.__getitem__.call_count == frames


@pytest.mark.parametrize("probability", [np.ones(4)[::2], np.frombuffer(bytes(16))], ids=["strided", "read-only"])
def test_a_host_array_that_cannot_be_copied_whole_is_refused(invariants, probability):
    samples = sound_samples(2)._replace(probability=probability)
    with pytest.raises(ValueError, match="pass a copy"):
        invariants.check_samples(samples, SILENT_TREE, NO_LIMITS, np.zeros((2, len(NAMES)), bool))


class Foreign:
    """Another library's buffer, which offers nothing but the interface."""

    def __init__(self, array):
        from numba import cuda

        self.owner = cuda.to_device(array)
        self.__cuda_array_interface__ = self.owner.__cuda_array_interface__


def converted(value, convert, kind):
    if isinstance(value, tuple):
        return type(value)(*(converted(member, convert, kind) for member in value))
    return convert(value) if isinstance(value, kind) else value


@pytest.mark.parametrize(("kernel", "make"), [*LARGE, *((each, lambda k=each: KERNELS[k]()[-1]) for each in KERNELS)])
def test_many_blocks_on_foreign_buffers_equal_the_cpu(gpu, kernel, make):
    expected = make()
    foreign = [converted(argument, Foreign, np.ndarray) for argument in deepcopy(expected)]
    kernel(*expected)
    getattr(gpu, kernel.__name__)(*foreign)
    actual = [converted(argument, lambda buffer: buffer.owner.copy_to_host(), Foreign) for argument in foreign]
    assert distance(actual, expected) <= TOLERANCE
