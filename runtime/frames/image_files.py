"""Image files: which they are, their order, and decoding. Shared by calibration images and live frames."""

import io
import logging
import os
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

import cv2
import numpy as np
from numpy.typing import NDArray

from sightcheck.runtime.common.errors import SightcheckError, WarnOnce
from sightcheck.runtime.common.folders import walk
from sightcheck.runtime.common.memory import TooLargeToDecode, lacks_memory, require_room_to_decode
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.frames.video_picture import Pixels, whole

if TYPE_CHECKING:
    from PIL.Image import Image as PillowImage
    from PIL.ImageFile import ImageFile

log = logging.getLogger(__name__)

SUFFIXES = {".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
FOREIGN_SUFFIXES = {".avif", ".dcm", ".exr", ".gif", ".heic", ".heif", ".jp2", ".jxl"}
FOREIGN_SUFFIXES |= {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"}
"""Pictures that we cannot read. They count as unreadable, so that nobody takes them for scored."""

MAX_PIXELS, MAX_BYTES = 80_000_000, 256 << 20
DECODER_BYTES = 16
"""The most that decoding takes for each pixel, as for a TIFF of 16 bits in one strip."""
DAMAGED = "is not a readable image: check that the file is a whole JPEG, PNG, WebP, BMP or TIFF"
NARROW_LEVELS = 2**14
"""A 16-bit picture that stays under this is dark, or holds 10 to 14 bits. Nothing in the file tells which."""
NARROW_ADVICE = "If the camera gives 10, 12 or 14 bits, scale them to the full 16, or save 8-bit images"

EXIF_ORIENTATION, QUARTER_TURNS = 0x0112, range(5, 9)
"""The tag, and its values that swap height and width."""
JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
NETPBM_TOP_LEVEL = re.compile(rb"P[56](?:(?:\s|#.*\n)+(\d{1,9})){3}")

_warn = WarnOnce(log)


class Unreadable(Exception):
    """The message follows the file's name, with the cause and the fix."""


def name_order(path: Path) -> tuple[list[str | int], str]:
    """A sort key that puts frame10 after frame9."""
    parts = re.split(r"(\d+)", normalize("NFC", str(path)))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(path)


def is_image(path: Path) -> bool:
    suffix = path.suffix.lower()
    return (suffix in SUFFIXES or suffix in FOREIGN_SUFFIXES) and not path.name.startswith(".")


def converted_originals(names: Iterable[str]) -> set[str]:
    """Of IMG.HEIC and IMG.JPG in one folder, the first, which does not count."""
    files = [(name, *name.rpartition(".")[::2]) for name in names]
    readable = {stem for _, stem, suffix in files if f".{suffix.lower()}" in SUFFIXES}
    return {name for name, stem, suffix in files if stem in readable and f".{suffix.lower()}" in FOREIGN_SUFFIXES}


def images_under(folder: Path) -> list[Path]:
    """In name order."""

    def refuse(error: OSError) -> None:
        raise error

    images: list[Path] = []
    for parent, entries in walk(folder, refuse):
        names = {entry.name for entry in entries}
        images += filter(is_image, (parent / name for name in names - converted_originals(names)))
    return sorted(images, key=name_order)


def decode(path: Path) -> Image | None:
    """As `read_image`, but None if the file is unreadable. Callers count those, so a cause is logged only once."""
    try:
        return read_image(path)
    except Unreadable as cause:
        if str(cause) != DAMAGED:  # it may still be being written
            _warn("%s %s. Such files count as unreadable.", path, str(cause), about=str(cause))
        return None


def image_of(source: Pixels | Path | None) -> Image | None:
    """All the pixels of a frame, in whichever form its source gave it."""
    return decode(source) if isinstance(source, Path) else None if source is None else whole(source)


def read_image(path: Path, content: bytes | None = None) -> Image:
    """The picture, upright as its EXIF data says, without alpha, in 8 bits. With `content`, the path only names it."""
    levels, top = _read_levels(path, content)
    if top == 255:
        return levels
    if _is_narrow(levels, top):
        _warn("%s fills little of its 16 bits, and is read as dark. %s.", path, NARROW_ADVICE)
    return np.asarray(cv2.convertScaleAbs(levels, alpha=255 / top), np.uint8)


def require_full_range(paths: Sequence[Path]) -> None:
    """One picture may be dark, but not all of a labelled set."""
    narrow = None
    for path in paths[:: len(paths) // 50 + 1]:
        with suppress(Unreadable):
            if not _is_narrow(*_read_levels(path)):
                return
            narrow = narrow or path
    if narrow:
        raise SightcheckError(
            f"16-bit images such as {narrow} all stay under {NARROW_LEVELS:,}, and would be read as dark. "
            f"{NARROW_ADVICE}."
        )


def read_content(path: Path) -> bytes:
    if path.suffix.lower() in FOREIGN_SUFFIXES:
        raise Unreadable(f"is in the {path.suffix[1:].upper()} format, which is not read: convert it to JPEG or PNG")
    try:
        with path.open("rb", buffering=0) as file:
            if (size := os.fstat(file.fileno()).st_size) > MAX_BYTES:
                raise Unreadable(f"is over the limit of {MAX_BYTES >> 20} MB: shrink it")
            return file.read(size)
    except OSError as error:
        raise Unreadable(f"cannot be opened ({error.strerror}): check the path and its permissions") from None


def require_few_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise _too_many_pixels()


@contextmanager
def opened(content: bytes) -> Iterator["ImageFile"]:
    """By Pillow, which reads only the header until it is asked for pixels."""
    import PIL.Image

    try:
        with PIL.Image.open(io.BytesIO(content), formats=["JPEG", "PNG", "BMP", "PPM", "WEBP", "TIFF"]) as file:
            require_few_pixels(*file.size)
            yield file
    except PIL.Image.DecompressionBombError:
        raise _too_many_pixels() from None
    except (OSError, SyntaxError, ValueError, struct.error) as error:
        raise MemoryError if lacks_memory(error) else Unreadable(DAMAGED) from None


def exif_orientation(file: "PillowImage") -> int:
    """Pillow would decode a whole PNG in search of a tag."""
    return int(file.getexif().get(EXIF_ORIENTATION, 1)) if "exif" in file.info or file.format != "PNG" else 1


def _too_many_pixels() -> Unreadable:
    return Unreadable(f"is over the limit of {MAX_PIXELS // 10**6} million pixels: shrink it")


def _read_levels(path: Path, content: bytes | None = None) -> tuple[NDArray[Any], int]:
    """With the level that means white."""
    content = read_content(path) if content is None else content
    if size := _usual_size(content):
        require_few_pixels(*size)
    else:
        with opened(content) as file:
            size = file.size
            if file.mode == "F" or (file.mode == "I" and file.format == "TIFF"):
                raise Unreadable("holds signed or 32-bit levels, with no set white: save it with 8 or 16 bits")
            if file.format == "TIFF" and file.mode == "RGBA":  # OpenCV would darken it by its alpha
                return np.asarray(cv2.cvtColor(np.asarray(file), cv2.COLOR_RGBA2BGR)), 255
    levels = _decode(path, content, size[0] * size[1])
    if levels is None or levels.dtype.kind != "u":
        raise Unreadable(DAMAGED)
    stated = NETPBM_TOP_LEVEL.match(content)
    return levels, int(stated[1]) if stated else 256**levels.itemsize - 1


def _decode(path: Path, content: bytes, pixels: int) -> NDArray[Any] | None:
    """None for damage. Most decoders fail in the same way when memory is short, which is no fault of the file."""
    for _ in range(2):  # another thread may have held the memory for a moment
        try:
            levels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        except cv2.error as error:
            if lacks_memory(error):
                raise TooLargeToDecode(path) from None
            return None
        if levels is not None:
            return levels
        require_room_to_decode(path, pixels * DECODER_BYTES)
    return None


def _usual_size(content: bytes) -> tuple[int, int] | None:
    """A plain PNG's or JPEG's. Pillow would take longer over the header than a small image takes to decode."""
    if content.startswith(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"):
        return int.from_bytes(content[16:20], "big"), int.from_bytes(content[20:24], "big")
    if content.startswith(b"\xff\xd8"):
        place = 2
        while place + 9 <= len(content) and content[place] == 0xFF:
            marker, length, height, width = struct.unpack_from(">xBHxHH", content, place)
            if marker in JPEG_FRAMES:
                return width, height
            if not (0xDB <= marker < 0xFF or marker == 0xC4):  # only tables and notes state a length to skip
                break
            place += 2 + length
    return None


def _is_narrow(levels: NDArray[Any], top: int) -> bool:
    return top == 2**16 - 1 and bool(levels.max() < NARROW_LEVELS)
