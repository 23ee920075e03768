import inspect
from pathlib import Path

import pytest
import typer

from sightcheck import api
from sightcheck.cli import app
from sightcheck.runtime.service.options import RunOptions

ONLY_IN_A_TERMINAL = {"json", "config", "min_accuracy", "help"}
ONLY_IN_PYTHON = {"cameras", "on_report", "on_serving", "progress", "stop", "reload", "systemd"}


@pytest.mark.parametrize("name", ["export", "estimate", "evaluate", "run", "approve", "collect", "doctor"])
def test_a_command_and_its_function_take_the_same_options(name):
    command = {option.name for option in typer.main.get_command(app).commands[name].params}
    assert command - ONLY_IN_A_TERMINAL == set(inspect.signature(getattr(api, name)).parameters) - ONLY_IN_PYTHON


def test_a_path_may_start_at_home_unless_it_is_there_as_written(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert RunOptions(state="~/kept").state == tmp_path / "home/kept"
    Path("~/kept").mkdir(parents=True)
    assert RunOptions(state="~/kept").state == Path("~/kept")


def test_python_may_give_text_for_a_path_and_one_name_for_several():
    options = RunOptions(state="kept", camera_id="gate", region=[0, 0, 1, 1])
    assert (options.state, options.camera_id, options.region) == (Path("kept"), ("gate",), (0, 0, 1, 1))


def test_a_misspelt_keyword_is_named_and_no_password_is_shown(bundle):
    with pytest.raises(TypeError, match="'windows'"):
        api.Monitor(bundle, windows=5)
    assert "hunter2" not in repr(RunOptions(mqtt="mqtt://me:hunter2@host", token="hunter2"))
