"""Reads the text and TOML files that users write, up to a limit."""

import unicodedata
from pathlib import Path
from typing import Any

import tomli

from sightcheck.runtime.common.errors import SightcheckError


def read_text(path: Path, megabytes: int) -> str:
    """Line ends become newlines. A pipe will do."""
    limit = megabytes << 20
    try:
        with path.open(encoding="utf-8-sig") as file:
            if path.stat().st_size > limit or len(text := file.read(limit + 1)) > limit:
                raise SightcheckError(f"{path} is over the limit of {megabytes} MB: check that it is the right file.")
    except (FileNotFoundError, IsADirectoryError):
        raise SightcheckError(f"There is no file {path}: check the path.") from None
    except OSError as error:
        raise SightcheckError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise SightcheckError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    return text


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(unicodedata.normalize("NFC", read_text(path, megabytes=1)))
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise SightcheckError(f"{path} is not valid TOML: {error}. Correct it.") from None
