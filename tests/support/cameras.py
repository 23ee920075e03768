"""A real mediamtx on loopback, and cameras that publish H.264 to it through ffmpeg and fail on request."""

import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
import yaml
from faults import poisoned
from processes import free_port, is_listening, running, wait_until

from sightcheck.demo import data_files

RATE = 10
SETTINGS = """
logLevel: error
readTimeout: 600s
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: false
hls: false
webrtc: false
srt: false
paths: {{all_others: {{}}}}
"""
Scene = Literal["moving", "still", "frozen", "stalled", "poison"]


@contextmanager
def mediamtx(folder: Path, port: int | None = None, **more: object) -> Iterator[str]:
    """Yields its URL, which takes any path. `more` are its own settings."""
    port = port or free_port()
    (config := folder / "mediamtx.yml").write_text(yaml.safe_dump(yaml.safe_load(SETTINGS.format(port=port)) | more))
    with running("mediamtx", config):
        wait_until(lambda: is_listening(port))
        yield f"rtsp://127.0.0.1:{port}"


class Camera:
    """Films the demo classifier's images, or others.

    A `still` scene has a sensor's noise, and a `stalled` camera keeps its connection.
    """

    def __init__(self, url: str, side: int = 112, scene: Scene = "moving", images: Any = None) -> None:
        self.url, self._side, self.scene, self._off = url, side, scene, threading.Event()
        self._images = data_files.read_split("stream")[0] if images is None else images

    def __enter__(self) -> "Camera":
        source = f"-probesize 32 -f rawvideo -pix_fmt bgr24 -s {self._side}x{self._side} -r {RATE} -i -"
        encoder = f"-c:v libx264 -preset veryfast -tune zerolatency -crf 20 -g {2 * RATE} -threads 1 -pix_fmt yuv420p"
        command = f"ffmpeg -v fatal {source} {encoder} -f rtsp -rtsp_transport tcp {self.url}"
        self._ffmpeg = subprocess.Popen(command.split(), stdin=subprocess.PIPE, bufsize=0)
        self._thread = threading.Thread(target=self._film, args=[self._ffmpeg.stdin], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._off.set()
        with self._ffmpeg:
            self._ffmpeg.kill()
            self._thread.join()

    def _film(self, pipe: Any) -> None:
        rng, view, began = np.random.default_rng(0), self._images[0], time.monotonic()
        with suppress(BrokenPipeError):
            for number in count():
                if self._off.wait(began + number / RATE - time.monotonic()):
                    return
                if self.scene in ("moving", "poison"):
                    view = self._images[number % len(self._images)]
                picture = cv2.resize(view, (self._side, self._side), interpolation=cv2.INTER_NEAREST)
                if self.scene == "poison":
                    picture = poisoned(picture)
                if self.scene == "still":
                    picture = (picture + rng.normal(0, 3, picture.shape)).clip(0, 255).astype(np.uint8)
                unsent = np.broadcast_to(np.atleast_3d(picture), (self._side, self._side, 3)).tobytes()
                if self.scene != "stalled":
                    while unsent:  # a signal can cut a write short, which would displace every later picture
                        unsent = unsent[pipe.write(unsent) :]
