import cv2
import numpy as np
import pytest

from sightcheck.runtime.frames.jpeg_stream import split_jpegs

NOISE = np.random.default_rng(0).integers(0, 256, (3, 24, 32, 3), np.uint8)
PLAIN, OTHER, THUMBNAIL = (cv2.imencode(".jpg", picture)[1].tobytes() for picture in NOISE)
WITH_THUMBNAIL = PLAIN[:2] + b"\xff\xff\xe1" + (len(THUMBNAIL) + 2).to_bytes(2, "big") + THUMBNAIL + PLAIN[2:]
PICTURES = [PLAIN, WITH_THUMBNAIL, OTHER]


@pytest.mark.parametrize("size", [1, 7, 10**6])
@pytest.mark.parametrize(
    "part",
    [
        b"--frame\r\nContent-Type: image/jpeg\r\n\r\n%s\r\n",
        b"Content-Type: image/jpeg\r\n\r\n%s\0\0\r\n--frame\r\n",
        b"frameContent-type: image/jpg\nContent-length: 5\n\n%s",
        b"%s",
    ],
)
def test_pictures_are_found_whatever_lies_between_them(part, size):
    stream = b"".join(part % picture for picture in PICTURES)
    assert list(split_jpegs((stream[at : at + size] for at in range(0, len(stream), size)), 10**6)) == PICTURES


def test_a_picture_does_not_wait_for_the_next_unless_it_lacks_its_end():
    chunks = iter([PLAIN, PLAIN[:-2], OTHER, b"unread"])
    pictures = split_jpegs(chunks, 10**6)
    assert [next(pictures) for _ in range(3)] == [PLAIN, PLAIN[:-2], OTHER]
    assert list(chunks) == [b"unread"]


def test_a_picture_without_an_end_is_not_held_for_ever():
    assert list(split_jpegs([PLAIN[:-2], bytes(5000), OTHER], 5000)) == []
