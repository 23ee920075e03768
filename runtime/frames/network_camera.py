"""Cameras that have a URL: RTSP and RTMP streams, and JPEG pictures over HTTP, in one stream or fetched one by one."""

import ssl
import threading
import time
from collections.abc import Generator, Iterator
from http.client import HTTPException, HTTPMessage, HTTPResponse
from itertools import takewhile
from pathlib import Path
from urllib import request
from urllib.error import HTTPError
from urllib.parse import SplitResult, quote, unquote

import av

from sightcheck.runtime.common.memory import lacks_memory
from sightcheck.runtime.common.threads import pause
from sightcheck.runtime.frames.image_files import Unreadable, read_image
from sightcheck.runtime.frames.jpeg_stream import split_jpegs
from sightcheck.runtime.frames.video_decoding import (
    decoded,
    is_predicted,
    jpeg_decoder,
    live_frames,
    open_container,
    pixels_of,
)
from sightcheck.runtime.frames.video_picture import Pixels

MAX_PICTURE_BYTES = 32 << 20
TRUST_ADVICE = "if its certificate is private, add that to the system's authorities, or name it in SSL_CERT_FILE"
FFMPEG_OPTIONS = {
    # FFmpeg would study a stream for seconds before it gave a frame. RTMP names its tracks only as they come.
    "rtsp": {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video", "probesize": "32", "fpsprobesize": "0"},
    "rtmp": {"analyzeduration": "500000", "fpsprobesize": "0", "rtmp_enhanced_codecs": "hvc1,av01,vp09"},
}
FORMATS = {"rtsp": "rtsp", "rtmp": "live_flv"}

Received = tuple[Pixels | None, bool]
"""A picture, or None for a damaged one, and whether it was predicted from others."""


class _MissingChallenge(request.BaseHandler):
    """Takes a refusal that names no kind of login as asking for Basic, which such cameras expect, and curl sends.

    Basic shows the password, so a camera that has ever named a kind, such as Digest, is not taken so.
    """

    handler_order = request.HTTPDigestAuthHandler.handler_order - 1
    _has_named_one = False

    def http_error_401(self, _request: object, _answer: object, _status: int, _text: str, headers: HTTPMessage) -> None:
        self._has_named_one |= "WWW-Authenticate" in headers
        if not self._has_named_one:
            headers["WWW-Authenticate"] = 'Basic realm=""'


class NetworkCamera:
    def __init__(self, url: SplitResult) -> None:
        self._url, self._kind, self._is_encrypted = url, url.scheme[:4], url.scheme.endswith("s")
        self._missing_challenge = _MissingChallenge()

    def pictures(
        self, timeout: float, snapshot_seconds: float, closed: threading.Event
    ) -> Generator[Received, None, None]:
        """Those of one connection. Unreadable says why they stopped, and never quotes the URL."""
        try:
            if self._kind == "http":
                yield from self._over_http(timeout, snapshot_seconds, closed)
            else:
                options = FFMPEG_OPTIONS[self._kind] | (_verification() if self._is_encrypted else {})
                yield from _stream(self._url.geturl(), FORMATS[self._kind], options, timeout)
        except (av.FFmpegError, OSError, HTTPException, ValueError) as error:
            if lacks_memory(error):
                raise MemoryError from None
            advice = f"check that it is there, and any login{f'; {TRUST_ADVICE}' * self._is_encrypted}"
            raise Unreadable(f"cannot be read ({_reason(error)}): {advice}") from None

    def _over_http(self, timeout: float, snapshot_seconds: float, closed: threading.Event) -> Iterator[Received]:
        url, logins = self._url, request.HTTPPasswordMgrWithDefaultRealm()
        origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        address = origin + quote(url._replace(scheme="", netloc="", fragment="").geturl(), "!$%&'()*+,/:;=?@[]")
        if url.username is not None:
            logins.add_password(None, origin, unquote(url.username), unquote(url.password or ""))
        handlers = [request.HTTPDigestAuthHandler(logins), request.HTTPBasicAuthHandler(logins)]
        secure = [request.HTTPSHandler(context=ssl.create_default_context())] if self._is_encrypted else []
        direct = request.ProxyHandler({})  # no proxy sees a camera's login
        opener = request.build_opener(direct, self._missing_challenge, *handlers, *secure)
        due = time.monotonic()
        while not pause(due - time.monotonic(), closed):
            due = max(due + snapshot_seconds, time.monotonic())
            with opener.open(address, timeout=timeout) as answer:
                kind = answer.headers.get_content_type()
                is_film = kind.startswith(("multipart/", "video/"))
                if is_film or not (kind.startswith("image/") or answer.peek(1).startswith(b"\xff")):
                    yield from _motion_jpeg(answer, kind, timeout)
                    return
                content = answer.read(MAX_PICTURE_BYTES)
            try:
                yield read_image(Path("snapshot"), content), False
            except Unreadable as cause:
                raise Unreadable(f"sent an {kind} that {cause}") from None


def _motion_jpeg(answer: HTTPResponse, kind: str, timeout: float) -> Iterator[Received]:
    """Damaged pictures are passed over."""
    decoder, has_frames, deadline = jpeg_decoder(), False, time.monotonic() + 2 * timeout
    # `read` would wait for the next picture's bytes.
    chunks = takewhile(lambda _: time.monotonic() < deadline, iter(answer.read1, b""))
    for picture in split_jpegs(chunks, MAX_PICTURE_BYTES):
        for frame in decoded(decoder, av.Packet(picture)):
            yield pixels_of(frame), False
            has_frames, deadline = True, time.monotonic() + 2 * timeout
    if not has_frames:
        raise Unreadable(f"sent {kind}, and no JPEG pictures: give the URL of its MJPEG stream or its snapshot")


def _stream(url: str, form: str, options: dict[str, str], timeout: float) -> Iterator[Received]:
    # Opening takes in the first frame, which is known to be whole only when the second begins.
    with open_container(url, options, format=form, timeout=(2 * timeout, timeout)) as container:
        for frame in live_frames(container, timeout):
            yield pixels_of(frame), is_predicted(frame)


def _verification() -> dict[str, str]:
    """FFmpeg checks no certificate unless told to, and a wheel does not know where this system keeps its trust."""
    paths = ssl.get_default_verify_paths()
    return {"tls_verify": "1", "ca_file": paths.cafile or f"{paths.capath}/ca-certificates.crt"}


def _reason(error: Exception) -> str:
    if isinstance(error, HTTPError):
        error.close()
        return f"status {error.code}"
    cause = error if isinstance(error, ssl.SSLError) else getattr(error, "reason", error)
    if isinstance(cause, av.ExitError | TimeoutError):
        return "no answer in time"
    return getattr(cause, "verify_message", None) or getattr(cause, "strerror", None) or type(cause).__name__
