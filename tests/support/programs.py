"""Servers and tools from outside Python. A test that lacks one skips, or with `--require-programs` fails."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import pytest

give_up: Callable[[str], NoReturn] = pytest.skip

# Debian keeps servers off a user's PATH.
SERVER_FOLDERS = ["/usr/sbin", *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))]


def program(name: str) -> str:
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *SERVER_FOLDERS])) or give_up(f"needs {name}")
