import traceback

import pytest

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.urls import parse_url, public_name


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://me:secret@camera:554/main?token=secret", "rtsp://camera:554/main"),
        ("RTSPS://me:se@cret@[::1]/main", "rtsps://[::1]/main"),
        ("rtsp://camera/user=me&password=secret&channel=1", "rtsp://camera/"),
    ],
)
def test_a_public_name_has_no_login(url, name):
    assert public_name(parse_url(url, "rtsp")) == name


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
