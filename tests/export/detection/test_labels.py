import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from sightcheck.export.detection.labels import read_box_set
from sightcheck.runtime.common.errors import SightcheckError

NAMES = ["person", "car", "dog"]
BOXES = {"a": [(10, 5, 50, 25, "car"), (0, 0, 20, 50, "person")], "b": [], "c": [(60, 10, 100, 40, "person")]}
TRAINED = {"a": [(1, 1, 9, 9, "dog")], "b": [(2, 2, 9, 9, "dog")], "t": [(3, 3, 9, 9, "dog")]}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")
    return path


def images(folder, boxes=BOXES):
    folder.mkdir(parents=True, exist_ok=True)
    for name in boxes:
        Image.new("RGB", (100, 50)).save(folder / f"{name}.jpg")


def coco(path, boxes=BOXES, prefix="", size=(100, 50), extra=(), note=None, **fields):
    ids = dict(zip(NAMES, (1, 3, 18), strict=True))
    entries = [{"id": name, "file_name": f"{prefix}{name}.jpg", "width": size[0], "height": size[1]} for name in boxes]
    notes = [
        {"image_id": name, "category_id": ids[label], "bbox": [x, y, r - x, b - y], **(note or {})}
        for name, rows in boxes.items()
        for x, y, r, b, label in rows
    ]
    categories = [*extra, *({"id": ids[name], "name": name, "supercategory": "things"} for name in NAMES)]
    return write(path, json.dumps({"images": entries, "annotations": notes, "categories": categories, **fields}))


def yolo(folder, boxes=BOXES, row=lambda x, y, r, b: [(x + r) / 2, (y + b) / 2, r - x, b - y]):
    for name, rows in boxes.items():
        lines = [[NAMES.index(c), *row(x / 100, y / 50, r / 100, b / 50)] for x, y, r, b, c in rows]
        write(folder / f"{name}.txt", "".join(" ".join(map(str, line)) + "\n" for line in lines))


def voc(folder, boxes=BOXES, more=""):
    for name, rows in boxes.items():
        sides = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
        objects = "".join(
            f"<object><name>{r[4]}</name>{more}<bndbox>{sides.format(*r)}</bndbox></object>" for r in rows
        )
        size = "<size><width>100</width><height>50</height></size>"
        write(folder / f"{name}.xml", f"<annotation><filename>{name}.jpg</filename>{size}{objects}</annotation>")


def cvat_coco(root):
    for split, boxes in (("Train", TRAINED), ("Validation", BOXES)):
        images(root / "images" / split, boxes)
        coco(root / f"annotations/instances_{split}.json", boxes)
        coco(root / f"annotations/person_keypoints_{split}.json", TRAINED)
    return [root, root / "annotations/instances_Validation.json"]


def label_studio_coco(root):
    images(root / "images")
    return [root, coco(root / "result.json", prefix="..\\..\\media\\upload\\1\\")]


def roboflow_coco(root):
    for split, boxes in (("train", TRAINED), ("valid", BOXES), ("test", TRAINED)):
        images(root / split, boxes)
        coco(
            root / split / "_annotations.coco.json", boxes, extra=[{"id": 0, "name": "things", "supercategory": "none"}]
        )
    return [root, root / "valid"]


def ultralytics_yolo(root):
    for split, boxes in (("train", TRAINED), ("val", BOXES)):
        images(root / "images" / split, boxes)
        yolo(root / "labels" / split, boxes)
    (root / "labels/val/b.txt").unlink()
    text = (
        "path: C:\\data\\set\ntrain: images\\train\nval: images\\val\ntest:\nnames:\n  1: car\n  0: person\n  2: dog\n"
    )
    return [root, write(root / "data.yaml", text), root / "images/val", root / "labels/val"]


def cvat_ultralytics_yolo(root):
    ultralytics_yolo(root)
    write(root / "train.txt", "".join(f"data/images/train/{name}.jpg\n" for name in TRAINED))
    write(root / "val.txt", "".join(f"data/images/val/{name}.jpg\r\n" for name in BOXES))
    return [
        root,
        root / "val.txt",
        write(root / "data.yaml", f"path: .\ntrain: train.txt\nval: val.txt\nnames: {NAMES}"),
    ]


def cvat_darknet(root):
    for split, boxes in (("train", TRAINED), ("valid", BOXES)):
        images(root / f"obj_{split}_data", boxes)
        yolo(root / f"obj_{split}_data", boxes)
        write(root / f"{split}.txt", "".join(f"data/obj_{split}_data/{name}.jpg\n" for name in boxes))
    write(root / "obj.names", "\n".join(NAMES))
    return [root, root / "obj_valid_data"]


def roboflow_polygons(root):
    for split, boxes in (("train", TRAINED), ("valid", BOXES)):
        images(root / "set" / split / "images", boxes)
        yolo(root / "set" / split / "labels", boxes, lambda x, y, r, b: [x, y, r, (y + b) / 2, x, b])
    write(root / "set/README.roboflow.txt", "Exported.")
    text = f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\n\nnc: 3\nnames: {NAMES}\n"
    return [root, write(root / "set/data.yaml", text), root / "set/valid", root / "set/valid/images"]


def label_studio_yolo(root):
    images(root / "images")
    yolo(root / "labels")
    write(root / "classes.txt", "\ufeff" + "\r\n".join(NAMES) + "\r\n\r\n")
    write(root / "notes.json", json.dumps({"categories": []}))
    return [root]


def yaml_kept_elsewhere(root):
    ultralytics_yolo(root / "set")
    return [write(root / "config/mine.yml", f"path: ../set\ntrain: images/train\nval: [images/val]\nnames: {NAMES}")]


def cvat_voc(root):
    images(root / "JPEGImages", BOXES | {"t": []})
    images(root / "SegmentationClass")
    voc(root / "Annotations", BOXES | {"t": TRAINED["t"]}, "<part><name>hand</name><bndbox/></part>")
    write(root / "ImageSets/Main/train.txt", "t\n")
    write(root / "ImageSets/Main/val.txt", "a\nb\nc\n")
    write(root / "labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\nperson:::\ncar:::\ndog:::\n")
    return [root, root / "Annotations", root / "ImageSets/Main/val.txt"]


def roboflow_voc(root):
    for split, boxes in (("train", TRAINED), ("valid", BOXES)):
        images(root / split, boxes)
        voc(root / split, boxes)
    (root / "valid/c.xml").rename(root / "valid/renamed.xml")
    return [root]


def uploaded(boxes=BOXES, gap="-"):
    return {f"0f3a9c1{number}{gap}{name}": rows for number, (name, rows) in enumerate(boxes.items())}


def label_studio_with_the_originals(root):
    for form in "coco", "local", "yolo", "stored", "voc":
        images(root / form / "images")
    for form, gap in ("yolo", "-"), ("stored", "__"):
        yolo(root / form / "labels", uploaded(gap=gap))
        write(root / form / "classes.txt", "\n".join(NAMES))
    coco(root / "coco/result.json", uploaded(), prefix="../../media/upload/3/")
    coco(root / "local/result.json", prefix="/data/local-files/?d=site%5C")
    voc(root / "voc/Annotations", uploaded())
    write(root / "voc/labelmap.txt", "\n".join(NAMES))
    return sorted(root.iterdir())


def without_the_training_split(root):
    for split, boxes in (("valid", BOXES), ("test", TRAINED)):
        for form in "coco", "yolo":
            images(root / form / split, boxes)
        coco(root / "coco" / split / "_annotations.coco.json", boxes)
        yolo(root / "yolo" / split, boxes)
    write(root / "yolo/data.yaml", f"train: ../train\nval: ../valid\ntest: ../test\nnames: {NAMES}")
    return [root / "coco", root / "yolo"]


def splits_named_by_hand(root):
    for split, boxes in (("train_imgs_aug", TRAINED), ("eval", BOXES)):
        images(root / "folders" / split, boxes)
        yolo(root / "folders" / split, boxes)
    label_studio_yolo(root / "lists")
    images(root / "lists/images", ["t"])
    write(root / "lists/train2024.txt", "./images/t.jpg")
    write(root / "lists/autosplit_val.txt", "".join(f"./images/{name}.jpg\n" for name in BOXES))
    write(root / "folders/classes.txt", "\n".join(NAMES))
    return [root / "folders", root / "lists"]


def cvat_subsets(root):
    for subset, boxes in (("Validation", TRAINED), ("Test", BOXES), ("day", BOXES), ("night", TRAINED)):
        images(root / "images" / subset, boxes)
        coco(root / f"annotations/instances_{subset}.json", boxes)
    return [root / "images/Test", root / "annotations/instances_day.json"]


def among_other_pictures(root):
    images(root / "frames", TRAINED)
    label_studio_yolo(root / "labels")
    images(root / "labels/runs", ["curve"])
    return [root / "labels", root / "labels/labels"]


def one_of_several_folders(root):
    ultralytics_yolo(root)
    for name in "day_test", "night_test", "fog", "rain", "test/gate", "test/yard":
        boxes = TRAINED if name in ("night_test", "rain", "test/yard") else BOXES
        images(root / "images" / name, boxes)
        yolo(root / "labels" / name, boxes)
    return [root / "images/day_test", root / "images/fog", root / "labels/fog", root / "images/test/gate"]


def splits_with_classes_of_their_own(root):
    write(root / "data.yaml", f"names: {NAMES[::-1]}")
    label_studio_yolo(root / "test")
    label_studio_yolo(root / "val")
    (root / "val/classes.txt").unlink()
    write(root / "val/data.yaml", f"names: {NAMES}")
    return [root / "test", root / "test/images", root / "val/images"]


def training_images_left_behind(root):
    cvat_ultralytics_yolo(root)
    shutil.rmtree(root / "images/train")
    return [root]


def yaml_of_an_inner_set(root):
    ultralytics_yolo(root / "night")
    images(root / "images/val", TRAINED)
    yolo(root / "labels/val", TRAINED)
    return [write(root / "night.yaml", f"path: night\nval: images/val\nnames: {NAMES}")]


def one_file_for_all_splits(root):
    images(root / "images/train", ["t"])
    images(root / "images/val")
    return [root, coco(root / "result.json", BOXES | {"t": TRAINED["t"]}), root / "images/val"]


def one_file_in_a_folder_named_as_a_split(root):
    return one_file_for_all_splits(root / "cars_test")


def a_split_carved_from_another(root):
    images(root / "val2014", BOXES | {"t": []})
    images(root / "test2014", ["x"])
    return [coco(root / "annotations/instances_test.json")]


def a_part_with_lists(root):
    images(root / "images/day", boxes := BOXES | {"t": TRAINED["t"]})
    yolo(root / "labels/day", boxes)
    write(root / "classes.txt", "\n".join(NAMES))
    write(root / "train.txt", "images/day/t.jpg")
    write(root / "val.txt", "\n".join(f"images/day/{name}.jpg" for name in BOXES))
    return [root, root / "images/day"]


def halves_named_apart(root):
    images(root / "images/val2017")
    yolo(root / "labels/val")
    write(root / "classes.txt", "\n".join(NAMES))
    return [root / "labels/val"]


def labels_of_a_deleted_namesake(root):
    images(root / "images/night")
    yolo(root / "labels/night", {name: rows for name, rows in BOXES.items() if rows})
    images(root / "images/day", ["a"])
    yolo(root / "labels/day", {name: TRAINED[name] for name in "ab"})
    write(root / "classes.txt", "\n".join(NAMES))
    return [root / "images/night"]


def poses_in_a_split_that_lists_classes(root):
    images(root / "val/images")
    yolo(root / "val/labels", row=lambda x, y, r, b: [(x + r) / 2, (y + b) / 2, r - x, b - y, 0, 0, 1, 1])
    write(root / "val/classes.txt", "\n".join(NAMES))
    write(root / "data.yaml", f"kpt_shape: [2, 2]\nnames: {NAMES}")
    return [root / "val"]


def as_named(box_set):
    return {
        path.stem: [(*box[:4].tolist(), box_set.classes[int(box[4])]) for box in boxes]
        for path, boxes in zip(box_set.paths, box_set.labels, strict=True)
    }


@pytest.mark.parametrize(
    "layout",
    [
        *(cvat_coco, label_studio_coco, roboflow_coco, cvat_voc, roboflow_voc),
        *(ultralytics_yolo, cvat_ultralytics_yolo, cvat_darknet, roboflow_polygons, label_studio_yolo),
        *(yaml_kept_elsewhere, among_other_pictures, label_studio_with_the_originals, cvat_subsets),
        *(without_the_training_split, splits_named_by_hand, one_of_several_folders, yaml_of_an_inner_set),
        *(splits_with_classes_of_their_own, training_images_left_behind, one_file_for_all_splits),
        *(one_file_in_a_folder_named_as_a_split, a_split_carved_from_another, a_part_with_lists),
        *(halves_named_apart, labels_of_a_deleted_namesake, poses_in_a_split_that_lists_classes),
    ],
)
def test_each_tools_layout_gives_the_same_boxes_without_the_training_split(layout, tmp_path, caplog):
    for source in layout(tmp_path / "data"):
        box_set = read_box_set(source)
        assert as_named(box_set) == BOXES, source
        assert box_set.classes == (["car", "person"] if layout is roboflow_voc else NAMES), source
        assert all("train" not in str(path.relative_to(box_set.folder)).lower() for path in box_set.paths)
    assert "marked for training" not in caplog.text


@pytest.mark.parametrize(
    ("layout", "part"), [(roboflow_coco, "train"), (ultralytics_yolo, "images/train"), (cvat_darknet, "train.txt")]
)
def test_training_images_are_never_taken_silently(layout, part, tmp_path, caplog):
    layout(tmp_path)
    assert as_named(read_box_set(tmp_path / part)) == TRAINED
    assert "marked for training" in caplog.text


def test_a_validation_split_that_was_trained_on_is_passed_over(tmp_path, caplog):
    cvat_voc(tmp_path)
    write(tmp_path / "ImageSets/Main/trainval.txt", "a\nb\nc\n")
    (tmp_path / "ImageSets/Main/train.txt").rename(tmp_path / "ImageSets/Main/test.txt")
    with caplog.at_level(logging.INFO, "sightcheck"):
        assert list(as_named(read_box_set(tmp_path))) == ["t"]
    assert "Taking the test images" in caplog.text


def test_a_stem_may_end_as_an_image_does_and_a_yaml_file_may_name_no_classes(tmp_path):
    images(tmp_path / "images", boxes := {"a.png": BOXES["a"], "c": BOXES["c"]})
    yolo(tmp_path / "labels", boxes)
    assert as_named(read_box_set(write(tmp_path / "data.yaml", "val: images\nnc: 3")).numbered_as(NAMES)) == boxes


def test_cvats_file_is_not_held_to_the_size_of_one_images(tmp_path, monkeypatch):
    monkeypatch.setattr("sightcheck.export.box_formats.voc.MAX_MEGABYTES", 0)
    images(tmp_path, ["a"])
    image = '<image name="a.jpg" width="100" height="50"><box label="car" xtl="10" ytl="5" xbr="50" ybr="25"/></image>'
    write(tmp_path / "annotations.xml", f"<annotations>{image}</annotations>")
    assert as_named(read_box_set(tmp_path)) == {"a": BOXES["a"][:1]}


def test_crowds_and_difficult_objects_are_ignored(tmp_path):
    images(tmp_path / "voc")
    voc(tmp_path / "voc")
    voc(tmp_path / "voc", {"c": BOXES["c"]}, "<difficult>1</difficult>")
    assert [boxes[:, 5].tolist() for boxes in read_box_set(tmp_path / "voc").labels] == [[0, 0], [], [1]]
    with pytest.raises(SightcheckError, match=r"Every box .* crowd"):
        read_box_set(coco(tmp_path / "voc/all.json", note={"iscrowd": 1}))


@pytest.mark.parametrize(
    "row", ["1 0,3 0,3 0,4 0,4", "1.0\t.3 3e-1 .4 .4  17", "1,0.3,0.3,0.4,0.4", "1 .3 .3 .4 .4\n" * 2 + "0 .5 .5 0 0"]
)
def test_yolo_rows_as_programs_write_them(row, tmp_path):
    label_studio_yolo(tmp_path)
    write(tmp_path / "labels/a.txt", row)
    assert as_named(read_box_set(tmp_path))["a"] == BOXES["a"][:1]


def test_a_box_that_cvat_turned_gives_the_box_around_it(tmp_path):
    lying, upright = {"a": [(10, 15, 50, 35, "car")]}, {"a": [(20, 5, 40, 45, "car")]}
    images(tmp_path, lying)
    voc(tmp_path, lying, "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>")
    assert as_named(read_box_set(tmp_path)) == upright
    for attributes, boxes in ({"rotation": 270.0}, upright), ({"occluded": False}, lying), ([1], lying):
        assert as_named(read_box_set(coco(tmp_path / "a.json", lying, note={"attributes": attributes}))) == boxes


def test_keypoints_are_no_polygon_and_names_stay_text(tmp_path):
    images(tmp_path / "images")
    write(tmp_path / "labels/a.txt", "1 .3 .3 .4 .4 .9 .9 .8 .8")
    write(tmp_path / "data.yaml", "kpt_shape: [2, 2]\nnames: [007, no]")
    box_set = read_box_set(tmp_path)
    assert (box_set.classes, as_named(box_set)["a"]) == (["007", "no"], [(10, 5, 50, 25, "no")])


@pytest.mark.parametrize("turn", range(5, 9))
@pytest.mark.parametrize("drawn_on", ["stored", "upright", "label studio"])
def test_boxes_follow_a_picture_that_exif_turns(turn, drawn_on, tmp_path):
    picture = Image.new("L", (100, 50))
    picture.paste(255, (10, 5, 50, 25))
    (exif := picture.getexif())[0x0112] = turn
    picture.save(tmp_path / "a.jpg", "PNG", exif=exif)
    upright = ImageOps.exif_transpose(picture).getbbox()
    box, size = (
        ((10, 5, 50, 25) if drawn_on == "stored" else upright),
        (50, 100) if drawn_on == "upright" else (100, 50),
    )
    box_set = read_box_set(
        coco(tmp_path / "a.json", {"a": [(*box, "car")]}, size=size, info={"contributor": drawn_on.title()})
    )
    assert as_named(box_set) == {"a": [(*upright, "car")]}
    assert list(box_set.sizes.values()) == [(50, 100)]


def test_boxes_follow_resized_images_and_an_unreadable_one_is_skipped(tmp_path, caplog):
    images(tmp_path)
    (tmp_path / "b.jpg").write_bytes(b"no picture")
    assert as_named(read_box_set(coco(tmp_path / "a.json", size=(200, 100)))) == {
        "a": [(5, 2.5, 25, 12.5, "car"), (0, 0, 10, 25, "person")],
        "c": [(30, 5, 50, 20, "person")],
    }
    assert "Skipped 1 unreadable" in caplog.text


def test_classes_are_numbered_as_the_models_by_name_or_else_by_number(tmp_path):
    label_studio_yolo(tmp_path)
    numbered = read_box_set(tmp_path).numbered_as(["bus", "Car", "tram", "person"])
    assert (numbered.scored, numbered.labels[0][:, 4].tolist()) == ([1, 3], [1, 3])
    with pytest.raises(SightcheckError, match=r"The class 'car' of .* is not in the class list"):
        read_box_set(tmp_path).numbered_as(["person", "dog"])
    (tmp_path / "classes.txt").unlink()
    assert as_named(read_box_set(tmp_path).numbered_as(NAMES)) == BOXES
    assert read_box_set(tmp_path).taken([2]).labels[0].tolist() == [[60, 10, 100, 40, 0, 0]]


def replaced(name, old, new):
    return lambda root: write(root / name, (root / name).read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("layout", "spoil", "message"),
    [
        (
            label_studio_yolo,
            lambda root: write(root / "labels/a.txt", "\n0 30 20 10 10"),
            r"Line 2 of .*a.txt has a num",
        ),
        (
            label_studio_yolo,
            lambda root: write(root / "labels/a.txt", "car .3 .3 .1 .1"),
            r"Line 1 of .*a.txt is no box",
        ),
        (label_studio_yolo, lambda root: write(root / "labels/a.txt", "3 .3 .3 .1 .1"), "class 3, which has no name"),
        (label_studio_yolo, lambda root: write(root / "labels/a.txt", "0 .3 .3 -.1 .1"), "Line 1 .* negative size"),
        (label_studio_yolo, lambda root: write(root / "labels/a.txt", "0 .3 nan .1 .1"), "Line 1 "),
        (
            label_studio_yolo,
            lambda root: (root / "labels/a.txt").rename(root / "labels/1f-a.txt"),
            "a.txt has no image",
        ),
        (label_studio_yolo, lambda root: shutil.rmtree(root / "images"), "has no image: put each image under"),
        (label_studio_yolo, lambda root: shutil.rmtree(root / "labels"), "holds no labelled boxes"),
        (ultralytics_yolo, replaced("data.yaml", "test:", "test: ["), r"Line \d of .*data.yaml is not valid YAML"),
        (ultralytics_yolo, replaced("data.yaml", "test:", "test: " + "[" * 600), "data.yaml is not valid YAML"),
        (ultralytics_yolo, replaced("data.yaml", "test:", "#" * 2**20), "over the limit of 1 MB"),
        (ultralytics_yolo, replaced("data.yaml", "images\\val", "Images/Val"), "`val` of .* names 'Images/Val'"),
        (ultralytics_yolo, replaced("data.yaml", "images\\val", "[images/val, nigth]"), "names 'nigth'"),
        (cvat_darknet, lambda root: (root / "obj_valid_data/c.jpg").unlink(), r"Line 3 of .*valid.txt"),
        (cvat_darknet, lambda root: (root / "obj_valid_data/a.jpg").unlink(), "Line 1 .* no validation image"),
        (roboflow_coco, lambda root: (root / "valid/a.jpg").unlink(), "Image 1 .* no validation image"),
        (label_studio_yolo, lambda root: [write(each, "") for each in root.glob("images/*")], "no readable image"),
        (label_studio_coco, replaced("result.json", '"bbox"', "\n'bbox'"), "result.json is not COCO JSON .*line 2"),
        (label_studio_coco, replaced("result.json", "40, 20]", "40]"), r"annotations\.0\.bbox"),
        (label_studio_coco, replaced("result.json", '"category_id": 3', '"category_id": 2'), "Annotation 1 .*_id 2"),
        (label_studio_coco, replaced("result.json", "b.jpg", "a.jpg"), "Image 2 of .* repeats"),
        (label_studio_coco, replaced("result.json", "b.jpg", "z.jpg"), "Image 2 of .* is no image under"),
        (label_studio_coco, replaced("result.json", '"width": 100', '"width": 70'), "as 70 by 50, but it is 100 by 50"),
        (
            label_studio_coco,
            lambda root: coco(root / "result.json", note={"bbox": [0.1, 0.1, 0.5, 0.5]}),
            "give pixels",
        ),
        (label_studio_coco, lambda root: coco(root / "result.json", note={"bbox": [60, 9, 90, 40]}), "order of the"),
        (label_studio_coco, lambda root: coco(root / "older.json"), "holds both"),
        (cvat_voc, replaced("Annotations/a.xml", "</name>", ""), "a.xml is not valid XML .*line 1"),
        (cvat_voc, replaced("Annotations/a.xml", "<xmin>0", "<xmin>"), "Object 2 of .*a.xml has no whole box"),
    ],
)
def test_an_error_names_the_place(layout, spoil, message, tmp_path):
    layout(tmp_path)
    spoil(tmp_path)
    with pytest.raises(SightcheckError, match=message):
        read_box_set(tmp_path)


def test_a_relative_path_will_do(tmp_path, monkeypatch):
    cvat_coco(tmp_path / "coco")
    ultralytics_yolo(tmp_path / "yolo")
    monkeypatch.chdir(tmp_path / "yolo")
    for source in (".", "data.yaml", "../yolo/data.yaml", "../coco/annotations/instances_Validation.json"):
        assert as_named(read_box_set(Path(source))) == BOXES
    assert np.concatenate(read_box_set(tmp_path / "coco").labels).dtype == np.float32
