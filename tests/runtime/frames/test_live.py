import socket
import threading
import time

import cv2
import numpy as np
import pytest
from cameras import Camera, mediamtx
from processes import PATIENCE_SECONDS, free_port, wait_until
from videos import write_video

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames import live_source
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.live_source import LiveSource, open_source
from sightcheck.runtime.frames.recording import Recording

pytestmark = pytest.mark.slow


def test_the_kind_of_source_follows_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "7").mkdir()
    (tmp_path / "7" / "frame.png").touch()
    for spec in ["0", "/dev/video2", "rtsp://127.0.0.1/main", "rtsps://127.0.0.1/main"]:
        assert isinstance(open_source(spec), LiveSource)
    assert isinstance(open_source("7"), Recording)
    assert isinstance(open_source("7", loop=True), LiveSource)


@pytest.mark.parametrize(
    "spec", ["", "ftp://me:secret@127.0.0.1/a", "rtsp:/me:secret@127.0.0.1", "me:secret@127.0.0.1"]
)
def test_a_bad_source_is_refused_without_its_password(spec):
    with pytest.raises(SightcheckError, match=r"(?i)rtsp") as caught:
        open_source(spec)
    assert "secret" not in str(caught.value)


def test_a_slow_reader_gets_the_newest_frame_and_the_rest_are_counted(tmp_path):
    started, others = time.monotonic(), set(threading.enumerate())
    with open_source(str(write_video(tmp_path / "clip.mp4", 7, rate=100)), loop=True) as source:
        wait_until(lambda: source.dropped > 20)
    frame = source.next_frame(0)
    assert frame.name == str(source.dropped % 7)
    assert frame.time > started + 20 / 100  # a replay never runs ahead of its rate
    assert source.next_frame(0) is None
    wait_until(lambda: "sightcheck-source" not in [thread.name for thread in set(threading.enumerate()) - others])


def test_a_replayed_folder_is_decoded(tmp_path):
    cv2.imwrite(str(tmp_path / "good.png"), np.full((4, 4, 3), 9, np.uint8))
    (tmp_path / "bad.png").touch()
    images = {}
    with open_source(str(tmp_path), loop=True) as source:
        while len(images) < 2:
            frame = source.next_frame(PATIENCE_SECONDS)
            images[frame.name] = frame.image
    assert images["bad.png"] is None
    assert (images["good.png"] == 9).all()


def test_a_lost_source_is_picked_up_again(tmp_path, caplog):
    path = write_video(tmp_path / "clip.mp4", 3, rate=100)
    source = open_source(str(path), loop=True)
    away = path.rename(tmp_path / "away.mp4")
    with source:
        wait_until(lambda: "No frames from" in caplog.text)
        assert source.next_frame(0.01) is None
        away.rename(path)
        assert source.next_frame(PATIENCE_SECONDS).image.shape == (48, 64, 3)


def test_a_silent_server_is_retried_and_logged_once_without_the_password(monkeypatch, caplog, capfd):
    monkeypatch.setattr(live_source, "TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(live_source, "FIRST_RETRY_SECONDS", 0.01)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE_SECONDS)
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with open_source(f"rtsp://me:secret@{address}/main?key=secret") as source:
            connections = [server.accept()[0] for _ in range(3)]
        for connection in connections:
            connection.close()
    assert source.name == f"rtsp://{address}/main"
    assert caplog.text.count(f"No frames from {source.name}:") == 1
    assert "secret" not in caplog.text
    assert capfd.readouterr() == ("", "")


@pytest.mark.needs("mediamtx", "ffmpeg")
def test_an_rtsp_stream_is_read_and_survives_a_restart(tmp_path, caplog):
    port = free_port()
    with open_source(f"rtsp://127.0.0.1:{port}/main") as source:
        for _ in range(2):
            with mediamtx(tmp_path, port) as server, Camera(f"{server}/main"):
                assert source.next_frame(PATIENCE_SECONDS).image.shape == (112, 112, 3)
                caplog.clear()
            wait_until(lambda: "No frames from" in caplog.text)
            source.next_frame(0)


def test_a_reader_of_several_frames_gets_only_those_near_the_newest():
    source = LiveSource("0")

    def taken(times, most):
        for each in times:
            source._keep(Frame(None, each, ""))
        return [frame.time for frame in source.take(most)]

    assert taken([], 3) == []
    assert taken([1, 1.01, 1.02, 1.03], 3) == [1.01, 1.02, 1.03]
    assert taken([2, 2.1, 2.11], 3) == [2.1, 2.11]
    assert taken([3, 3.01], 1) == [3.01]
    assert source.dropped == 3
