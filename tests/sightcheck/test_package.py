import subprocess
from pathlib import Path

import tomli
from fashion import COMMAND

ROOT = Path(__file__).parents[2]
PROJECT = tomli.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def test_the_wheel_takes_every_file_that_is_not_code():
    package = ROOT / "sightcheck"
    patterns = PROJECT["tool"]["setuptools"]["package-data"]["sightcheck"]
    shipped = {path for pattern in patterns for path in package.glob(pattern)}
    files = {path for folder in package.iterdir() for path in folder.rglob("[!.]*") if path.is_file()}
    assert {path for path in files if path.suffix not in (".py", ".pyc")} == shipped - {package / "py.typed"}


def test_the_command_gives_the_projects_version():
    printed = subprocess.run([*COMMAND, "--version"], capture_output=True, text=True, check=True).stdout
    assert printed == f"sightcheck {PROJECT['project']['version']}\n"
