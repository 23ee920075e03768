"""The search for the preprocessing that fits."""

import cv2
import numpy as np
import onnx
import pytest
from fashion import stream_split, write_frames
from graphs import Net, wrap_file
from onnx import compose

from sightcheck.demo import data_files
from sightcheck.export.classification.fitting import SEARCH
from sightcheck.export.dataset import Dataset
from sightcheck.export.options import IMAGENET_MEAN, IMAGENET_STD, InputOptions
from sightcheck.export.preprocessing.search import search_preprocessing
from sightcheck.runtime.common.errors import SightcheckError

GREY, LABELS = stream_split(300)
IMAGES = GREY[..., None].repeat(3, 3)


@pytest.fixture
def search(tmp_path):
    def run(mean=(0, 0, 0), std=(1, 1, 1), channel=0, images=IMAGES, labels=LABELS, **flags):
        """On the demo's model, as if trained with this mean and std. It looks at one channel only."""
        net, demo = Net(("n", 3, 28, 28)), onnx.load(data_files.MODEL)
        kernel = np.eye(3, dtype=np.float32)[[channel] * 3, :, None, None] * np.float32(std[channel])
        net.add("Conv", "image", kernel, np.full(3, mean[channel], np.float32), name="unit")
        (front := compose.add_prefix(onnx.shape_inference.infer_shapes(net.model()), "front")).ir_version = 8
        demo.ir_version = 8
        onnx.save(compose.merge_models(front, demo, [("frontunit", "image")]), tmp_path / "model.onnx")
        graph = wrap_file(tmp_path / "model.onnx", *InputOptions(**flags).colours(), None)
        folder = write_frames(tmp_path / "images", images)
        dataset = Dataset("frames", folder, [folder / f"frame{row}.png" for row in range(len(images))], labels)
        return search_preprocessing(graph, dataset, SEARCH, InputOptions(**flags), lambda *_: None)

    return run


def test_right_preprocessing_gets_no_advice(search):
    assert search() == []


@pytest.mark.parametrize(
    ("mean", "std", "flags"),
    [
        (IMAGENET_MEAN, IMAGENET_STD, "with --mean 0.485 0.456 0.406 --std 0.229 0.224 0.225."),
        ((0, 0, 0), (1 / 255,) * 3, "with --rescale 1 --mean 0 0 0 --std 1 1 1."),
    ],
)
def test_a_forgotten_normalisation_stops_export_and_is_named(search, mean, std, flags):
    with pytest.raises(SightcheckError) as caught:
        search(mean, std)
    assert flags in str(caught.value)


def test_the_users_own_choice_only_gets_advice(search):
    (advice,) = search(mean=(0.5,) * 3, std=(0.5,) * 3, rescale=1 / 256)
    assert "with --mean 0.5 0.5 0.5 --std 0.5 0.5 0.5 and without --rescale." in advice


def test_two_mistakes_at_once_are_found(search):
    reds = IMAGES * np.array([0, 0, 1], np.uint8)
    with pytest.raises(SightcheckError, match=r"with --mean 0.5 0.5 0.5 --std 0.5 0.5 0.5 --bgr\."):
        search((0.5,) * 3, (0.5,) * 3, channel=2, images=reds)


@pytest.mark.parametrize("seed", range(4))
def test_a_channel_order_that_wins_by_luck_is_not_named(search, seed):
    nearly_grey = (IMAGES + np.random.default_rng(seed).integers(-12, 13, IMAGES.shape)).clip(0, 255).astype(np.uint8)
    with pytest.raises(SightcheckError, match=r"with --rescale 1 --mean 0 0 0 --std 1 1 1\."):
        search(std=(1 / 255,) * 3, images=nearly_grey)


def test_a_missing_crop_is_found(search):
    wide = [cv2.copyMakeBorder(image, 0, 0, 8, 8, cv2.BORDER_CONSTANT) for image in IMAGES]
    with pytest.raises(SightcheckError, match=r"with --resize short-side --crop 1\."):
        search(images=wide)


@pytest.mark.slow
def test_always_giving_the_commonest_answer_is_not_taken_for_better(search):
    for label in range(10):
        assert search(images=IMAGES[:40], labels=np.where(np.arange(40) < 38, label, LABELS[:40])) == []
