import json
import sys

import pytest
import streets
from PIL import Image
from typer.testing import CliRunner

from sightcheck import api
from sightcheck.cli import app
from sightcheck.demo import data_files
from sightcheck.export.classification.dataset import classes_from_labels, read_dataset
from sightcheck.export.dataset import Dataset
from sightcheck.export.detection.labels import BoxSet, read_box_set
from sightcheck.export.segmentation.dataset import MaskedSet, read_masked_set
from sightcheck.runtime.common.errors import SightcheckError


def picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (100, 50)).save(path)


def test_class_folders_are_joined_and_an_image_counts_once(tmp_path):
    for name in "a/dog/1.png", "b/cat/1.png", "b/dog/1.png":
        picture(tmp_path / name)
    (listed := tmp_path / "again.csv").write_text("path,label\nb/cat/1.png,cat\n")
    sources = [tmp_path / "a", tmp_path / "b", listed]
    classes = classes_from_labels(sources, 2)
    whole = Dataset.joined([read_dataset(source, classes) for source in sources])
    assert (classes, whole.labels.tolist(), whole.folder) == (["cat", "dog"], [1, 0, 1], tmp_path)
    listed.write_text("path,label\nb/cat/1.png,dog\n")
    with pytest.raises(SightcheckError, match=r"both label .*1\.png"):
        Dataset.joined([read_dataset(source, classes) for source in sources])


def test_each_set_of_masks_keeps_its_own_label_map(tmp_path):
    images, masks = streets.scenes(0, 1)
    for name, order, stored in ("a", "wxyz", masks), ("b", "xwzy", masks ^ (masks < 4)):
        streets.write_set(tmp_path / name, images, stored)
        (tmp_path / name / "labelmap.txt").write_text("\n".join(order))
    whole = MaskedSet.joined([read_masked_set(tmp_path / name, list("wxyz")) for name in "ab"])
    assert [(mask.read(whole.paths[0], images[0].shape) == masks[0]).all() for mask in whole.labels] == [True] * 2


def boxes(folder, listed, *drawn):
    picture(folder / "data/1.png")
    objects = [{"label": name, "bounding_box": [0.1, 0.1, 0.5, 0.5]} for name in drawn]
    (folder / "labels.json").write_text(json.dumps({"classes": listed, "labels": {"1": objects}}))
    return read_box_set(folder)


def test_boxes_are_scored_for_the_classes_that_every_list_has(tmp_path, caplog):
    parts = [
        boxes(tmp_path / "a", ["tram", "Bus", "car"], "car", "tram"),
        boxes(tmp_path / "b", ["car", "bus"], "bus"),
        boxes(tmp_path / "empty", None),
    ]
    whole = BoxSet.joined(parts).numbered_as(["bus", "car", "tram"])
    assert (whole.scored, [rows[:, 4].tolist() for rows in whole.labels]) == ([0, 1], [[1], [0], []])
    assert "b does not list the class 'tram'" in caplog.text
    with pytest.raises(SightcheckError, match="no class in common"):
        BoxSet.joined([parts[1], boxes(tmp_path / "c", ["tram"], "tram")]).numbered_as(["bus", "car", "tram"])


@pytest.mark.parametrize("words", ["m --data a --data b", "m --data a b", "--data a b m", "--data=a b --effort 1 m"])
def test_the_command_passes_on_every_set(monkeypatch, words):
    monkeypatch.setattr(api, "export", lambda model, data, *_, **__: sys.exit(f"{model}: {' '.join(map(str, data))}"))
    assert CliRunner().invoke(app, ["export", "--out", "bundle", *words.split()]).output.strip().endswith("m: a b")


@pytest.mark.parametrize(
    "words",
    [
        "export m --data a --out b --train-data c --train-data d",
        "export m --data a --out b --bgr --no-bgr",
        "run bundle 0 --mqtt a --mqtt=b",
        "collect --config a --config b",
        "audit merge labels --out a --out b",
    ],
)
def test_a_second_value_for_an_option_that_takes_one_is_refused(words):
    result = CliRunner().invoke(app, words.split())
    assert result.exit_code == 2 and "is given 2 times" in result.output


@pytest.mark.parametrize("typed", ["--mean 0.4,0.4,0.4 --std 0.2,0.2,0.2", "--size 64x64 --bgr"])
def test_an_option_of_several_values_shows_what_it_got_and_how_to_give_them(typed):
    result = CliRunner().invoke(app, f"export m --data a --out b {typed}".split())
    said = " ".join(result.output.replace("│", " ").split())
    assert result.exit_code == 2 and "values with spaces between them" in said and typed.split()[1] in said


@pytest.mark.parametrize("name", ["", "a/b", "v1\n", "x" * 61])
def test_a_name_that_would_not_travel_is_refused(tmp_path, name):
    with pytest.raises(SightcheckError, match="--name is"):
        api.export(data_files.MODEL, tmp_path, tmp_path / "bundle", name=name)
