"""`audit frames` and `audit answers`. A tool is played by filling in the files that it would load."""

import json
import shutil
import time
from xml.etree import ElementTree

import numpy as np
import pytest
from audits import CLASSES, drawn, drawn_boxes, hire, rows, work
from PIL import Image
from typer.testing import CliRunner

from sightcheck import api
from sightcheck.cli import app
from sightcheck.fleet.audits.estimates import AuditEstimator, Scope
from sightcheck.fleet.audits.review import review
from sightcheck.fleet.audits.schema import batches, samples, spare_answers, tasks
from sightcheck.fleet.store import store
from sightcheck.runtime.common.tool_frames import FrameName

ON_SQLITE = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
BOXES = [[0.25, 0.125, 0.75, 0.5, 2], [0.0, 0.5, 0.5, 1.0, 1]]


class Team:
    def __init__(self, engine, db, folder):
        self.engine, self.db, self.folder = engine, db, folder

    def frames(self, **options):
        out = self.folder / f"batch{len(rows(self.engine, batches))}"
        api.audit_frames(out, db=self.db, **options)
        return out

    def sample(self, text):
        name = FrameName.within(text)
        (batch,) = [row for row in rows(self.engine, batches) if row.key == name.batch]
        return batch.frames[name.number - 1][0]

    def export(self, out, answer, keep=lambda place, sample: True):
        """As Label Studio does. `answer` gives a sample's class."""
        entries = json.loads((out / "tasks.json").read_text())
        for place, entry in enumerate(entries):
            sample = self.sample(entry["data"]["image"])
            result = [{"type": "choices", "value": {"choices": [answer(sample)]}}]
            entry["annotations"] = [{"result": result}] if keep(place, sample) else []
        (file := self.folder / "export.json").write_text(json.dumps(entries))
        return file

    def answers(self, file, **options):
        return api.audit_answers(file, db=self.db, **options)

    def estimate(self, **scope):
        with self.engine.connect() as connection:
            return AuditEstimator(connection, 0).compare(Scope(**scope), 0, time.time())

    def stored(self):
        return [rows(self.engine, table) for table in (samples, tasks, spare_answers)]


@pytest.fixture
def team(engine, database_url, tmp_path):
    return Team(engine, database_url, tmp_path)


def truth(sample):
    """The model says cat, and is wrong on one frame in four."""
    return CLASSES[sample % 4 == 0]


def test_a_blind_batch_corrects_the_estimate_once_and_a_later_export_corrects_it_again(team):
    store(team.engine, [drawn(device="../gate 1", received=1_700_000_000) for _ in range(20)])
    out = team.frames()
    first = json.loads((out / "tasks.json").read_text())[0]
    assert first.keys() == {"data"}
    assert (first["data"]["camera"], first["data"]["time"]) == ("../gate 1", "2023-11-14T22:13:20Z")
    assert (out / first["data"]["image"].partition("?d=")[2]).name.endswith("-00001_-gate-1_20231114T221320Z.png")
    result = CliRunner().invoke(app, ["audit", "answers", str(file := team.export(out, truth)), "--db", team.db])
    assert result.output == "20 frames count as audits.\n"
    assert team.estimate().figure.estimate == pytest.approx(0.75)
    before = team.stored()
    assert team.answers(file) == (20, 0, 0)
    assert team.stored() == before
    team.answers(team.export(out, lambda sample: "(cannot tell)" if sample == 4 else " CAT"))
    assert team.estimate().corrected[::2] == pytest.approx((1, 0.05))


@ON_SQLITE
@pytest.mark.parametrize("picked", ["cat", "dog"])
def test_hand_picked_answers_wait_until_the_gaps_are_filled(team, picked):
    store(team.engine, [drawn() for _ in range(40)])
    out = team.frames(count=30)
    counted, held, _ = team.answers(team.export(out, truth, lambda place, sample: truth(sample) == picked))
    assert (counted, team.estimate()) == (0, None)
    rest = team.frames()
    assert len(list(rest.glob("images/*"))) == 40 - held
    team.answers(team.export(rest, truth))
    assert (team.estimate().audited, team.estimate().figure.estimate) == (40, pytest.approx(0.75))


@ON_SQLITE
def test_the_start_of_a_batch_counts(team):
    store(team.engine, [drawn() for _ in range(20)])
    assert team.answers(team.export(team.frames(), truth, lambda place, sample: place < 7)) == (7, 0, 0)
    assert team.estimate().audited == 7


def test_doubtful_frames_count_as_the_draw_reaches_them(team):
    store(team.engine, [drawn(probability=0.85 if truth(number) == "dog" else 0.9) for number in range(1, 41)])
    assert team.answers(team.export(team.frames(doubtful=True, count=10), truth)) == (0, 10, 0)
    assert team.estimate() is None
    ann = hire(team.engine, "ann", trusted=True)
    assert all(truth(task.sample) == "cat" for task in work(team.engine, ann, lambda *_: [0], 15))
    review(team.engine)
    counted = [row.evidence is not None for row in sorted(rows(team.engine, samples), key=lambda row: row.lot)]
    assert counted == sorted(counted, reverse=True)
    assert 15 < sum(counted) < 25


@ON_SQLITE
def test_a_batch_stands_only_for_the_frames_that_it_was_drawn_from(team):
    store(team.engine, [drawn(device=device) for device in ["gate", "dock"] * 20])
    for device, label, count in ("gate", "dog", 20), ("dock", "cat", 4):
        team.answers(team.export(team.frames(id=device, count=count), lambda sample, label=label: label))
    assert team.estimate().figure.estimate == pytest.approx(0.5)
    out = team.frames()
    store(team.engine, [drawn() for _ in range(20)])
    team.answers(team.export(out, lambda sample: "cat"))
    assert team.estimate().drawn == 40


@ON_SQLITE
@pytest.mark.parametrize("tool", ["cvat", "coco", "yolo", "label-studio"])
def test_prelabelled_boxes_come_back_as_they_left_and_serve_only_for_training(team, tool):
    store(team.engine, [drawn_boxes(BOXES), drawn_boxes()])
    out = team.frames(format=tool, prelabels=True)
    if tool == "label-studio":
        entries = json.loads((out / "tasks.json").read_text())
        for entry in entries:
            entry["annotations"] = entry.get("predictions", [{"result": []}])
        (out / "tasks.json").write_text(json.dumps(entries))
    else:
        with pytest.raises(api.SightcheckError, match="--finished"):
            team.answers(out)
    shutil.rmtree(out / "images")
    assert team.answers(shutil.make_archive(str(out), "zip", out), finished=tool != "label-studio") == (0, 0, 2)
    assert [row.labels for row in rows(team.engine, spare_answers)] == [[[*box, 0] for box in BOXES], []]
    assert (team.estimate(), [row.wanted for row in rows(team.engine, samples)]) == (None, [0, 0])
    with pytest.raises(api.SightcheckError, match="No stored image has a settled blind label"):
        api.audit_labels(team.folder / "truth", db=team.db, all=True)
    assert api.audit_labels(team.folder / "more", db=team.db, for_training=True) == (2, 2)
    assert len(list(team.folder.glob("more/train/annotations/*"))) == 2


@ON_SQLITE
def test_each_point_is_a_picture_with_a_cross(team):
    store(team.engine, [drawn(points=[(0.25, 0.5), (0.75, 0.5)], predictions=[1, 1])])
    for tool in "coco", "yolo":
        with pytest.raises(api.SightcheckError, match="`points`: give --format label-studio or cvat"):
            team.frames(format=tool)
    out = team.frames(format="cvat")
    tree = ElementTree.parse(out / "annotations.xml")
    for image, label, across in zip(tree.iterfind("image"), ["dog", "owl"], [192, 576], strict=True):
        pixels = np.array(Image.open(out / "images" / image.get("name")), int)
        assert np.argwhere(pixels[..., 0] - pixels[..., 2] > 100).mean(0) == pytest.approx((288, across), abs=1)
        with pytest.raises(api.SightcheckError, match="whole answer"):
            team.answers(out / "annotations.xml")
        ElementTree.SubElement(image, "tag", label=label)
        tree.write(out / "annotations.xml")
    team.answers(out / "annotations.xml")
    assert (rows(team.engine, samples)[0].labels, team.estimate().figure.estimate) == ([1, 3], pytest.approx(0.5))


@ON_SQLITE
def test_a_faulty_export_is_refused_whole(team):
    store(team.engine, [drawn() for _ in range(3)])
    out, before = team.frames(), team.stored()
    with pytest.raises(api.SightcheckError, match=r"Entry .* has the label 'yak', which the model lacks"):
        team.answers(team.export(out, lambda sample: "yak" if sample == 2 else "cat"))
    file, key = team.export(out, truth), rows(team.engine, batches)[0].key
    file.write_text(file.read_text().replace(key, "0" * 8))
    with pytest.raises(api.SightcheckError, match="did not write the frame audit00000000-00001"):
        team.answers(file)
    file.write_text(file.read_text().replace("audit", "other"))
    with pytest.raises(api.SightcheckError, match="labels no frame"):
        team.answers(file)
    assert team.stored() == before


@pytest.mark.parametrize("command", [api.audit_labels, api.audit_frames])
def test_a_mistyped_database_is_not_made(command, database_url, tmp_path):
    with pytest.raises(api.SightcheckError, match="No collector has used"):
        command(tmp_path / "out", db=database_url)
    assert list(tmp_path.iterdir()) == []


def yolo_batch(team, count):
    """Gives its folder, and the name of each frame's file of labels."""
    store(team.engine, [drawn_boxes(BOXES) for _ in range(count)])
    out = team.frames(format="yolo")
    return out, [f"{image.stem}.txt" for image in sorted(out.glob("images/*"))]


def drawn_classes(team):
    return sorted(([box and box[4] for box in task.labels] for task in rows(team.engine, tasks)), key=str)


@ON_SQLITE
def test_frames_that_nobody_has_reached_are_not_taken_for_empty(team, caplog):
    out, files = yolo_batch(team, 12)
    with pytest.raises(api.SightcheckError, match="00001 on has a box, though the model found some"):
        team.answers(out, finished=True)
    for done, counted in (6, 6), (11, 12):
        for file in files[:done]:
            (out / "labels" / file).write_text("1 0.5 0.5 0.2 0.2")
        assert team.answers(out, finished=True) == (counted, 0, 0)
    assert drawn_classes(team) == [[1]] * 11 + [[]]
    assert "00012 on has a box, though the model found some there. They count as empty" in caplog.text
    (out / "labels" / files[-1]).write_text("1 0.5 0.5 0.2 0.2")
    team.answers(out, finished=True)
    assert drawn_classes(team) == [[1]] * 12


@ON_SQLITE
def test_an_export_that_is_saved_into_its_batch_outranks_the_blank_file_there(team):
    store(team.engine, [drawn_boxes()])
    out = team.frames(format="coco")
    export = json.loads((out / "annotations/instances_default.json").read_text())
    export["annotations"] = [{"image_id": 1, "category_id": 3, "bbox": [1, 1, 9, 9]}]
    (out / "result.json").write_text(json.dumps(export))
    team.answers(out, finished=True)
    assert drawn_classes(team) == [[2]]


@ON_SQLITE
def test_a_yolo_export_may_only_list_its_empty_frames_and_add_a_class_but_not_renumber_them(team):
    out, files = yolo_batch(team, 3)
    (out / "train.txt").write_text("".join(f"data/{image.name}\n" for image in out.glob("images/*")))
    shutil.rmtree(out / "images")
    (out / "labels" / files[0]).unlink()
    for file, label in zip(files[1:], (1, 4), strict=True):
        (out / "labels" / file).write_text(f"{label} 0.5 0.5 0.2 0.2")
    (out / "labels/classes.txt").write_text("\n".join(CLASSES[::-1]))
    with pytest.raises(api.SightcheckError, match="calls class 0 'owl', and another list there calls it 'cat'"):
        team.answers(out, finished=True)
    (out / "labels/classes.txt").write_text("\n".join([*CLASSES, "(cannot tell)"]))
    assert team.answers(out, finished=True) == (3, 0, 0)
    assert drawn_classes(team) == [[1], [None], []]
