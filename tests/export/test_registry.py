import re
import subprocess
import sys
from pathlib import Path

import pytest
import streets
from fashion import sightcheck

from sightcheck.export.registry import TASK_OPTIONS
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.tasks.registry import TASKS

EXPORT = Path(__file__).parents[2] / "export"


def test_export_has_the_runtimes_tasks():
    assert list(TASK_OPTIONS) == list(TASKS)


def test_only_the_registry_imports_from_a_tasks_folder():
    for task in TASKS:
        outside = (path for path in EXPORT.rglob("*.py") if EXPORT / task not in path.parents)
        users = [path.name for path in outside if re.search(rf"import.*\b{task}\b|\.{task}\b", path.read_text())]
        assert set(users) <= {"registry.py"}


def test_the_command_line_starts_without_numerical_libraries():
    script = "import sys, sightcheck.cli, sightcheck.api; print(*{'numpy', 'cv2', 'onnx'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@pytest.mark.parametrize(
    "option",
    [{"mix": {"sky": 0.1}}, {"watch": "sky"}, {"train_data": "."}, {"estimator": "atc"}, {"companions": ["a", "b"]}],
)
def test_another_tasks_option_is_refused(tmp_path, option):
    flag = next(iter(option)).replace("_", "-")
    with pytest.raises(SightcheckError, match=f"--{flag} is for classifiers, and the model is a segmenter"):
        streets.export(tmp_path, **option)


@pytest.mark.slow
def test_a_settings_file_gives_a_tasks_options(tmp_path):
    with pytest.raises(SightcheckError, match="--calibrator"):  # it writes the model and its data, and stops
        streets.export(tmp_path, calibrator="none")
    (settings := tmp_path / "settings.toml").write_text('[export]\nicos-trees = 5\nwatch = "sky"\nmean = [0, 0, 0]\n')
    places = "--data", tmp_path / "data", "--out", tmp_path / "bundle"
    assert "--watch is for" in sightcheck("export", tmp_path / "streets.onnx", *places, "--config", settings).stderr
