"""Launches that the simulator would let pass, but a GPU would not."""

from unittest.mock import MagicMock

import numpy as np
import pytest
from kernel_inputs import NO_LIMITS, SILENT_TREE, sound_samples

from sightcheck.kernels.invariants import NAMES
from sightcheck.kernels.pictures import LOOK_COLUMNS


@pytest.fixture
def cuda(monkeypatch):
    """`sightcheck.kernels.cuda`, with kernels that only record their launches."""
    pytest.importorskip("numba_cuda", reason="numba-cuda is not installed")
    from sightcheck.kernels import cuda

    monkeypatch.setattr(cuda, "picture_kernel", MagicMock())
    monkeypatch.setattr(cuda, "sample_kernel", MagicMock())
    return cuda


@pytest.mark.parametrize("frames", [0, 1])
def test_only_a_batch_with_frames_is_launched(cuda, frames):
    cuda.measure_pictures(np.zeros((frames, 8, 24), np.uint8), np.zeros((frames, LOOK_COLUMNS)))
    cuda.check_samples(sound_samples(frames), SILENT_TREE, NO_LIMITS, np.zeros((frames, len(NAMES)), bool))
    assert cuda.picture_kernel.__getitem__.call_count == cuda.sample_kernel.__getitem__.call_count == frames


@pytest.mark.parametrize("probability", [np.ones(4)[::2], np.frombuffer(bytes(16))], ids=["strided", "read-only"])
def test_a_host_array_that_cannot_be_copied_whole_is_refused(cuda, probability):
    samples = sound_samples(2)._replace(probability=probability)
    with pytest.raises(ValueError, match="pass a copy"):
        cuda.check_samples(samples, SILENT_TREE, NO_LIMITS, np.zeros((2, len(NAMES)), bool))
