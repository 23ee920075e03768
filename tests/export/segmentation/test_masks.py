import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from streets import export, scenes, write_set

from sightcheck.api import SightcheckError
from sightcheck.export.fitting.metaset import EditStep, StreamPlan
from sightcheck.export.segmentation.dataset import read_masked_set
from sightcheck.export.segmentation.masks import MaskFile
from sightcheck.export.segmentation.metaset import CAMERA_MOVES, render

IMAGE, MASK = (array[0] for array in scenes(0, 1))


@pytest.fixture(autouse=True)
def image_file(tmp_path):
    cv2.imwrite(str(tmp_path / "image.png"), IMAGE)


def with_palette(mask):
    picture = Image.fromarray(mask)
    picture.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    return picture


@pytest.mark.parametrize(
    "picture",
    [
        with_palette(MASK),
        Image.fromarray(MASK.astype(np.uint16)),
        *(Image.fromarray(MASK).convert(mode) for mode in ("L", "LA", "RGB", "RGBA")),
    ],
    ids=lambda picture: picture.mode,
)
def test_a_mask_gives_its_numbers_however_it_is_saved(tmp_path, picture):
    picture.save(tmp_path / "mask.png")
    np.testing.assert_array_equal(MaskFile(tmp_path / "mask.png", 4).read(tmp_path / "image.png", IMAGE.shape), MASK)


@pytest.mark.parametrize(
    ("name", "picture", "words"),
    [
        ("mask.png", with_palette(MASK).convert("RGB"), "holds colours"),
        ("mask.jpg", Image.fromarray(MASK), "JPEG"),
        ("mask.png", Image.fromarray(MASK.T), "image's shape"),
        ("mask.png", Image.fromarray(MASK + 1), "value 4"),
        ("mask.png", Image.fromarray(MASK.astype(np.uint16) + 256), "value 256"),
    ],
)
def test_an_ambiguous_mask_is_refused(tmp_path, name, picture, words):
    picture.save(tmp_path / name)
    with pytest.raises(SightcheckError, match=f"{name}.*{words}"):
        MaskFile(tmp_path / name, 4).read(tmp_path / "image.png", IMAGE.shape)


def save_turned(path, array, turns, tagged=True):
    (exif := Image.Exif())[0x112] = {1: 6, 2: 3}[turns]
    Image.fromarray(np.rot90(array, turns)).save(path, **({"exif": exif} if tagged else {}))


@pytest.mark.parametrize(
    ("turns", "form"), [(1, "tagged"), (2, "tagged"), (1, "stored"), (1, "upright"), (2, "upright")]
)
@pytest.mark.parametrize("name", ["image.jpg", "image.png"])
def test_a_mask_fits_a_picture_that_its_tag_turns(tmp_path, name, turns, form, caplog):
    save_turned(tmp_path / name, IMAGE, turns)
    if form == "upright":
        Image.fromarray(MASK).save(tmp_path / "mask.png")
    else:
        save_turned(tmp_path / "mask.png", MASK, turns, form == "tagged")
    np.testing.assert_array_equal(MaskFile(tmp_path / "mask.png", 4).read(tmp_path / name, IMAGE.shape), MASK)
    assert ("that their masks lack" in caplog.text) == ((turns, form) == (2, "upright"))


def test_images_find_their_masks_by_name(tmp_path):
    write_set(tmp_path, *scenes(0, 3))
    (tmp_path / "images/001.png").rename(tmp_path / "images/001.JPG")
    (tmp_path / "images/000.png").unlink()
    assert [mask.path.name for mask in read_masked_set(tmp_path, list("abcd")).labels] == ["001.png", "002.png"]
    (tmp_path / "masks/002.png").unlink()
    with pytest.raises(SightcheckError, match=r"002\.png has no mask"):
        read_masked_set(tmp_path, list("abcd"))
    shutil.rmtree(tmp_path / "masks")
    with pytest.raises(SightcheckError, match="images and masks"):
        read_masked_set(tmp_path, list("abcd"))


@pytest.mark.parametrize(
    ("count", "relabel", "options", "words"),
    [
        (20, lambda masks: (masks == 3) * 255, {}, "black and white"),
        (20, lambda masks: (masks + 1) % 4, {}, "chance gives"),
        (20, lambda masks: masks + 1, {}, "give --reduce-labels"),
        (5, np.copy, {}, "at least 20"),
        (20, np.copy, {"tolerance": 0.1}, "--tolerance is for classifiers"),
        (20, np.copy, {"calibrator": "platt"}, "choose temperature, clusters, local"),
    ],
)
@pytest.mark.slow
def test_export_names_what_is_wrong(tmp_path, count, relabel, options, words):
    images, masks = scenes(0, count)
    write_set(tmp_path / "data", images, relabel(masks).astype(np.uint8))
    with pytest.raises(SightcheckError, match=words):
        export(tmp_path, **options)
    assert not (tmp_path / "bundle").exists()


def test_reduced_masks_count_from_one(tmp_path):
    (stored := MASK + 1)[-1, ::2] = 255
    Image.fromarray(stored).save(path := tmp_path / "mask.png")
    np.testing.assert_array_equal(MaskFile(path, 4).read(tmp_path / "image.png", IMAGE.shape, reduce_labels=True), MASK)


@pytest.mark.parametrize("edit", CAMERA_MOVES)
@pytest.mark.parametrize("seed", range(4))
def test_a_mask_follows_its_picture_through_crops_and_moves(edit, seed):
    masks = cv2.resize(np.minimum(MASK, 2), (192, 128), interpolation=cv2.INTER_NEAREST)[None]
    stream = StreamPlan(np.zeros(2, int), 1, (), [[EditStep(edit, 0.9, (seed / 4,) * 4)]] * 2, seed)
    for image, mask in render(stream, np.stack([100 * masks] * 3, axis=3), masks):
        assert (np.rint(image[..., 0] / 100) == mask).mean() > 0.96
