"""URLs that may hold a password or a key, which no message or name repeats."""

import re
from itertools import takewhile
from urllib.parse import SplitResult, urlsplit

from sightcheck.runtime.common.errors import SightcheckError

USUAL_WORDS = (
    "amp|av|axis|cam|camera|ch|channel|channels|h264|h265|high|isapi|live|low|main|media|mjpeg|mpeg4|onvif|preview|"
    "profile|realmonitor|sdp|smp|stream|streaming|sub|track|tracks|unicast|video|"
    "api|bin|capture|cgi|image|jpeg|jpg|latest|mjpg|picture|snap|snapshot"
)
USUAL_STEP, LONGEST_STEP = re.compile(rf"(?i)(?:{USUAL_WORDS}|\d{{1,3}}(?!\d)|[._-])*"), 32
"""A part of a path as camera makers write it. No rule can recognise a key, so what may be shown is listed."""
PLAIN_NAME = re.compile(r"/[A-Z]?[a-z]{1,10}([_-][a-z]{1,10})?[_-]?\d{0,2}/?")
"""A whole path as people name a relay's streams, such as /front_door. No generated key is so short and plain."""
SECRET_WORD = re.compile(r"(?i)key|pass|pwd|secret|token")


def parse_url(url: str, *schemes: str) -> SplitResult:
    """Split a URL of one of the schemes, or of its TLS form that ends in `s`."""
    forms = {f"{scheme}{secure}://": scheme for scheme in schemes for secure in ("", "s")}
    if not (scheme := next((name for form, name in forms.items() if url.lower().startswith(form)), None)):
        raise SightcheckError(f"Unsupported URL scheme: use {', '.join(list(forms)[:-1])} or {list(forms)[-1]}.")
    try:
        parts = urlsplit(url)
        # An @ after the host means that a bare /, ? or # split the password, and half of it would pass for the host.
        valid = (
            bool((parts.hostname or "").encode("idna"))
            and parts.port != 0
            and url.count("@") == parts.netloc.count("@")
        )
    except ValueError:
        valid = False
    if not valid:
        raise SightcheckError(
            f"The {scheme.upper()} URL is malformed: write {scheme}://[user:password@]host[:port], "
            "and percent-encode any other @, and / ? # [ ] in the password."
        )
    return parts


def public_name(parts: SplitResult) -> str:
    """The URL without its login, its query, and its path from the first part that could be a key."""
    steps = parts.path.split("/")
    is_name = PLAIN_NAME.fullmatch(parts.path) and not SECRET_WORD.search(parts.path)
    shown = steps if is_name else list(takewhile(_is_usual, steps))
    path = "/".join(shown if shown == steps else [*shown, "..."])
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"


def _is_usual(step: str) -> bool:
    return len(step) <= LONGEST_STEP and bool(USUAL_STEP.fullmatch(step))


def may_be_url(text: str) -> bool:
    """Whether a path that does not exist reads like a mistyped URL, which no message may quote back."""
    scheme = r"^\W*(rtsp|rtmp|http)s?(:|//|/[^/]*[.:])"
    return bool(re.search(rf"(?i){scheme}|\w\w:/|:.*@|\?.*=|^[^/]+:\d+/|^(\d+\.){{3}}\d+/", text))
