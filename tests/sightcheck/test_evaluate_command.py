import os

import pytest
from fashion import json_lines, stream_split
from typer.testing import CliRunner

from sightcheck.cli import app
from sightcheck.demo.data_files import write_class_folders


@pytest.fixture
def evaluate(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for count, name in enumerate("abc", 20):
        write_class_folders(tmp_path / name, *stream_split(count))

    def invoke(words, **environment):
        return CliRunner().invoke(
            app, ["evaluate", str(bundle), *words.split()], env=environment, catch_exceptions=False
        )

    return invoke


@pytest.mark.parametrize("words", ["--data a b c --json", "--data a b --json --data c", "--json --data=a b c"])
def test_each_set_gets_a_line_in_the_order_given(evaluate, words):
    lines = json_lines(evaluate(words).stdout)
    assert [(line["data"], line["frames"]) for line in lines] == [("a", 20), ("b", 21), ("c", 22)]
    assert 0.5 < lines[0]["accuracy"] <= 1 and 0.5 < lines[0]["estimates"]["default"] <= 1
    assert set(lines[0]["calibration"]["raw"]) == {"ece", "mce", "nll", "brier"}


@pytest.mark.parametrize(("value", "sets"), [('["a", "b"]', ["a", "b"]), ('"c"', ["c"])])
def test_sets_can_come_from_a_file(evaluate, tmp_path, value, sets):
    (tmp_path / "options.toml").write_text(f"[evaluate]\ndata = {value}\njson = true")
    assert [line["data"] for line in json_lines(evaluate("--config options.toml").stdout)] == sets


def test_sets_can_come_from_the_environment(evaluate):
    lines = json_lines(evaluate("--json", SIGHTCHECK_DATA=f"a{os.pathsep}b").stdout)
    assert [line["data"] for line in lines] == ["a", "b"]


def test_the_summary_says_what_to_do_and_what_is_missing(evaluate):
    text = evaluate("--data a").stdout
    assert 'Label more images for "a".' in text
    assert "a: true accuracy" in text and "export with --compare" in text
