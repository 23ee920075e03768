"""Video files as cameras, phones and browsers write them."""

import subprocess
import time

import av
import cv2
import numpy as np
import pytest
from processes import PATIENCE_SECONDS

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames import video_file
from sightcheck.runtime.frames.image_files import image_of
from sightcheck.runtime.frames.live_source import open_source
from sightcheck.runtime.frames.recording import Recording
from sightcheck.runtime.frames.resize import Framing

pytestmark = pytest.mark.needs("ffmpeg")

RNG = np.random.default_rng(0)
COLOURS = cv2.resize(RNG.integers(30, 226, (3, 4, 3), np.uint8), (192, 128))
PICTURE = (COLOURS + RNG.integers(-12, 13, (128, 192, 1))).astype(np.uint8)
"""Smooth colours, and grain that resizing must treat as it does in a still picture."""
X264 = "-c:v libx264 -preset ultrafast -qp 1"
TO_709 = "-vf scale=out_color_matrix=bt709 -colorspace bt709"


def encode(path, settings, frames=3, rate=10):
    command = f"ffmpeg -v error -f rawvideo -pix_fmt bgr24 -s 192x128 -r {rate} -i - -pix_fmt yuv420p {settings}"
    subprocess.run([*command.split(), path], input=PICTURE.tobytes() * frames, check=True)
    return path


def fitted(picture, framing=Framing(), size=(32, 48)):  # noqa: B008
    framing.fit_into(target := np.empty((*size, 3), np.uint8), picture)
    return target.astype(float)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("plain.mp4", X264),
        ("interlaced.ts", f"{X264} -flags +ildct+ilme"),
        ("bt709.mp4", f"{X264} {TO_709}"),
        ("full.mkv", f"{X264} -vf scale=out_color_matrix=bt709:out_range=pc -colorspace bt709 -color_range pc"),
        ("bt2020.mp4", f"{X264} -vf scale=out_color_matrix=bt2020 -colorspace bt2020nc"),
        ("ten-bits.mkv", f"{X264} {TO_709} -pix_fmt yuv420p10le"),
        ("mjpeg.avi", "-c:v mjpeg -q:v 1 -qmin 1 -pix_fmt yuvj422p"),
        ("lossless.mkv", "-c:v ffv1 -pix_fmt bgr0"),
        ("raw.h264", X264),
        ("reordered.avi", "-c:v libx264 -qp 1 -bf 1 -b_strategy 0"),
    ],
)
def test_colours_are_the_streams_own(tmp_path, name, settings):
    frames = list(Recording(encode(tmp_path / name, settings)))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.2])
    for frame in frames:
        assert np.abs(fitted(frame.image) - fitted(PICTURE)).mean() < 2
        assert np.abs(image_of(frame.image).astype(int) - PICTURE).mean() < 2.5


def test_a_video_that_was_trimmed_without_encoding_is_not_called_damaged(tmp_path, caplog):
    whole = encode(tmp_path / "whole.mp4", X264, frames=20)
    subprocess.run(["ffmpeg", "-v", "error", "-ss", "1", "-i", whole, "-c", "copy", tmp_path / "end.mp4"], check=True)
    assert (len(list(Recording(tmp_path / "end.mp4"))), caplog.text) == (10, "")


@pytest.mark.parametrize("resize", ["stretch", "short-side", "letterbox", "letterbox-corner"])
@pytest.mark.parametrize("interpolation", ["fast", "bicubic"])
def test_the_model_sees_of_a_video_what_it_sees_of_a_still_picture(tmp_path, resize, interpolation):
    framing = Framing(resize, 0.875 if resize == "short-side" else 1, interpolation)
    (frame,) = Recording(encode(tmp_path / "clip.mp4", X264, frames=1))
    for area in np.s_[:, :], np.s_[10:117, 40:101]:
        for size in (20, 20), (64, 64):
            difference = fitted(frame.image[area], framing, size) - fitted(PICTURE[area], framing, size)
            assert np.abs(difference @ (0.114, 0.587, 0.299)).mean() < 1  # brightness, which holds the detail
            assert np.abs(difference).mean() < 2.5  # colour, whose pixels are twice as large


@pytest.mark.parametrize(("degrees", "side"), [(90, 1), (180, 1), (270, 1), (0, -1), (90, -1)])
def test_a_phones_video_is_upright(tmp_path, degrees, side):
    """A front camera's `side` is -1: it states that the picture is to be mirrored."""
    command = ["ffmpeg", "-v", "error", "-i", encode(tmp_path / "flat.mp4", X264), "-c", "copy"]
    subprocess.run([*command, "-metadata", b"title=caf\xe9", path := tmp_path / "phone.mp4"], check=True)
    cosine, sine = (round(part(np.radians(degrees))) << 16 for part in (np.cos, np.sin))
    matrix = np.array([side * cosine, side * sine, 0, -sine, cosine, 0, 0, 0, 1 << 30], ">i4").tobytes()
    start = (content := path.read_bytes()).index(b"tkhd") + 44
    path.write_bytes(content[:start] + matrix + content[start + 36 :])
    shown = next(iter(Recording(path))).image
    assert np.abs(shown.astype(int) - np.rot90(PICTURE[:, ::side], -degrees // 90)).mean() < 2.5


def browsers_webm(path, milliseconds):
    """It states no frame rate: the element that would is made a void."""
    with av.open(path, "w", options={"live": "1"}) as file:
        stream = file.add_stream("libvpx", 1000, width=192, height=128)
        for number, moment in enumerate(milliseconds):
            frame = av.VideoFrame.from_ndarray(np.roll(PICTURE, number, 1), "bgr24")
            frame.pts = moment
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    content, duration = path.read_bytes(), b"\x23\xe3\x83\x83\x0f\x42\x40"
    assert content.count(duration) == 1
    path.write_bytes(content.replace(duration, b"\xec\x85" + bytes(5)))
    return path


@pytest.mark.slow
def test_a_browsers_webm_plays_by_its_frames_own_times(tmp_path, caplog):
    moments = [0, 97, 203, 300, 398, 700, 801]
    recording = Recording(path := browsers_webm(tmp_path / "clip.webm", moments))
    assert [1000 * frame.time for frame in recording] == pytest.approx(moments)
    assert recording.rate == pytest.approx(10, abs=0.5)
    began = time.monotonic()
    with open_source(str(path), loop=True) as source:
        while int((frame := source.next_frame(PATIENCE_SECONDS)).name) < 5:
            pass
    assert frame.time - began > 0.69
    assert not caplog.records


def test_a_recording_that_begins_between_key_frames_has_no_unreadable_ones(tmp_path):
    whole, cut = encode(tmp_path / "whole.ts", f"{X264} -g 5", frames=10), tmp_path / "cut.ts"
    drop_first = ["-c", "copy", "-copyinkf", "-ss", "0.15"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", whole, *drop_first, cut], check=True)
    assert [frame.image is not None for frame in Recording(cut)] == [True] * 5


def test_any_number_of_cores_gives_the_same_frames(tmp_path, monkeypatch):
    path, seen = encode(tmp_path / "clip.mp4", "-c:v libx264 -preset fast -vf noise=alls=9:allf=t", frames=12), []
    for cores in 1, 64:
        monkeypatch.setattr(video_file, "usable_cores", lambda cores=cores: cores)
        seen.append([(each.time, each.predicted, each.image.whole().tobytes()) for each in Recording(path)])
    assert seen[0] == seen[1] and [each[1] for each in seen[0]] == [False] + [True] * 11


def test_an_error_names_the_codec(tmp_path):
    content = (path := encode(tmp_path / "clip.mp4", X264)).read_bytes()
    start, end = content.index(b"mdat") + 4, content.index(b"moov") - 4
    path.write_bytes(content[:start] + b"\xff" * (end - start) + content[end:])
    with pytest.raises(SightcheckError, match=r"clip\.mp4 holds h264 video, of which no frame can be decoded"):
        Recording(path)
    path.write_bytes(content.replace(b"avc1", b"none"))
    with pytest.raises(SightcheckError, match="a codec that FFmpeg does not know"):
        Recording(path)
    with pytest.raises(SightcheckError, match="yuv420p with colour matrix 8"):
        list(Recording(encode(tmp_path / "rare.mp4", f"{X264} -colorspace ycgco")))
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-f", "lavfi", "-i", "sine=d=0.1", path], check=True)
    with pytest.raises(SightcheckError, match="holds only aac sound"):
        Recording(path)
    cv2.imwrite(str(cover := tmp_path / "cover.jpg"), PICTURE)
    command = ["ffmpeg", "-v", "error", "-i", path, "-i", cover, "-c", "copy", "-disposition:v", "attached_pic"]
    subprocess.run([*command, song := tmp_path / "song.m4a"], check=True)
    with pytest.raises(SightcheckError, match="holds only aac sound"):
        Recording(song)
