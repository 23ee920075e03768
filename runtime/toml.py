"""Reads the TOML files that users write."""

import unicodedata
from pathlib import Path
from typing import Any

import tomli

from sightcheck.runtime.errors import SightcheckError

MAX_TOML_BYTES = 2**20


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise SightcheckError(f"{path} is over 1 MB: check that it is the right file.")
        return tomli.loads(unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise SightcheckError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise SightcheckError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise SightcheckError(f"{path} is not valid TOML: {error}. Correct it.") from None
