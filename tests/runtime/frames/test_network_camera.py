"""Cameras over HTTP, RTMP and TLS, against servers on loopback."""

import base64
import hashlib
import re
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from cameras import Camera, mediamtx
from processes import PATIENCE_SECONDS, free_port, wait_until

from sightcheck.runtime.frames import live_source, video_decoding
from sightcheck.runtime.frames.image_files import image_of
from sightcheck.runtime.frames.live_source import open_source
from sightcheck.runtime.frames.rate_limit import RateLimit

pytestmark = pytest.mark.slow

LOGIN, KEY = "me:se%40cret", "kEyS3CRETinPath9"


def colour(number):
    return 10 * (number % 20), 90, 200


def jpeg(number):
    return cv2.imencode(".jpg", np.full((48, 64, 3), colour(number), np.uint8))[1].tobytes()


def md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()


class WebCamera(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.logins.append(self.headers.get("Authorization", "").partition(" ")[0])
        if not self.is_logged_in() and ("curt" in self.path or ("tiring" in self.path and len(self.server.logins) > 1)):
            self.answer(401, "Content-Type", "text/plain")
        elif not self.is_logged_in():
            challenge = 'Digest realm="cam", nonce="n", qop="auth"' if "digest" in self.path else 'Basic realm="cam"'
            self.answer(401, "WWW-Authenticate", challenge)
        elif "snapshot" in self.path:
            self.answer(200, "Content-Type", "image/jpeg", jpeg(next(self.server.numbers)))
        elif "video" in self.path:
            self.answer(200, "Content-Type", "multipart/x-mixed-replace; boundary=frame")
            with suppress(OSError):
                for number in count():
                    length = b"" if "bare" in self.path else b"Content-Length: %d\r\n" % len(jpeg(number))
                    kind = b'image/jpg; charset="UTF-8"' if "bare" in self.path else b"image/jpeg"
                    self.wfile.write(b"--frame\r\nContent-Type: %s\r\n%s\r\n%s\r\n" % (kind, length, jpeg(number)))
                    time.sleep(0.05)
        else:
            self.answer(200, "Content-Type", "text/html", b"<html>Log in</html>")

    def is_logged_in(self):
        given = self.headers.get("Authorization", "")
        if "digest" not in self.path:
            return given == f"Basic {base64.b64encode(b'me:se@cret').decode()}"
        own = dict(re.findall(r'(\w+)="?([^",]*)', given))
        secret, asked = md5("me", "cam", "se@cret"), md5("GET", self.path)
        return bool(own) and own["response"] == md5(secret, "n", own["nc"], own["cnonce"], "auth", asked)

    def answer(self, status, header, value, body=b""):
        self.send_response(status)
        self.send_header(header, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def web_camera(certificate=None, logins=None):
    """Yields its address. `logins` gets the kind of each request's login."""
    with ThreadingHTTPServer(("127.0.0.1", 0), WebCamera) as server:
        server.numbers, server.logins = count(), [] if logins is None else logins
        if certificate:
            (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def complaint(url, caplog):
    """Of a camera that gives no frame."""
    caplog.clear()
    with open_source(url) as source:
        wait_until(lambda: "No frames from" in caplog.text or source.dropped)
        assert source.next_frame(0) is None
    assert not re.search(f"cret|{KEY}", caplog.text + source.name)
    return caplog.text


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(live_source, "FIRST_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(live_source, "LONGEST_RETRY_SECONDS", 0.05)


@pytest.mark.parametrize(
    "path", ["video.mjpg", "video?bare&digest", "video?curt", "snapshot?curt", "cgi-bin/snapshot.cgi?digest"]
)
def test_jpeg_pictures_come_over_http_as_a_stream_or_one_by_one(path):
    with web_camera() as address:
        source = open_source(f"http://{LOGIN}@{address}/{path}")
        source.limit = RateLimit(20)
        with source:
            frames = [source.next_frame(PATIENCE_SECONDS) for _ in range(4)]
    assert source.name == f"http://{address}/{path.partition('?')[0]}"
    for frame in frames:
        assert image_of(frame.image).mean((0, 1)) == pytest.approx(colour(int(frame.name)), abs=3)
        assert not frame.predicted


def test_a_wrong_login_or_page_is_named_without_the_password_or_the_key(caplog):
    with web_camera() as address:
        assert "status 401" in complaint(f"http://me:secret@{address}/video/{KEY}", caplog)
        assert "status 401" in complaint(f"http://me:secret@{address}/video?digest={KEY}", caplog)
        assert "sent text/html" in complaint(f"http://{LOGIN}@{address}/{KEY} \n/é", caplog)
    for scheme in "http", "https", "rtmp", "rtmps", "rtsps":
        assert "refused" in complaint(f"{scheme}://{LOGIN}@{address}/live/{KEY}?pass={KEY}", caplog)


@pytest.mark.parametrize(("query", "kinds"), [("curt", {"", "Basic"}), ("digest&tiring", {"", "Digest"})])
def test_a_refusal_without_a_challenge_gets_the_bare_password_unless_the_camera_knows_digest(query, kinds, caplog):
    with web_camera(logins=(logins := [])) as address, open_source(f"http://me:wrong@{address}/video?{query}"):
        wait_until(lambda: logins.count("") > 2)
    assert set(logins) == kinds
    assert "status 401" in caplog.text


def certificate_for(folder, name):
    files = folder / "camera.crt", folder / "camera.key"
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=camera -addext {name}"
    subprocess.run([*command.split(), "-out", files[0], "-keyout", files[1]], check=True, capture_output=True)
    return files


@pytest.mark.needs("mediamtx", "ffmpeg", "openssl")
@pytest.mark.parametrize("is_its_own", [True, False])
def test_rtmp_gives_frames_and_tls_does_only_with_a_trusted_certificate_for_that_host(
    tmp_path, monkeypatch, caplog, is_its_own
):
    files = certificate_for(tmp_path, f"subjectAltName={'IP:127.0.0.1' if is_its_own else 'DNS:other.invalid'}")
    addresses = {scheme: f"127.0.0.1:{free_port()}" for scheme in ("rtmp", "rtmps", "rtsps")}
    settings = {f"{scheme}Address": address for scheme, address in addresses.items()} | {"rtmp": True}
    for kind in "rtsp", "rtmp":
        settings |= {f"{kind}Encryption": "optional", f"{kind}ServerCert": str(files[0])}
        settings[f"{kind}ServerKey"] = str(files[1])
    with mediamtx(tmp_path, **settings) as server, Camera(f"{server}/live/video"), web_camera(files) as web:
        plain, *secure = (f"{scheme}://{address}/live/video" for scheme, address in addresses.items())
        secure.append(f"https://{LOGIN}@{web}/video")
        with open_source(plain) as source:
            assert source.next_frame(PATIENCE_SECONDS).image.shape == (112, 112, 3)
        if not is_its_own:
            monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
        for url in secure:
            assert "SSL_CERT_FILE" in complaint(url, caplog)
        if is_its_own:
            monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
            with open_source(secure[0]) as rtmps, open_source(secure[1]) as rtsps, open_source(secure[2]) as https:
                assert all(source.next_frame(PATIENCE_SECONDS) for source in (rtmps, rtsps, https))


@pytest.mark.needs("mediamtx", "ffmpeg")
def test_a_stalled_camera_gives_no_old_frame_as_its_read_times_out(tmp_path, monkeypatch):
    monkeypatch.setattr(live_source, "TIMEOUT_SECONDS", 3)
    with mediamtx(tmp_path) as server, Camera(f"{server}/a") as camera, open_source(f"{server}/a") as source:
        for _ in range(5):
            last = source.next_frame(PATIENCE_SECONDS).time
        camera.scene = "stalled"
        while frame := source.next_frame(4):
            assert frame.time - last < 3
            last = frame.time


@pytest.mark.parametrize(("rate", "held_back"), [(1, 0), (100, 3)])
def test_on_many_cores_only_a_stream_that_one_thread_cannot_decode_has_frames_held_back(
    tmp_path, monkeypatch, rate, held_back
):
    """On a clock by which a frame takes a fiftieth of a second to decode."""
    with av.open(path := tmp_path / "clip.mkv", "w") as file:
        stream = file.add_stream("libx264", 25, {"g": "50", "preset": "ultrafast"}, width=32, height=32)
        for number in range(300):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), number % 256, np.uint8), "bgr24")))
        file.mux(stream.encode())
    clock = SimpleNamespace(now=0, is_decoding=False)

    def monotonic():
        clock.now += 0.02 * clock.is_decoding
        clock.is_decoding, clock.has_packet = getattr(clock, "has_packet", False), False
        return clock.now

    def demux(stream):
        for number, packet in enumerate(container.demux(stream)):
            clock.now, clock.has_packet = max(clock.now, number / rate), True
            yield packet

    monkeypatch.setattr(video_decoding, "time", SimpleNamespace(monotonic=monotonic))
    monkeypatch.setattr(video_decoding, "usable_cores", lambda: 64)
    with av.open(path) as container:
        frames = list(video_decoding.live_frames(SimpleNamespace(streams=container.streams, demux=demux), 5))
    assert len(frames) == 300 - held_back
