import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from sightcheck.kernels import compiler

pytestmark = pytest.mark.slow

HELPER = "from compiler import shared\n@shared\ndef factor():\n    return {}\n"
CALLER = "from compiler import kernel\nfrom helper import factor\n@kernel\ndef scale(x):\n    return x * factor()\n"


@pytest.fixture
def folder(tmp_path):
    """A kernels folder that a test may edit."""
    folder = tmp_path / "kernels"
    folder.mkdir()
    shutil.copy(compiler.__file__, folder)
    (folder / "helper.py").write_text(HELPER.format(2))
    (folder / "caller.py").write_text(CALLER)
    return folder


def cache_folder_of(folder):
    return Path(runpy.run_path(str(folder / "compiler.py"))["CACHE_FOLDER"])


def result_and_cache_hits(folder, cache, first=""):
    program = first + "from caller import scale; print(scale(10), len(scale.stats.cache_hits))"
    environment = os.environ | dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(cache))
    output = subprocess.check_output([sys.executable, "-B", "-c", program], cwd=folder, env=environment)
    return tuple(map(int, output.split()))


def test_the_cache_folder_follows_the_text_of_the_kernels(folder):
    before = cache_folder_of(folder)
    (folder / "helper.py").write_text(HELPER.format(3))
    assert cache_folder_of(folder) != before
    (folder / "helper.py").write_text(HELPER.format(2))
    assert cache_folder_of(folder) == before


def test_numbas_own_setting_comes_before_the_users_cache_home(folder, tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    assert cache_folder_of(folder).is_relative_to(tmp_path / "home")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "numba"))
    assert cache_folder_of(folder).is_relative_to(tmp_path / "numba")


def test_the_cache_is_used_until_a_helper_in_another_file_changes(folder, tmp_path):
    assert result_and_cache_hits(folder, tmp_path / "cache") == (20, 0)
    assert result_and_cache_hits(folder, tmp_path / "cache") == (20, 1)
    (folder / "helper.py").write_text(HELPER.format(3))
    assert result_and_cache_hits(folder, tmp_path / "cache") == (30, 0)


def test_kernels_run_and_stay_fresh_where_no_cache_can_be_written(folder):
    # A file in a folder's place stops even root, which permissions would not.
    (folder / "taken").touch()
    assert result_and_cache_hits(folder, folder / "taken") == (20, 0)
    (folder / "helper.py").write_text(HELPER.format(3))
    assert result_and_cache_hits(folder, folder / "taken") == (30, 0)


def test_a_disk_that_fills_while_the_cache_is_written_stops_neither_this_start_nor_the_next(folder, tmp_path):
    room_for_the_index = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)); "
    assert result_and_cache_hits(folder, tmp_path / "cache", room_for_the_index) == (20, 0)
    assert [file.suffix for file in tmp_path.rglob("*.nb[ic]")] == [".nbi"]
    assert result_and_cache_hits(folder, tmp_path / "cache") == (20, 0)


def test_the_host_programs_cache_setting_is_left_alone(monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "theirs")
    compiler.kernel(lambda: None)
    assert numba.config.CACHE_DIR == "theirs"


def test_a_cached_kernel_runs_without_numbas_compiler(folder, tmp_path):
    caller = "import numpy as np\n" + CALLER.replace("x * factor()", "np.ones(x).sum() + np.ones(x).max()")
    (folder / "caller.py").write_text(caller)
    program = "import sys, caller; print(caller.scale(10), 'numba.np.arraymath' in sys.modules)"
    options = {"cwd": folder, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "text": True}
    outputs = [subprocess.check_output([sys.executable, "-B", "-c", program], **options) for _ in range(2)]
    assert outputs == ["11.0 True\n", "11.0 False\n"]


def test_only_a_start_that_compiles_says_so(folder, tmp_path, capfd):
    for notes in 1, 0:
        result_and_cache_hits(folder, tmp_path / "cache", "import logging; logging.basicConfig(level='INFO'); ")
        assert capfd.readouterr().err.count("Compiling kernels") == notes
