"""A simulated road of real images, and an engine as a user would run it."""

import cv2
import numpy as np
import onnxruntime
from fashion import stream_split

IMAGES, LABELS = stream_split(1200)
PICTURES = np.repeat(IMAGES[..., None], 3, axis=3)


def approaching(index, step):
    """The object grows, shakes and lights up from frame to frame, so that its crops are no near-duplicates."""
    rng = np.random.default_rng([index, step])
    picture = np.roll(PICTURES[index], rng.integers(-1, 2, 2), (0, 1)) * rng.uniform(0.8, 1)
    return cv2.resize(picture.astype(np.uint8), (28 + step,) * 2)


def road(objects, in_view, steps):
    """Each frame's crops and track ids. The objects pass in groups, in another order in every frame."""
    rng = np.random.default_rng(0)
    for first in range(0, objects, in_view):
        for step in range(steps):
            tracks = (first + rng.permutation(in_view)).tolist()
            yield [approaching(track, step) for track in tracks], tracks


class Engine:
    def __init__(self, bundle):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(bundle / "model.onnx", options, ["CPUExecutionProvider"])
        self.names = [output.name for output in self._session.get_outputs()]
        _, self.height, self.width, _ = self._session.get_inputs()[0].shape

    def resize(self, image):
        return cv2.resize(image, (self.width, self.height))

    def run(self, images):
        return self._session.run(None, {"sightcheck/images": np.ascontiguousarray(images)})

    def __call__(self, image):
        return self.run([self.resize(image)])
