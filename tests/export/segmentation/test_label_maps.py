import numpy as np
import pytest
from PIL import Image

from sightcheck.export.segmentation.dataset import name_classes, read_masked_set
from sightcheck.runtime.common.errors import SightcheckError

CLASSES = ["road", "traffic light", "background"]
COLOURS = np.array([[0, 0, 0], [250, 170, 30], [128, 64, 128]], np.uint8)
STORED = np.random.default_rng(0).integers(0, 3, (20, 30), np.uint8)
CVAT = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ntraffic light:250,170,30::\nroad:128,64,128::\n"
MAPS = {
    "labelmap.txt": CVAT,
    "label_colors.txt": "0 0 0\tbackground\r\n250 170 30\ttraffic light\r\n128 64 128\tRoad\r\n",
    "label_map.txt": "background 0 0 0\ntraffic_light 250 170 30\n\nroad 128 64 128",
    "class_dict.csv": "name, r, g, b\nbackground, 0, 0, 0\ntraffic light, 250, 170, 30\nroad, 128, 64, 128\n",
}


def lay_out(root, mask, text=CVAT, map_name="labelmap.txt", places=("images/a.jpg", "masks/a.png")):
    for place, picture in zip(places, [Image.new("RGB", (30, 20)), mask], strict=True):
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(root / place)
    (root / map_name).write_bytes(text.encode())
    return root


def read(source, classes=CLASSES, **options):
    found = read_masked_set(source, classes, **options)
    assert len(found.paths) == 1
    return found.labels[0].read(found.paths[0], (20, 30, 3))


def with_palette(numbers, colours):
    (picture := Image.fromarray(numbers)).putpalette(colours.ravel().tolist())
    return picture


@pytest.mark.parametrize("map_name", MAPS)
@pytest.mark.parametrize(
    "mask",
    [
        COLOURS[STORED],
        Image.fromarray(COLOURS[STORED]).convert("RGBA"),
        with_palette(2 - STORED, COLOURS[::-1]),
        with_palette(STORED, COLOURS // 2),
        STORED,
    ],
    ids=["RGB", "RGBA", "palette in another order", "palette of other colours", "numbers"],
)
def test_a_label_map_takes_a_mask_to_the_models_classes_by_name(tmp_path, map_name, mask):
    np.testing.assert_array_equal(read(lay_out(tmp_path, mask, MAPS[map_name], map_name)), 2 - STORED)
    assert len(names := name_classes([tmp_path], 3)) == 3 and names[0] == "background"


def test_black_and_white_is_two_classes_with_a_label_map(tmp_path):
    lay_out(tmp_path, (STORED > 0) * np.uint8(255), "background:0,0,0::\nroad:255,255,255::")
    np.testing.assert_array_equal(read(tmp_path), np.where(STORED, 0, 2))


def test_cvats_archive_gives_the_images_that_it_lists(tmp_path):
    lay_out(tmp_path, COLOURS[STORED], places=("JPEGImages/a.jpg", "SegmentationClass/a.png"))
    lay_out(tmp_path, STORED, places=("JPEGImages/b.jpg", "SegmentationObject/a.png"))
    (lists := tmp_path / "ImageSets/Segmentation").mkdir(parents=True)
    (lists / "val.txt").write_text("a\n")
    (lists / "train.txt").write_text("b\n")
    np.testing.assert_array_equal(read(tmp_path), 2 - STORED)


@pytest.mark.parametrize("masks", ["{}_labels/a_L.png", "{}annot/a.png"])
def test_camvids_layout_leaves_out_the_training_split(tmp_path, masks):
    for split, stored in ("train", STORED * 0), ("val", STORED):
        lay_out(tmp_path, COLOURS[stored], places=(f"{split}/a.png", masks.format(split)))
    np.testing.assert_array_equal(read(tmp_path), 2 - STORED)


def test_roboflow_keeps_masks_beside_their_images(tmp_path):
    text = "Pixel Value, Class\n0, background\n2, road\n1, traffic light\n"
    for split, stored in ("train", STORED * 0), ("valid", STORED):
        lay_out(tmp_path / split, stored, text, "_classes.csv", ("a.rf.1f.jpg", "a.rf.1f_mask.png"))
    for source in tmp_path, tmp_path / "valid":
        np.testing.assert_array_equal(read(source), 2 - STORED)


def test_void_and_a_few_smoothed_pixels_are_not_scored(tmp_path, caplog):
    (mask := COLOURS[STORED])[0, :3] = 64, 32, 64
    expected = np.where(STORED, 2 - STORED, 255)
    expected[0, :3] = 255
    np.testing.assert_array_equal(read(lay_out(tmp_path, mask, CVAT.replace("background", "Void"))), expected)
    assert "such as 64,32,64" in caplog.text


def test_a_class_that_the_model_lacks_is_refused_by_export_and_foreign_to_evaluate(tmp_path):
    lay_out(tmp_path, COLOURS[STORED], CVAT.replace("road", "deer"))
    with pytest.raises(SightcheckError, match=r"'deer' of .*labelmap.txt is not in the class list"):
        read(tmp_path)
    np.testing.assert_array_equal(read(tmp_path, allows_foreign=True) == 3, STORED == 2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CVAT.replace("128,64,128", "1,2,3"), "holds the colour 128,64,128"),
        (CVAT.replace("128,64,128", "0,0,0"), "Line 4 .* repeats an earlier colour"),
        (CVAT.replace("128,64,128", "128;64"), "Line 4 .* has no colour that can be read"),
        (CVAT.replace("128,64,128", "300,0,0"), "Line 4 .* levels to 255"),
    ],
)
def test_a_doubtful_label_map_is_refused(tmp_path, text, words):
    with pytest.raises(SightcheckError, match=words):
        read(lay_out(tmp_path, COLOURS[STORED], text))
