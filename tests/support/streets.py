"""Drawn street scenes with masks, and a small segmenter fitted on them."""

from functools import cache

import cv2
import numpy as np
import onnx
from graphs import Net, tensors
from sklearn.linear_model import LogisticRegression

from sightcheck import api

CLASSES = ["sky", "house", "road", "car"]
HEIGHT, WIDTH = 32, 48
COLOURS = np.array([(200, 175, 150), (105, 125, 150), (110, 110, 110), (70, 70, 150)])
RULES = '[allowed.place]\npark = ["sky", "house", "road"]\n'


def scene(seed):
    rng = np.random.default_rng(seed)
    mask, horizon = np.zeros((HEIGHT, WIDTH), np.uint8), rng.integers(14, 22)
    mask[horizon:] = 2
    for left in rng.integers(0, WIDTH - 8, 3):
        mask[rng.integers(2, 10) : horizon, left : left + rng.integers(6, 16)] = 1
    for left, top in zip(rng.integers(0, WIDTH - 8, 2), rng.integers(horizon - 2, HEIGHT - 6, 2), strict=True):
        mask[top : top + 6, left : left + 9] = 3
    image = rng.normal(COLOURS, 9)[mask] * rng.uniform(0.85, 1.15) + rng.normal(0, 12, (HEIGHT, WIDTH, 3))
    mask[-1] = 255
    return image.clip(0, 255).astype(np.uint8), mask


def scenes(first, count):
    images, masks = zip(*map(scene, range(first, first + count)), strict=True)
    return np.stack(images), np.stack(masks)


def as_input(images):
    return images[..., ::-1].transpose(0, 3, 1, 2) / 255


def _body():
    net = Net(("n", 3, HEIGHT, WIDTH))
    early = net.add("Relu", net.conv(net.add("Sub", "image", np.float32(0.5)), 3, 16, stride=2))
    return net, net.add("Relu", net.conv(early, 16, 32, side=1), name="features")


@cache
def _head():
    images, masks = scenes(10_000, 30)
    features = tensors(_body()[0], ["features"], as_input(images))[0].transpose(0, 2, 3, 1)
    labels = masks[:, ::2, ::2]
    head = LogisticRegression(C=10, max_iter=500).fit(features[labels != 255], labels[labels != 255])
    return head.coef_[..., None, None].astype(np.float32), head.intercept_.astype(np.float32)


def coarse_segmenter():
    """Its logits have half the input's height and width."""
    net, features = _body()
    net.add("Conv", features, *_head(), name="coarse")
    return net


def upsample(net, tensor, mode="linear", corners="half_pixel"):
    scales = np.array([1, 1, 2, 2], np.float32)
    return net.add("Resize", tensor, "", scales, mode=mode, coordinate_transformation_mode=corners, name="fine")


def segmenter():
    net = coarse_segmenter()
    upsample(net, "coarse")
    return net


def write_set(folder, images, masks):
    for kind, pictures in ("images", images), ("masks", masks):
        (folder / kind).mkdir(parents=True)
        for index, picture in enumerate(pictures):
            cv2.imwrite(str(folder / kind / f"{index:03}.png"), picture)
    return folder


def export(folder, **options):
    """Writes the model, its calibration set and `bundle` in the folder."""
    onnx.save(segmenter().model(), folder / "streets.onnx")
    (folder / "classes.txt").write_text("\n".join(CLASSES))
    (folder / "rules.toml").write_text(RULES)
    data = folder / "data" if (folder / "data").exists() else write_set(folder / "data", *scenes(0, 60))
    defaults = {"classes": folder / "classes.txt", "rules": folder / "rules.toml", "effort": 0.05}
    return api.export(folder / "streets.onnx", data, folder / "bundle", **(defaults | options))
