import io
import os
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames import image_files
from sightcheck.runtime.frames.image_files import Unreadable, decode, images_under, read_image, require_full_range

DOWN, ACROSS = np.mgrid[:48, :64]
RGB = np.dstack([4 * ACROSS, 5 * DOWN, 2 * (ACROSS + DOWN)]).astype(np.uint8)
BGR, PICTURE = RGB[..., ::-1], PIL.Image.fromarray(RGB)


@pytest.fixture(autouse=True)
def nothing_said_yet():
    image_files._warn.reset()


def assert_clean(path):
    lossy = path.suffix.lower() in (".jpg", ".jfif")
    assert np.abs(read_image(path).astype(int) - BGR).mean() <= (2 if lossy else 0)


def with_bits(bits):
    return (BGR * ((2**bits - 1) / 255)).round().astype(np.uint16)


@pytest.mark.parametrize("name", ["a.JPG", "a.jfif", "a.png", "a.webp", "a.tif"])
@pytest.mark.parametrize(("tag", "turn"), [(6, "ROTATE_90"), (3, "ROTATE_180"), (2, "FLIP_LEFT_RIGHT")])
def test_a_picture_is_turned_as_its_tag_says(tmp_path, name, tag, turn):
    (exif := PIL.Image.Exif())[0x112] = tag
    for mode in ["RGB", "RGBA"] if name == "a.tif" else ["RGB"]:
        PICTURE.convert(mode).transpose(PIL.Image.Transpose[turn]).save(tmp_path / name, exif=exif, lossless=True)
        assert_clean(tmp_path / name)


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tif", "a.bmp"])
def test_alpha_is_dropped(tmp_path, name):
    PIL.Image.fromarray(np.dstack([RGB, RGB[..., 0]])).save(tmp_path / name, lossless=True, exact=True)
    assert_clean(tmp_path / name)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_cmyk_gives_its_colours(tmp_path, name):
    PICTURE.convert("CMYK").save(tmp_path / name)
    assert_clean(tmp_path / name)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ppm"])
def test_16_bits_give_the_8_bit_picture(tmp_path, name, caplog):
    cv2.imwrite(str(tmp_path / name), with_bits(16))
    assert_clean(tmp_path / name)
    assert not caplog.text


def test_12_bits_are_scaled_where_the_file_states_them(tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P6\n# 3 x\n64 48\n4095\n" + with_bits(12)[..., ::-1].astype(">u2").tobytes())
    assert_clean(tmp_path / "a.ppm")


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_fewer_bits_in_a_16_bit_file_are_not_guessed_at(tmp_path, bits, caplog):
    cv2.imwrite(str(narrow := tmp_path / "narrow.png"), with_bits(bits))
    cv2.imwrite(str(full := tmp_path / "full.png"), with_bits(16))
    assert decode(narrow).max() <= 2 ** (bits - 8)
    assert "narrow.png fills little of its 16 bits" in caplog.text
    require_full_range([narrow, full])
    with pytest.raises(SightcheckError, match=r"narrow\.png.*10, 12 or 14 bits"):
        require_full_range([narrow, narrow])


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.bmp"])
def test_a_file_that_is_cut_short_gives_no_half_picture(tmp_path, name):
    PICTURE.save(path := tmp_path / name)
    for size in np.linspace(0.9 * path.stat().st_size, 0, 40).astype(int):
        os.truncate(path, size)
        assert decode(path) is None


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM"])
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_header_gives_a_picture_or_none(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(image_files, "MAX_PIXELS", 10**5)
    PICTURE.save(saved := io.BytesIO(), kind)
    rng = np.random.default_rng(0)
    for _ in range(150):
        content = np.frombuffer(saved.getvalue(), np.uint8).copy()
        content[rng.integers(min(200, len(content)), size=2)] = rng.integers(256, size=2)
        (tmp_path / "a.jpg").write_bytes(content.tobytes())
        if (image := decode(tmp_path / "a.jpg")) is not None:
            assert (image.dtype, image.shape[2], image.size <= 3 * 10**5) == (np.uint8, 3, True)


def claiming(kind, side):
    """A small file whose header claims a large picture."""
    PICTURE.save(saved := io.BytesIO(), kind)
    content = bytearray(saved.getvalue())
    if kind == "PNG":
        struct.pack_into(">II", content, 16, side, side)
        struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    elif kind == "JPEG":
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, side, side)
    else:
        struct.pack_into("<II", content, 18, side, side)
    return content


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP"])
@pytest.mark.parametrize("side", [9000, 30_000])
def test_too_many_pixels_are_refused_before_decoding(tmp_path, kind, side, monkeypatch):
    monkeypatch.delattr(cv2, "imdecode")
    (tmp_path / "a.png").write_bytes(claiming(kind, side))
    with pytest.raises(Unreadable, match="80 million pixels"):
        read_image(tmp_path / "a.png")


def test_each_cause_is_said_once(tmp_path, caplog):
    for name in "a.HEIC", "b.HEIC", "c.png":
        (tmp_path / name).touch()
    os.truncate(tmp_path / "c.png", 2**28 + 1)
    cv2.imwrite(str(tmp_path / "d.tif"), np.ones((4, 4), np.float32))
    assert [decode(path) for path in images_under(tmp_path)] == [None] * 4
    causes = ["a.HEIC is in the HEIC format", "c.png is over the limit of 256 MB", "d.tif holds signed or 32-bit"]
    assert all(cause in message for cause, message in zip(causes, caplog.messages, strict=True))


def test_a_folder_gives_its_pictures_in_order_and_nothing_else(tmp_path):
    wanted = ["frame9.JPG", "frame10.png", "frame11.heic", "z/frame1.webp", "e\u0301.png"]
    clutter = [".DS_Store", "Thumbs.db", "._frame9.JPG", "frame9.CR2", "__MACOSX/a.png", "@eaDir/a.jpg", ".git/a.png"]
    for name in wanted + clutter:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.relative_to(tmp_path) for path in images_under(tmp_path)] == list(map(Path, wanted))


def test_links_to_folders_are_followed_once_and_never_upwards(tmp_path, caplog):
    for name in "set/cat/monday/a.png", "set/dog/b.png", "disk/deep/c.png":
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    cat = tmp_path / "set/cat"
    links = {"latest": "monday", "more": "../../disk", "same": "../../disk/deep", "up": "..", "more/back": cat}
    for link, target in (links | {"card": "unmounted", "knot": "knot"}).items():
        (cat / link).symlink_to(target)
    assert images_under(cat) == [cat / "monday/a.png", cat / "more/deep/c.png"]
    assert "card leads to no file or folder" in caplog.text
