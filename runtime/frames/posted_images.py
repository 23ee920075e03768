"""A source whose frames another program posts, one by one, and waits for the answer to."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

from sightcheck.runtime.frames.image_files import Unreadable, read_image
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.frames.rate_limit import RateLimit

SPEC = "post"
MAX_AT_ONCE = 4
"""For each camera, from the first byte to the answer. That bounds their memory, and their rate to the model's."""


class TooManyPosts(Exception):
    """The message says which limit was passed."""


class Post(NamedTuple):
    content: bytes
    time: float
    answer: "Future[bytes]"

    def decode(self) -> Image | None:
        """An image that cannot be read is answered here."""
        try:
            return read_image(Path(SPEC), self.content)
        except Unreadable as cause:
            self.answer.set_exception(cause)
        except MemoryError:
            self.answer.set_exception(Unreadable("is too large for the memory that is free: shrink it"))
        return None


class PostedImages:
    """The server's thread posts, and the frame loop takes."""

    def __init__(self, max_rate: float | None = None) -> None:
        self.name, self._limit = SPEC, RateLimit(max_rate)
        self._places = threading.Semaphore(MAX_AT_ONCE)
        self._waiting: SimpleQueue[Post] = SimpleQueue()

    @contextmanager
    def place(self) -> Iterator[None]:
        """Hold one for the length of a request."""
        if not self._places.acquire(blocking=False):
            raise TooManyPosts(f"{MAX_AT_ONCE} images of this camera are waiting: wait for their answers.")
        try:
            if not self._limit.admits(time.monotonic()):
                raise TooManyPosts(f"--max-rate allows this camera one image in {self._limit.period:g} s: post fewer.")
            yield
        finally:
            self._places.release()

    def post(self, content: bytes) -> "Future[bytes]":
        self._waiting.put(post := Post(content, time.monotonic(), Future()))
        return post.answer

    def next_post(self, timeout: float) -> Post | None:
        """One whose sender has given up is passed over."""
        with suppress(Empty):
            post = self._waiting.get(timeout=timeout)
            return post if post.answer.set_running_or_notify_cancel() else None
        return None
