"""The manual's steps for a Jetson give an environment that sees JetPack's TensorRT, and nothing else of the system."""

import os
import re
import subprocess
import sys
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs"


def test_the_environment_gets_tensorrt_alone(tmp_path):
    text = "".join(page.read_text("utf-8") for page in MANUAL.rglob("*.md"))
    (steps,) = re.findall(r"apt install nvidia-jetpack[^\n]*\n([^`]*?)\n[^\n]*pip install", text)
    for package in "tensorrt", "pandas":
        (tmp_path / "system" / package).mkdir(parents=True)
        (tmp_path / "system" / package / "__init__.py").touch()
    script = f'python3() {{ "{sys.executable}" "$@"; }}\n' + steps.replace("-m venv", "-m venv --without-pip")
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": "system"}, check=True)
    program = "import pkgutil, site, tensorrt; print(*(m.name for m in pkgutil.iter_modules(site.getsitepackages())))"
    assert subprocess.check_output([tmp_path / ".venv/bin/python", "-Ic", program], text=True) == "tensorrt\n"
