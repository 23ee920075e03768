"""Reads the TOML files that users write."""

import unicodedata
from pathlib import Path
from typing import Any

import tomli

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.text_files import read_text

MAX_MEGABYTES = 1


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(unicodedata.normalize("NFC", read_text(path, MAX_MEGABYTES)))
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise SightcheckError(f"{path} is not valid TOML: {error}. Correct it.") from None
