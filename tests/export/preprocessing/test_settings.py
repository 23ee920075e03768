"""What export reads from a model's metadata and from the config files beside it."""

import json
import logging

import onnx
import pytest
from graphs import CLASSES, Net, plain_cnn

from sightcheck.export.options import InputOptions
from sightcheck.export.wrapping import wrap_as_stated
from sightcheck.runtime.bundle.manifest import Preprocessing
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.resize import STRETCH, Framing

MEAN, STD, NAMES = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3), list("abcde")
PICTURES = {"input_size": [3, 28, 28], "mean": MEAN, "std": STD, "crop_pct": 0.9}
TIMM = {"architecture": "net", "num_classes": CLASSES, "num_features": 8, "pretrained_cfg": PICTURES}
CONFIG = {"model_type": "vit", "hidden_size": 8, "id2label": dict(reversed(list(enumerate(NAMES))))}
COLOURS = {"do_normalize": True, "image_mean": MEAN, "image_std": STD}
YOLO = {"task": "classify", "imgsz": "[28, 28]", "names": repr(dict(enumerate(NAMES))), "stride": "1"}
PLAIN = Preprocessing(height=28, width=28, mean=(0, 0, 0), std=(1, 1, 1))


@pytest.fixture
def wrap(tmp_path, caplog):
    caplog.set_level(logging.INFO)

    def save_and_wrap(config=None, processor=None, metadata=None, side=28, net=None, place=".", **flags):
        for name, fields in ("config.json", config), ("preprocessor_config.json", processor):
            if fields is not None:
                (tmp_path / name).write_text(fields if isinstance(fields, str) else json.dumps(fields), "utf-8-sig")
        model = (net or plain_cnn(Net(("n", 3, side, side)))).model()
        onnx.helper.set_model_props(model, metadata or {})
        (tmp_path / place).mkdir(exist_ok=True)
        onnx.save(model, path := tmp_path / place / "model.onnx")
        graph, stated = wrap_as_stated(path, InputOptions(**flags), True)
        return graph.preprocessing, stated.names

    return save_and_wrap


def test_ultralytics_metadata_gives_an_open_size_and_wins_over_files(wrap, caplog):
    preprocessing, names = wrap(TIMM, metadata=YOLO, side="any")
    assert (preprocessing.height, preprocessing.mean, names) == (28, (0, 0, 0), NAMES)
    assert preprocessing.framing == Framing("short-side", 1, "bilinear")
    assert "Read from the model's metadata: --size 28 28 --resize short-side" in caplog.text


def test_metadata_is_never_run(wrap, tmp_path, caplog):
    assert wrap(metadata=YOLO | {"names": f"open({str(tmp_path / 'ran')!r}, 'w')"}) == (PLAIN, None)
    assert not (tmp_path / "ran").exists()
    assert "Ignoring the model's metadata" in caplog.text


def test_turned_boxes_are_refused_by_name(wrap):
    with pytest.raises(SightcheckError, match="an Ultralytics obb model, and gives turned boxes"):
        wrap(metadata=YOLO | {"task": "obb"}, side="any")


@pytest.mark.parametrize(
    ("changes", "side", "framing"),
    [
        ({}, "any", Framing("short-side", 0.9, "bicubic")),
        ({"crop_pct": None}, 28, Framing("short-side", 0.875, "bicubic")),
        ({"crop_mode": "squash", "interpolation": "bilinear"}, 28, Framing("stretch", 0.9, "bilinear")),
        ({"test_input_size": [3, 36, 36], "test_crop_pct": 1.0}, 36, Framing("short-side", 1, "bicubic")),
    ],
)
def test_timm(wrap, changes, side, framing):
    preprocessing, names = wrap(TIMM | {"pretrained_cfg": PICTURES | changes, "label_names": NAMES}, side=side)
    assert (preprocessing.framing, preprocessing.mean, preprocessing.std, names) == (framing, MEAN, STD, NAMES)


@pytest.mark.parametrize(
    ("processor", "side", "framing"),
    [
        ({"size": 28}, 28, Framing("stretch", 1, "bilinear")),
        ({"size": {"height": 32, "width": 32}, "crop_size": 28}, 28, Framing("stretch", 0.875, "bilinear", True)),
        (
            {"size": {"shortest_edge": 32}, "do_center_crop": True, "crop_size": {"height": 28, "width": 28}},
            28,
            Framing("short-side", 0.875, "bilinear", True),
        ),
        ({"size": 28, "do_center_crop": False, "crop_size": 20}, 28, Framing("stretch", 1, "bilinear")),
        ({"size": 28, "crop_pct": 0.875, "resample": 3}, 28, Framing("short-side", 0.875, "bicubic", True)),
        ({"size": {"shortest_edge": 384}, "crop_pct": 0.875}, 384, Framing("stretch", 1, "bilinear")),
    ],
)
def test_hugging_face(wrap, processor, side, framing):
    preprocessing, names = wrap(CONFIG, COLOURS | processor, side="any", place="onnx")
    assert (preprocessing.height, preprocessing.framing) == (side, framing)
    assert (preprocessing.mean, preprocessing.std, names) == (MEAN, STD, NAMES)


@pytest.mark.parametrize(
    ("config", "processor", "bgr"),
    [
        ({}, {"feature_extractor_type": "MobileViTFeatureExtractor", "do_flip_channels": True}, True),
        ({"model_type": "mobilevitv2"}, {}, True),
        ({}, {"image_processor_type": "MobileViTImageProcessor", "do_flip_channel_order": False}, False),
        ({}, {"image_processor_type": "ViTImageProcessor"}, False),
    ],
)
def test_mobilevit_takes_bgr_unless_its_file_says_otherwise(wrap, config, processor, bgr):
    assert wrap(CONFIG | config, {"size": 28} | processor)[0].bgr == bgr


def test_the_processors_switches(wrap):
    switches = {"do_normalize": False, "do_rescale": False, "do_flip_channel_order": True}
    preprocessing, names = wrap({"id2label": {i: f"LABEL_{i}" for i in range(CLASSES)}}, COLOURS | switches)
    assert (preprocessing.mean, preprocessing.std, preprocessing.bgr, names) == ((0, 0, 0), (1 / 255,) * 3, True, None)


def test_labels_are_sorted_by_number(wrap):
    net, names = Net(("n", 3, 28, 28)), [f"class {index}" for index in range(12)]
    net.dense(net.pool("image"), 3, 12)
    assert wrap({"id2label": dict(sorted((str(i), name) for i, name in enumerate(names)))}, net=net)[1] == names


def test_each_flag_overrides_its_own_setting(wrap, caplog):
    preprocessing, _ = wrap(TIMM, side="any", size=(20, 20), std=[1, 1, 1], resize="stretch")
    assert (preprocessing.height, preprocessing.mean, preprocessing.std) == (20, MEAN, (1, 1, 1))
    assert preprocessing.framing == Framing("stretch", 1, "bicubic")
    assert caplog.text.endswith("config.json: --interpolation bicubic --mean 0.5 0.4 0.3\n")


def test_mean_and_std_keep_their_unit_beside_a_file_that_does_not_rescale(wrap):
    assert wrap(CONFIG, {"do_rescale": False}, mean=MEAN, std=STD)[0].std == STD


@pytest.mark.parametrize(
    ("config", "processor", "words"),
    [
        (TIMM | {"num_classes": 1000}, None, "has 1000 classes, and the model 5"),
        (TIMM | {"num_features": 2048}, None, "a layer of 2048 features"),
        (TIMM | {"pretrained_cfg": PICTURES | {"input_size": [3, 224, 224]}}, None, "takes 224 by 224"),
        ({"id2label": {0: "a", 1: "b"}, "problem_type": "multi_label_classification"}, COLOURS, "has 2 classes"),
        (None, COLOURS | {"size": 224}, "takes 224 by 224"),
        (TIMM | {"pretrained_cfg": PICTURES | {"crop_mode": "border"}}, None, "it pads"),
        (TIMM | {"pretrained_cfg": PICTURES | {"mean": "imagenet"}}, None, "mean"),
        (None, {"size": {"max_height": 800, "max_width": 1333}}, "its size is neither"),
        ('{"architecture": ', None, "config.json"),
    ],
)
def test_a_file_of_another_model_or_a_broken_one_is_named_and_not_applied(wrap, caplog, config, processor, words):
    assert wrap(config, processor) == (PLAIN, None)
    (warning,) = caplog.records
    assert warning.levelname == "WARNING"
    assert words in warning.message


@pytest.mark.parametrize("config", [{"camera": 1, "size": 3}, [1, 2]])
def test_a_programs_own_config_is_passed_by(wrap, caplog, config):
    assert (wrap(config), caplog.text) == ((PLAIN, None), "")


@pytest.mark.parametrize("problem", ["multi_label_classification", "regression"])
@pytest.mark.parametrize("size", [28, 224, "unreadable"])
def test_a_model_trained_for_another_problem_is_refused(wrap, problem, size):
    with pytest.raises(SightcheckError, match="not supported"):
        wrap(CONFIG | {"problem_type": problem}, {"size": size})


def test_a_segmenter_is_never_cropped(wrap, caplog):
    (net := Net(("n", 3, 32, 48))).conv("image", 3, 4)
    processor = {"size": {"height": 40, "width": 60}, "crop_size": {"height": 32, "width": 48}, "reduce_labels": True}
    preprocessing, _ = wrap(processor=processor, net=net)
    assert (preprocessing.framing, preprocessing.reduce_labels) == (Framing("stretch", 1, "bilinear"), True)
    assert "the crop of" in caplog.text
    with pytest.raises(SightcheckError, match="leave out --crop"):
        wrap(net=net, crop=0.9)


def test_the_files_can_be_left_unread(wrap, tmp_path):
    wrap(TIMM)
    assert wrap_as_stated(tmp_path / "model.onnx", InputOptions(), False)[0].preprocessing.framing == STRETCH


@pytest.mark.parametrize("flags", [{"crop": 224}, {"resize": "pad"}, {"interpolation": "best"}, {"rescale": 0}])
def test_a_flag_out_of_range_is_refused(flags):
    with pytest.raises(SightcheckError, match=f"--{next(iter(flags))} is"):
        InputOptions(**flags)
