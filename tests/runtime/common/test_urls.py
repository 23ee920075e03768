import random
import traceback
from string import ascii_letters, ascii_lowercase, digits, hexdigits

import pytest

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.urls import may_be_url, parse_url, public_name


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://me:secret@camera:554/main?token=secret", "rtsp://camera:554/main"),
        ("RTSPS://me:se@cret@[::1]/main", "rtsps://[::1]/main"),
        ("rtsp://camera/user=me&password=secret&channel=1", "rtsp://camera/..."),
        ("rtsps://nvr:7441/kEyS3CRETinPath9?enableSrtp", "rtsps://nvr:7441/..."),
        ("rtsp://relay/live/key=SECRET", "rtsp://relay/live/..."),
        ("rtsp://relay/live/hunter2/main", "rtsp://relay/live/..."),
        ("rtsp://relay/live;auth=hunter2", "rtsp://relay/..."),
        ("rtsp://relay/abcd-efgh-ijkl-mnop", "rtsp://relay/..."),
        ("rtsp://relay/mykey", "rtsp://relay/..."),
        ("rtsp://relay/4711", "rtsp://relay/..."),
        ("rtsp://relay/front_door#secret", "rtsp://relay/front_door"),
        ("rtsp://camera/Streaming/Channels/101", "rtsp://camera/Streaming/Channels/101"),
        ("rtsp://camera/h264Preview_01_main", "rtsp://camera/h264Preview_01_main"),
        ("rtsp://camera/axis-media/media.amp", "rtsp://camera/axis-media/media.amp"),
        ("mqtt://broker", "mqtt://broker"),
    ],
)
def test_a_public_name_has_no_login_or_key(url, name):
    assert public_name(parse_url(url, url[:4].lower())) == name


@pytest.mark.parametrize("alphabet", [ascii_letters + digits, ascii_lowercase, hexdigits[:16], digits])
def test_no_generated_key_is_shown(alphabet):
    rng = random.Random(0)
    for _ in range(2000):
        key = "".join(rng.choices(alphabet, k=rng.randint(16, 40)))
        path = rng.choice(["/{}", "/live/{}", "/{}/main", "/live_{}", "/cam/{}.sdp", "/a?b={}"]).format(key)
        assert key[:8] not in public_name(parse_url(f"rtsp://relay{path}", "rtsp"))


def test_a_mistyped_url_is_told_from_a_missing_path():
    assert all(map(may_be_url, ["rtsp:/nvr/KEY", "RTSP//nvr/KEY", "nvr:7441/KEY", "10.0.0.2/KEY", "nvr/live?key=KEY"]))
    assert not any(map(may_be_url, ["clips/rtsp/a.mp4", "12:00.mp4", "C:/clips", "rtsp/monday"]))


@pytest.mark.parametrize(
    "url",
    [
        "http://me:secret@host",
        "me:secret@host",
        "mqtt://me:secret",
        "mqtt://me:secret@",
        "mqtt://me:secret@host:0",
        "mqtt://me:secret@host:99999",
        "mqtt://me:secret@two..dots",
        "mqtt://me:12/secret@host",
        "mqtt://me:secret#1@host",
        "mqtt://me:[secret@host",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(SightcheckError, match="mqtt://") as caught:
        parse_url(url, "mqtt")
    assert "secret" not in "".join(traceback.format_exception(caught.value))
