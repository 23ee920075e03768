from pathlib import Path

import tomli

ROOT = Path(__file__).parents[2]


def test_the_wheel_takes_every_file_that_is_not_code():
    package, project = ROOT / "sightcheck", tomli.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    patterns = project["tool"]["setuptools"]["package-data"]["sightcheck"]
    shipped = {path for pattern in patterns for path in package.glob(pattern)}
    files = {path for folder in package.iterdir() for path in folder.rglob("[!.]*") if path.is_file()}
    assert {path for path in files if path.suffix not in (".py", ".pyc")} == shipped - {package / "py.typed"}
