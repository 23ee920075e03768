import csv
import io
import os

import numpy as np
import pytest

from sightcheck.export.classification.dataset import classes_from_labels, read_dataset
from sightcheck.export.segmentation.dataset import read_masked_set
from sightcheck.runtime.common.errors import SightcheckError

CLASSES = ["stop", "café", "unused"]
FILES = {"day/9.png": 1, "day/10.JPG": 1, "e\u0301.png": 0}
CLEAN = "path,label\nday/9.png,café\nday/10.JPG,café\né.png,stop\n"
INDEXED = CLEAN.replace("café", "1").replace("stop", "0")


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "day").mkdir()
    for name in FILES:
        (tmp_path / name).touch()

    def save(content):
        (tmp_path / "labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "labels.csv"

    return save


def read(path, classes=CLASSES):
    dataset = read_dataset(path, classes)
    names = (image.relative_to(dataset.folder).as_posix() for image in dataset.paths)
    return list(zip(names, dataset.labels.tolist(), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        INDEXED,
        INDEXED.replace(",1", ",1.0").removeprefix("path,label\n"),
        CLEAN.removeprefix("path,label\n"),
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", ";\r\n;;\r\n").replace("/", "\\"),
        "Labels, by Ann\n\n" + CLEAN.replace(",", "\t").replace("path\tlabel", "Bild\tKlasse"),
        CLEAN.replace("day/10.JPG,café", './DAY/10.jpg, "Cafe\u0301 "') + CLEAN,
        ',note,Sorte,Datei\n0,"a, b\nc",stop,é.png\n1,,café,day/10.JPG\n2,,café,day/9.png\n',
        "path,label,split\nday/9.png,café,val\nday/10.JPG,café,test\né.png,stop,val\n",
        "path,label,label_name,label2\nday/9.png,0,café\nday/10.JPG,0,café\né.png,1,stop\n",
        "frame,file_name,class_index\n7,é.png,0\n8,day/10.JPG,1\n9,day/9.png,1\n",
    ],
)
def test_a_spreadsheets_forms_read_alike(saved, text):
    assert read(saved(text)) == list(FILES.items())


@pytest.mark.parametrize("seed", range(20))
def test_notes_of_any_text_change_nothing(saved, seed):
    rng, text = np.random.default_rng(seed), io.StringIO()
    notes = ["notes", *("".join(rng.choice(list("a ,;\t|\"'\n"), 8)) for _ in FILES)]
    rows, order = np.column_stack([[line.split(",") for line in CLEAN.split()], notes]), rng.permutation(3)
    csv.writer(text, delimiter=",;\t"[seed % 3]).writerows(rows[:, order])
    assert read(saved(text.getvalue())) == list(FILES.items())


def test_a_path_may_be_absolute_or_lead_out_of_the_folder(saved, tmp_path):
    (tmp_path / "day/labels.csv").write_text(f"../é.png,stop\n{tmp_path}/day/9.png,café", "utf-8")
    assert read(tmp_path / "day/labels.csv") == [("9.png", 1), ("../e\u0301.png", 0)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "lists no images"),
        ("path,label\n", "no row with a path and a label"),
        (CLEAN.replace("stop", "go"), "Line 4.*'go', which is not in the class list"),
        (CLEAN.replace("stop", "0"), "Line 4.*'0', which is not in the class list"),
        (INDEXED.replace(",0", ",3"), "Line 4.*indices from 0 to 2"),
        (CLEAN.replace("9.png", "8.png"), "Line 2.*'day/8.png', which is no file"),
        (CLEAN.replace("9.png", "9" * 300 + "/9.png"), "Line 2.*which is no file"),
        (CLEAN + "day/9.png,stop", "Line 5.*a second time"),
        (CLEAN + "day/../day/9.png,stop", "Line 5.*a second time"),
        ("path,label,Split\nday/9.png,café,Train\né.png,stop,val", "`split`.*mixes training images"),
        ("path,label,split\nday/9.png,café,train2017\né.png,stop,val2017", "`split`.*mixes training images"),
        ("path,label,split\nday/9.png,café,Training set\né.png,stop,holdout", "`split`.*mixes training images"),
        ("path,label,Label 2\nday/9.png,café,stop\né.png,stop,", "more labels in the column `label 2`"),
        (CLEAN.replace("stop", "stop,go"), "Line 4.*does not fit the header"),
        ('path,label,note\nday/9.png,café,"5 cm\né.png,stop,\n', "Line 2.*not closed"),
        ("day/9.png,0,1\né.png,1,0", "unclear which columns"),
        (CLEAN.encode("cp1252"), "UTF-8"),
        (INDEXED.replace("é", "e").encode("utf-16-le"), "UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused(saved, content, message):
    with pytest.raises(SightcheckError, match=message):
        read(saved(content))


def test_a_file_over_the_limit_is_refused(saved):
    os.truncate(path := saved(CLEAN), 2**28 + 1)
    with pytest.raises(SightcheckError, match="limit of 256 MB"):
        read(path)


def test_numbers_that_are_names_and_other_indices_need_a_heading(saved):
    with pytest.raises(SightcheckError, match="names or their indices"):
        read(saved(INDEXED), ["1", "0"])
    assert dict(read(saved(INDEXED.replace("label", "class index")), ["1", "0"])) == FILES
    assert dict(read(saved(INDEXED.replace("label", "class name")), ["1", "0"]))["day/9.png"] == 0


def test_numbers_that_lost_their_leading_zeros_are_not_taken_for_indices(saved):
    numbered, parts = INDEXED.replace(",1", ",2").replace(",0", ",1"), ["001", "002", "003"]
    with pytest.raises(SightcheckError, match="names or their indices"):
        read(saved(numbered), parts)
    assert dict(read(saved(numbered.replace("label", "class name")), parts)) == FILES
    assert dict(read(saved(INDEXED), ["000", "001"])) == FILES


def test_a_row_without_a_label_is_pointed_out(saved, caplog):
    assert len(read(saved(CLEAN.replace("stop", "")))) == 2
    assert "have no label, such as line 4" in caplog.text


def test_the_labels_can_name_the_classes(saved):
    assert classes_from_labels([saved(CLEAN)], 2) == ["café", "stop"]
    assert classes_from_labels([saved(INDEXED)], 3) == ["0", "1", "2"]
    with pytest.raises(SightcheckError, match=r"2 different labels.*--classes"):
        classes_from_labels([saved(CLEAN)], 3)


@pytest.mark.parametrize("text", ["Mask;Image\nday\\9.png;day\\10.JPG", "day/10.JPG,day/9.png"])
def test_a_segmenters_file_pairs_images_with_masks(saved, text):
    found = read_masked_set(saved(text), CLASSES)
    assert [path.name for path in (*found.paths, found.labels[0].path)] == ["10.JPG", "9.png"]


TICKED = "filename, Stop, café, label, Unlabeled\nday/9.png, 0, 1, 0, 0\nday/10.JPG, 0, 1, 0, 0\né.png, 1, 0, 0, 0\n"


def test_roboflows_column_for_each_class_is_read_from_its_file_or_folder(saved, tmp_path):
    path = saved(TICKED + "other.png, 0, 0, 0, 1\n").rename(tmp_path / "_classes.csv")
    assert dict(read(path)) == dict(read(tmp_path)) == FILES
    assert classes_from_labels([tmp_path], 3) == ["Stop", "café", "label"]


def test_roboflows_training_split_is_left_out(tmp_path):
    for split, ticks in ("train", "1, 0"), ("valid", "0, 1"), ("test", "1, 0"):
        (tmp_path / split).mkdir()
        (tmp_path / split / "a.jpg").touch()
        (tmp_path / split / "_classes.csv").write_text(f"filename, stop, café\na.jpg, {ticks}\n")
    assert read(tmp_path) == [("a.jpg", 1)]


@pytest.mark.parametrize("splits", [("valid", "test"), ("test", "train", "ground_truth")])
def test_class_folders_are_taken_from_the_first_held_out_split(tmp_path, splits):
    for split in splits:
        (tmp_path / split / "stop").mkdir(parents=True)
        (tmp_path / split / "stop" / f"{split}.jpg").touch()
    assert read(tmp_path) == [(f"stop/{splits[0]}.jpg", 0)]


@pytest.mark.parametrize("layout", ["{label}/{split}", "listed/{split}/{label}"])
def test_training_images_are_left_out_wherever_their_folder_lies(tmp_path, layout):
    rows = {
        f"{layout.format(label=label, split=split)}/a.jpg": label
        for label in ("bus", "train")
        for split in ("train", "val")
    }
    for name in rows:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (listing := tmp_path / "all.csv").write_text("".join(f"{name},{label}\n" for name, label in rows.items()))
    found = read_dataset(listing if "listed" in layout else tmp_path, ["bus", "train"])
    assert (found.labels.tolist(), ["val" in path.parts for path in found.paths]) == ([0, 1], [True, True])


@pytest.mark.parametrize(("row", "message"), [("1, 1", "is both 'Stop' and 'café'"), ("1, x", "neither 0 nor 1")])
def test_a_row_without_one_plain_tick_is_refused(saved, row, message):
    with pytest.raises(SightcheckError, match=f"Line 4.*{message}"):
        read(saved(TICKED.replace("label,", "unused,").replace("png, 1, 0", f"png, {row}")))
