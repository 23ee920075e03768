import numpy as np
import pytest
from audits import drawn, drawn_boxes, hire, work
from typer.testing import CliRunner

from sightcheck import api
from sightcheck.cli import app
from sightcheck.export.classification.dataset import read_dataset
from sightcheck.export.segmentation.dataset import read_masked_set
from sightcheck.fleet.audits.review import review
from sightcheck.fleet.store import store

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def label(engine, arrivals, answer=lambda sample, task: sample.predictions):
    store(engine, arrivals)
    work(engine, hire(engine, "ann", trusted=True), answer)
    review(engine)


def test_any_class_name_stays_inside_the_folder_and_reads_back(engine, database_url, tmp_path):
    classes = [
        "plain name",
        "../../out",
        "/tmp/x",
        "..",
        ".hidden",
        "a\\b",
        "T-shirt/top",
        "50%",
        "門" * 200,
        "__MACOSX",
    ]
    label(engine, [drawn(classes=classes, predictions=[index]) for index in range(len(classes))])
    out = tmp_path / "deep/er/labels"
    result = CliRunner().invoke(app, ["audit", "labels", "--db", database_url, "--out", str(out)])
    assert result.output.startswith("Wrote 10 of 10")
    assert {path.parents[1] for path in tmp_path.rglob("*.png")} == {out}
    assert sorted(read_dataset(out, classes).labels) == list(range(len(classes)))
    with pytest.raises(api.SightcheckError, match="new or empty"):
        api.audit_labels(out, db=database_url)


def test_the_surplus_of_hard_frames_is_thinned_unless_all_are_asked_for(engine, database_url, tmp_path):
    hard = [drawn(sequence=10**6 + number, chance=0.03, predictions=[1]) for number in range(90)]
    label(engine, [drawn() for _ in range(30)] + hard)
    api.audit_labels(tmp_path / "fair", db=database_url)
    assert len(list(tmp_path.glob("fair/cat/*"))) == 30
    assert 20 < len(list(tmp_path.glob("fair/dog/*"))) < 40
    assert api.audit_labels(tmp_path / "all", db=database_url, all=True) == (120, 120)


def test_neither_empty_frames_nor_one_unlikely_frame_cost_a_detector_its_labels(engine, database_url, tmp_path):
    box = (0.1, 0.1, 0.5, 0.5, 0)
    chances = [0.02] + [0.05] * 40
    frames = [drawn_boxes([box], chance=chance) for chance in chances] + [drawn_boxes(chance=0.002) for _ in range(9)]
    label(engine, frames, lambda sample, task: [[*box, 0]] * len(sample.boxes))
    assert api.audit_labels(tmp_path / "out", db=database_url) == (50, 50)


def test_points_become_a_sparse_mask(engine, database_url, tmp_path):
    points = drawn(model="streets", points=[(0.25, 0.5), (0.99, 0.0), (0.5, 0.5)], predictions=[2, 3, None])
    label(engine, [points, drawn()])
    with pytest.raises(api.SightcheckError, match="--version one of 'streets', 'v1'"):
        api.audit_labels(tmp_path / "out", db=database_url)
    api.audit_labels(tmp_path / "out", db=database_url, version="streets")
    found = read_masked_set(tmp_path / "out", list("abcd"))
    mask = found.labels[0].read(found.paths[0], (24, 32))
    assert (mask[12, 8], mask[0, 31], np.sum(mask != 255)) == (2, 3, 2)
    assert (found.labels[0].read(found.paths[0], (24, 32), reduce_labels=True) == mask).all()
