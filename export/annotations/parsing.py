"""Opens a file of labels, and says where in it a mistake lies."""

import json
import mmap
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from sightcheck.runtime.common.errors import SightcheckError, brief
from sightcheck.runtime.common.text_files import read_text

MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What reading JSON of another structure raises."""


def problem(place: str, file: Path, text: str) -> SightcheckError:
    return SightcheckError(f"{place} of {file} {text}.")


def holds(file: Path, pattern: re.Pattern[bytes]) -> bool:
    if not (file.is_file() and file.stat().st_size):
        return False
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return pattern.search(content) is not None


def read_json(file: Path, megabytes: int) -> Any:
    try:
        return json.loads(read_text(file, megabytes))
    except (ValueError, RecursionError) as error:
        raise SightcheckError(f"{file} is not valid JSON ({brief(error)}): correct it.") from None


def read_xml(file: Path, megabytes: int) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_text(file, megabytes).strip(" \n"))
    except ElementTree.ParseError as error:
        raise SightcheckError(f"{file} is not valid XML ({error}): correct it.") from None
