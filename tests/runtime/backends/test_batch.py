import numpy as np
from fashion import stream_split

from sightcheck.runtime.backends.batch import Batch, infer_all
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.images import resize_into


def test_workers_keep_the_order_and_never_overwrite_a_batch_in_use(bundle):
    backend = CpuBackend(bundle / "model.onnx", Cores(workers=3))
    images = [None if index % 7 == 0 else np.dstack([image] * 3) for index, image in enumerate(stream_split(500)[0])]
    frames, alone, seen = [Frame(image, index, "") for index, image in enumerate(images)], Batch(backend, 1), []
    for batch in infer_all(backend, frames):
        expected = [alone.infer([frame]).outputs.logits[0].copy() for frame in batch.frames]
        assert np.allclose(batch.outputs.logits, expected, atol=1e-4)
        seen += [frame.time for frame in batch.frames]
    assert seen == [index for index in range(500) if index % 7]


def test_large_frames_are_not_read_far_ahead(bundle):
    image, taken = np.zeros((2160, 3840, 3), np.uint8), []
    frames = (Frame(image, taken.append(index) or index, "") for index in range(100))
    next(infer_all(CpuBackend(bundle / "model.onnx", Cores(workers=2)), frames))
    assert len(taken) <= 4


def test_shrinking_does_not_alias():
    stripes = np.broadcast_to(np.arange(999, dtype=np.uint8)[:, None] % 2 * 255, (777, 999, 3))
    target = np.zeros((28, 28, 3), np.uint8)
    resize_into(target, stripes)
    assert 126 <= target.min() <= target.max() <= 129
