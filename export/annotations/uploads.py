"""What Label Studio calls an image. Its exports in every format keep that, and users often have only the original."""

import re
from urllib.parse import parse_qs, unquote

RANDOM_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")


def path_in(address: str) -> str:
    """Of an upload, a local file or an address in the cloud. Nothing is fetched."""
    if not address.startswith("/data/") and "://" not in address:
        return address
    path, _, query = address.partition("?")
    return parse_qs(query).get("d", [unquote(path)])[0]


def upload_name(name: str) -> str:
    """An upload loses its odd characters."""
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))


def without_prefix(name: str) -> str:
    return unquote(RANDOM_PREFIX.sub("", name))
