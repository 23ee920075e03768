"""Each tool's file says the same of three pictures of 100 by 50 pixels, and each task must read that."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

from sightcheck.export.classification.dataset import classes_from_labels, read_dataset
from sightcheck.export.detection.labels import read_box_set
from sightcheck.export.segmentation.dataset import name_classes, read_masked_set
from sightcheck.runtime.common.errors import SightcheckError

TAGS = {"a 1.2": "day", "b": "night", "c": "day"}
BOXES = {"a 1.2": [(10, 5, 50, 25, "car"), (0, 0, 20, 50, "person")], "b": [], "c": [(60, 10, 100, 40, "person")]}
CLASSES = ["person", "background", "car"]
# What Label Studio's own encoder makes of rows 1 to 2 and columns 2 to 4, in a picture of 10 by 5.
BRUSH = [0, 0, 0, 200, 57, 27, 254, 47, 0, 183, 255, 134, 192, 45, 255, 230, 48, 0]


def pictures(folder, names=BOXES):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.new("RGB", (100, 50)).save(folder / f"{name}.jpg")


def saved(path, text):
    path.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
    return path


def regions(name):
    return [
        {"x": x, "y": 2 * y, "width": r - x, "height": 2 * (b - y), "rotation": 0, "rectanglelabels": [label]}
        for x, y, r, b, label in BOXES[name]
    ]


def upload(name):
    return f"/data/upload/3/0a1b2c3d-{name.replace(' ', '_')}.jpg"


def task(address, *values, **more):
    results = [{"original_width": 100, "original_height": 50, "value": value} for value in values]
    return {"id": 1, "annotations": [{"result": results, "updated_at": "2026-02"} | more], "data": {"image": address}}


def studio_json(root, address=upload):
    pictures(root / "site 1")
    tasks = [task(address(name), {"choices": [TAGS[name]]}, *regions(name)) for name in BOXES]
    wrong = {"choices": ["night"]}, *regions("c")
    tasks[0]["annotations"] += task("", *wrong, updated_at="2026-01")["annotations"]
    tasks[0]["annotations"] += task("", *wrong, updated_at="2026-03", was_cancelled=True)["annotations"]
    return saved(root / "project-3.json", [*tasks, {"annotations": [], "data": {"image": upload("not yet")}}])


def studio_local_files(root):
    return studio_json(root, lambda name: f"/data/local-files/?d=work/site%201/{name.replace(' ', '%20')}.jpg")


def studio_cloud(root):
    return studio_json(root, lambda name: f"s3://bucket/site%201/{name}.jpg?signature=1")


def studio_rows(root):
    pictures(root)
    rows = [{"choice": TAGS[name], "image": upload(name), "label": regions(name) or ""} for name in BOXES]
    rows = [{"annotation_id": 7, "camera": "north\ngate", "lead_time": 1.5, "updated_at": "2026-02"} | r for r in rows]
    older = rows[0] | {"choice": "night", "label": "", "updated_at": "2026-01"}
    return [*rows, older, older | {"annotation_id": "", "image": upload("not yet")}]


def studio_min(root):
    return saved(root / "project-3.json", studio_rows(root))


def studio_csv(root):
    rows = studio_rows(root)
    with (root / "project-3.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, sorted(rows[0]), quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows(row | {"label": row["label"] and json.dumps(row["label"])} for row in rows)
    return root / "project-3.csv"


def cvat_file(root, body, meta=""):
    labels = "".join(f"<label><name>{name}</name></label>" for name in ("person", "car", "night", "day"))
    head = f"<version>1.1</version><meta><task><labels>{labels}</labels></task>{meta}</meta>"
    return saved(root / "annotations.xml", f'<?xml version="1.0"?>\n<annotations>{head}{body}</annotations>')


def cvat_image(name, parts, subset=""):
    return f'<image id="0" name="{name}.jpg" width="100" height="50" {subset}>{parts}</image>'


def cvat_images(subset=""):
    box = '<box xtl="{}" ytl="{}" xbr="{}" ybr="{}" label="{}" z_order="0"/>'
    parts = {name: "".join(box.format(*row) for row in rows) for name, rows in BOXES.items()}
    return "".join(cvat_image(name, f'{parts[name]}<tag label="{TAGS[name]}"/>', subset) for name in BOXES)


def cvat_task(root):
    pictures(root / "images")
    return cvat_file(root, cvat_images())


def cvat_project(root):
    pictures(root / "images/Validation")
    pictures(root / "images/Train")
    return cvat_file(root, cvat_image("c", "", 'subset="Train"') + cvat_images('subset="Validation"'))


def cvat_parted_afterwards(root):
    pictures(root / "images/val")
    pictures(root / "images/train", ["t"])
    parts = '<box xtl="1" ytl="1" xbr="9" ybr="9" label="car"/><tag label="day"/>'
    return cvat_file(root, cvat_images() + cvat_image("t", parts))


def fiftyone(root):
    pictures(root / "data")
    classes = ["person", "car", "night", "day"]
    labels = {
        name: [
            classes.index(TAGS[name]),
            *(
                {"label": classes.index(c), "bounding_box": [x / 100, y / 50, (r - x) / 100, (b - y) / 50]}
                for x, y, r, b, c in rows
            ),
        ]
        for name, rows in BOXES.items()
    }
    return saved(root / "labels.json", {"classes": classes, "labels": labels})


def tags_of(source):
    dataset = read_dataset(source, classes := ["night", "day"])
    return {path.stem: classes[label] for path, label in zip(dataset.paths, dataset.labels, strict=True)}


def boxes_of(source):
    found = read_box_set(source)
    return {
        path.stem: [(*np.round(row[:4], 2).tolist(), found.classes[int(row[4])]) for row in rows.astype(float)]
        for path, rows in zip(found.paths, found.labels, strict=True)
    }


def masks_of(source, classes=CLASSES):
    found = read_masked_set(source, classes)
    return {path.stem: mask.read(path, (50, 100, 3)) for path, mask in zip(found.paths, found.labels, strict=True)}


@pytest.mark.parametrize(
    "layout",
    [
        *(studio_json, studio_local_files, studio_cloud, studio_min, studio_csv),
        *(cvat_task, cvat_project, cvat_parted_afterwards, fiftyone),
    ],
)
def test_every_task_reads_a_tools_file_or_its_folder(tmp_path, layout):
    for source in layout(tmp_path), tmp_path:
        assert tags_of(source) == TAGS
        assert boxes_of(source) == BOXES
        masks = masks_of(source)
        for name, rows in BOXES.items():
            expected = np.ones((50, 100))
            for left, top, right, bottom, label in rows:
                expected[top:bottom, left:right] = CLASSES.index(label)
            np.testing.assert_array_equal(masks[name], expected)


def test_a_splits_folder_gives_its_images_from_the_file_above(tmp_path):
    cvat_parted_afterwards(tmp_path)
    (tmp_path / "images/train").rename(tmp_path / "images/test")
    assert tags_of(tmp_path) == TAGS
    assert boxes_of(tmp_path / "images/val") == BOXES
    assert list(masks_of(tmp_path / "images/test")) == ["t"]


@pytest.mark.parametrize(
    "labels",
    [
        {"classes": None, "labels": TAGS},
        {"classes": ["night", "day"], "labels": {"a 1.2": 1, "b": {"label": 0, "confidence": 1}, "c": [1], "d": None}},
    ],
)
def test_fiftyone_gives_a_class_in_several_ways(tmp_path, labels):
    pictures(tmp_path / "data", [*TAGS, "d"])
    assert tags_of(saved(tmp_path / "labels.json", labels)) == TAGS
    assert classes_from_labels([tmp_path], 2) == (labels["classes"] or ["day", "night"])


def test_labels_name_a_model_that_has_no_names(tmp_path):
    assert classes_from_labels([cvat_task(tmp_path)], 2) == ["day", "night"]
    assert name_classes([tmp_path], 3) == ["background", "person", "car"]
    assert read_box_set(tmp_path).classes == ["person", "car"]


def test_unpainted_pixels_are_not_scored_for_a_model_without_a_background(tmp_path):
    assert set(masks_of(cvat_task(tmp_path), ["car", "person"])["c"].ravel()) == {1, 255}


@pytest.mark.parametrize(
    ("shape", "corners", "area"),
    [
        ({"x": 50, "y": 10, "width": 30, "height": 20, "rotation": 90}, (40, 5, 50, 35), 300),
        ({"points": [[10, 20], [50, 20], [10, 80]]}, (10, 10, 50, 40), 600),
        ({"x": 50, "y": 50, "radiusX": 20, "radiusY": 20, "rotation": 90}, (40, 5, 60, 45), 628),
        ({"rle": BRUSH, "original_width": 10, "original_height": 5}, (20, 10, 50, 30), 600),
        ('<box xtl="30" ytl="15" xbr="60" ybr="25" rotation="90"', (40, 5, 50, 35), 300),
        ('<polygon points="10,10;50,10;10,40"', (10, 10, 50, 40), 600),
        ('<ellipse cx="50" cy="25" rx="20" ry="10"', (30, 15, 70, 35), 628),
        ('<mask rle="1, 3, 2" left="7" top="9" width="3" height="2"', (7, 9, 10, 11), 3),
    ],
)
def test_any_shape_gives_its_box_and_its_pixels(tmp_path, shape, corners, area):
    pictures(tmp_path, ["c"])
    if isinstance(shape, str):
        cvat_file(tmp_path, cvat_image("c", f'{shape} label="car"/><points label="person" points="1,1"/>'))
    else:
        saved(tmp_path / "tasks.json", [task("c.jpg", shape | {"labels": ["car"]})])
    assert boxes_of(tmp_path) == {"c": [(*corners, "car")]}
    pixels = np.argwhere(masks_of(tmp_path)["c"].T == 2)
    assert len(pixels) == pytest.approx(area, rel=0.01)
    assert [*pixels.min(0), *pixels.max(0) + 1] == pytest.approx(corners, abs=1)


def test_cvats_tracks_give_each_frame_its_boxes(tmp_path):
    pictures(tmp_path / "images", [f"frame_{frame:06}" for frame in range(3)])
    box = '<box frame="{0}" outside="{1}" xtl="1{0}" ytl="5" xbr="50" ybr="25"/>'
    track = f'<track id="0" label="car">{box.format(0, 0)}{box.format(1, 0)}{box.format(2, 1)}</track>'
    cvat_file(tmp_path, track, "<original_size><width>100</width><height>50</height></original_size>")
    assert list(boxes_of(tmp_path).values()) == [[(10, 5, 50, 25, "car")], [(11, 5, 50, 25, "car")], []]
    (tmp_path / "images/frame_000001.jpg").unlink()
    with pytest.raises(SightcheckError, match="export it with its images"):
        boxes_of(tmp_path)


@pytest.mark.parametrize(
    ("layout", "old", "new", "words"),
    [
        (studio_json, '["day"]', '["day", "night"]', "Entry 1 of .* is both 'day' and 'night'"),
        (studio_json, '["day"]', '["dusk"]', "The label 'dusk' of .* is not in the class list"),
        (studio_json, '"x": 60', '"x": null', "Entry 3 of .* cannot be read"),
        (studio_json, "-b.jpg", "-e.jpg", "Entry 2 of .* names '.*-e.jpg', which is no image"),
        (studio_json, "}}]", "}}", "is not valid JSON"),
        (studio_csv, "}]", "", "Line 2 of .* cannot be read"),
        (cvat_task, 'xtl="60"', "", "Image 3 of .* has a shape that cannot be read"),
        (cvat_task, "</annotations>", "", "is not valid XML"),
        (cvat_task, "<tag ", "<note ", "labels no image as a whole"),
        (fiftyone, '"b": [2]', '"b": [-1]', "'b' of .* has no number -1"),
        (fiftyone, '"labels"', '"other"', "is not Label Studio's"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_place(tmp_path, layout, old, new, words):
    path = layout(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(SightcheckError, match=words):
        tags_of(path)


def test_two_exports_in_one_folder_are_refused(tmp_path):
    studio_min(tmp_path)
    studio_csv(tmp_path)
    with pytest.raises(SightcheckError, match="holds both"):
        tags_of(tmp_path)
