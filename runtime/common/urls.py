"""URLs that may hold a password, which no message or name repeats."""

import re
from urllib.parse import SplitResult, urlsplit

from sightcheck.runtime.common.errors import SightcheckError


def parse_url(url: str, scheme: str) -> SplitResult:
    """Split a URL of the given scheme, or of its TLS form that ends in `s`."""
    if not url.lower().startswith((f"{scheme}://", f"{scheme}s://")):
        raise SightcheckError(f"Unsupported URL scheme: use {scheme}:// or {scheme}s://.")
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
    """The URL without its login and query."""
    # Some cameras take the login in the path, as in /user=admin&password=secret&channel=1.
    path = re.split(r"(?i)(?:user(?:name)?|pass(?:word|wd)?|pwd|token)=", parts.path)[0]
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
