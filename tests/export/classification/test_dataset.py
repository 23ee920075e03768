import os
import sys
import unicodedata

import pytest

from sightcheck.export.class_lists import read_classes
from sightcheck.export.class_names import told_apart
from sightcheck.export.classification.dataset import classes_from_labels, has_names_of_its_own, read_dataset
from sightcheck.runtime.common.errors import SightcheckError


def lay_out(folder, *names):
    """A name that ends in a slash is an empty folder."""
    for name in names:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            path.mkdir()
        else:
            path.touch()
    return folder


def labelled(dataset):
    names = (path.relative_to(dataset.folder).as_posix() for path in dataset.paths)
    return dict(zip(names, dataset.labels.tolist(), strict=True))


def refusal(function, *arguments):
    with pytest.raises(SightcheckError) as caught:
        function(*arguments)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    "text",
    ["stop sign\ncafé", "\ufeffstop sign\r\ncafé\r\n", " stop sign \ncafé\n\n \n", "stop sign\ncafe\u0301\n"],
    ids=["plain", "BOM and CRLF", "spaces and blank last lines", "separate accent"],
)
def test_a_class_list_is_read_as_editors_save_it(tmp_path, text):
    (tmp_path / "classes.txt").write_bytes(text.encode())
    assert read_classes(tmp_path / "classes.txt", 2) == ["stop sign", "café"]


@pytest.mark.parametrize(
    ("content", "cause", "fix"),
    [
        (None, "There is no file", "one class name a line"),
        (b"", "names 0 classes, but the model has 3", "one name a line"),
        (b"cat\ndog\n", "names 2 classes, but the model has 3", "in output order"),
        (b"cat\n\ndog\n", "Line 2", "give that class a name"),
        ("cat\ndog\nfox".encode("utf-16"), "is not UTF-8", "save it as UTF-8"),
    ],
)
def test_a_bad_class_list_is_refused(tmp_path, content, cause, fix):
    path = tmp_path / "classes.txt"
    if content is not None:
        path.write_bytes(content)
    message = refusal(read_classes, path, 3)
    assert all(words in message for words in (str(path), cause, fix))


def test_labels_follow_the_class_list_and_not_the_order_of_folders(tmp_path):
    lay_out(tmp_path, "cat/1.png", "cat/night/2.JPG", "dog/1.png")
    dataset = read_dataset(tmp_path, ["dog", "fox", "cat"])
    assert labelled(dataset) == {"cat/1.png": 2, "cat/night/2.JPG": 2, "dog/1.png": 0}


def test_hidden_files_and_other_clutter_are_ignored(tmp_path):
    clutter = [".DS_Store", "._1.png", ".cache/1.png", "__MACOSX/cat/1.png", "notes.txt", "cat/._1.png", "cat/a.txt"]
    lay_out(tmp_path, "cat/1.png", *clutter)
    assert classes_from_labels([tmp_path], 1) == ["cat"]
    assert labelled(read_dataset(tmp_path, ["cat"])) == {"cat/1.png": 0}


def test_a_folder_with_a_separate_accent_matches_its_class(tmp_path):
    lay_out(tmp_path, unicodedata.normalize("NFD", "café/1.png"))
    assert classes_from_labels([tmp_path], 1) == ["café"]
    assert read_dataset(tmp_path, ["bar", "café"]).labels.tolist() == [1]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_folder_name_that_is_not_utf8_is_refused(tmp_path):
    lay_out(tmp_path, os.fsdecode("café/1.png".encode("latin-1")))
    assert "is not valid UTF-8: rename it" in refusal(classes_from_labels, [tmp_path], 1)


@pytest.mark.parametrize("names", [["1", "2", "10"], ["10", "2", "Zebra", "ant"]], ids=["numbers", "strings"])
def test_folders_give_the_class_order(tmp_path, names):
    lay_out(tmp_path, *(f"{name}/1.png" for name in reversed(names)))
    assert classes_from_labels([tmp_path], len(names)) == names


def test_a_separate_accent_does_not_move_a_class(tmp_path):
    assert classes_from_labels([lay_out(tmp_path, "e\u0301clair/1.png", "fig/1.png")], 2) == ["fig", "éclair"]


def test_an_empty_class_folder_keeps_its_place(tmp_path):
    lay_out(tmp_path, "ant/", "cat/1.png")
    assert labelled(read_dataset(tmp_path, classes_from_labels([tmp_path], 2))) == {"cat/1.png": 1}


def test_too_few_class_folders_ask_for_a_class_list(tmp_path):
    message = refusal(classes_from_labels, [lay_out(tmp_path, "cat/1.png", "dog/1.png")], 3)
    assert "has 2 different labels, but the model has 3" in message
    assert "--classes" in message


IMAGENET = told_apart(
    ["n01440764 tench, Tinca tinca", "crane", "crane", "maillot", "maillot, tank suit", "cardigan", "Cardigan, corgi"]
)


@pytest.mark.parametrize(
    "names",
    [
        {"n01440764": 0, "crane (2)": 2, "maillot": 3, "maillot, tank suit": 4},
        {"tinca_tinca": 0, "tank suit": 4, "cardigan": 5, "Cardigan": 6},
        {"tench, Tinca tinca": 0, "Corgi": 6},
        {"2": 2, "006": 6},
    ],
)
def test_a_class_is_found_by_its_id_a_synonym_or_its_index(tmp_path, names):
    expected = {f"{name}/1.png": index for name, index in names.items()}
    assert labelled(read_dataset(lay_out(tmp_path, *expected), IMAGENET)) == expected
    assert not has_names_of_its_own([tmp_path], IMAGENET)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("crane", "could mean 'crane (1)' or 'crane (2)'"),
        ("n01443537", "is a WordNet id that the class list lacks"),
        ("2", "or only indices from 0 to 6"),
    ],
)
def test_a_folder_that_means_no_one_class_is_refused(tmp_path, name, words):
    assert words in refusal(read_dataset, lay_out(tmp_path, "tench/1.png", f"{name}/1.png"), IMAGENET)


@pytest.mark.parametrize(
    ("names", "own"), [(["n01", "n02"], True), (["1", "2"], True), (["cat", "pup"], True), (["dog", "kitten"], False)]
)
def test_folders_in_other_words_stand_for_the_models_names_unless_their_order_is_wrong(tmp_path, names, own):
    assert has_names_of_its_own([lay_out(tmp_path, *(f"{name}/1.png" for name in names))], ["cat", "dog"]) == own


def test_a_repeated_name_matters_only_when_images_bear_it(tmp_path):
    classes = ["crane", "crane", "cat"]  # as in ImageNet
    assert labelled(read_dataset(lay_out(tmp_path, "cat/1.png"), classes)) == {"cat/1.png": 2}
    assert "crane is in the class list more than once" in refusal(
        read_dataset, lay_out(tmp_path, "crane/1.png"), classes
    )


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ([], "There is no folder"),
        (["data/"], "holds no images"),
        (["data/cat/", "data/dog/notes.txt"], "holds no images"),
        (["data/cat/1.png", "data/loose.png"], "loose.png has no class: move"),
        (["data/cat/1.png", "data/fox/1.png"], "fox is not in the class list: use names such as"),
    ],
)
def test_a_bad_image_folder_is_refused(tmp_path, names, words):
    assert words in refusal(read_dataset, lay_out(tmp_path, *names) / "data", ["cat", "dog"])


def test_thinning_spreads_over_the_classes_and_keeps_the_labels(tmp_path):
    lay_out(tmp_path, *(f"{name}/{index}.png" for name in "abc" for index in range(3)))
    dataset = read_dataset(tmp_path, list("abc"))
    assert labelled(dataset.thinned(3)) == {"a/0.png": 0, "b/1.png": 1, "c/2.png": 2}
    assert dataset.thinned(100).paths == dataset.paths


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "0 stop sign\n1 limit 30\n2 no\n"),
        ("labels.txt", "1: stop sign\r\n2: limit 30\r\n3: no"),
        ("labels.txt", "# by index\n2\tno\n\n0\tstop sign\n1\tlimit 30\n"),
        ("labels.txt", "1. stop sign\n2. limit 30\n3. no"),
        ("labels.txt", "stop sign 0\nlimit 30 1\nno 2\n"),
        ("labels.txt", "{0: 'stop sign',\n 1: 'limit 30',\n 2: 'no'}"),
        ("names.csv", 'ClassId,SignName\n0,"stop sign"\n1,limit 30\n2,no\n,\n'),
        ("names.csv", "Signs\n\nname;note;index\nstop sign;a;0.0\nlimit 30;;1.0\nno;b;2.0\n"),
        ("names.json", '["stop sign", "limit 30", "no"]'),
        ("names.json", '{\n\t"no": 2, "stop sign": 0, "limit 30": 1}'),
        ("config.json", '{"id2label": {"0": "stop sign", "2": "no", "1": "limit 30"}}'),
        ("data.yaml", "nc: 3\nnames:\n  0: stop sign\n  1: limit 30\n  2: no\n"),
    ],
)
def test_a_class_list_may_number_its_names(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_classes(tmp_path / name, 3) == ["stop sign", "limit 30", "no"]


@pytest.mark.parametrize(
    "names",
    [["grade 0", "grade 1"], ["1 star", "2 stars", "3 stars"], ["1 dollar", "5 dollars"], ["1", "0"], ["10", "11"]],
)
def test_numbers_that_belong_to_the_names_stay(tmp_path, names):
    (tmp_path / "classes.txt").write_text("\n".join(names))
    assert read_classes(tmp_path / "classes.txt", len(names)) == names


def test_a_gap_in_the_numbers_keeps_later_classes_in_place(tmp_path):
    (tmp_path / "classes.txt").write_text("0 person\n1 car\n3 bus\n")
    assert read_classes(tmp_path / "classes.txt", None) == ["person", "car", "2", "bus"]
    assert read_classes(tmp_path / "classes.txt", 3) == ["person", "car", "bus"]


def test_folders_may_keep_the_numbers_of_the_class_list(tmp_path):
    expected = {"0 stop/1.png": 0, "1_go/1.png": 1}
    assert labelled(read_dataset(lay_out(tmp_path, *expected), ["stop", "go"])) == expected


def test_class_folders_within_splits_leave_the_training_images_out(tmp_path):
    lay_out(tmp_path, "train/cat/1.png", "valid/cat/2.png", "valid/dog/3.png", "test/dog/4.png")
    assert labelled(read_dataset(tmp_path, ["cat", "dog"])) == {"cat/2.png": 0, "dog/3.png": 1}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("- stop\n- no\n", ["stop", "no"]),
        ("\"stop\",\n'give way'\n", ["stop", "give way"]),
        ('{"0": ["n01440764", "tench"], "1": ["n01443537", "goldfish"]}', ["n01440764 tench", "n01443537 goldfish"]),
    ],
)
def test_a_class_list_is_read_as_it_is_pasted_from_code(tmp_path, text, names):
    (tmp_path / "classes.txt").write_text(text)
    assert read_classes(tmp_path / "classes.txt", 2) == names
