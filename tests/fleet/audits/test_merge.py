import csv

import numpy as np
import pytest
from typer.testing import CliRunner

from sightcheck import api
from sightcheck.cli import app
from sightcheck.fleet.audits.box_screening import similarities
from sightcheck.fleet.audits.boxes import Drawing, find_objects, iou

CLEAN = "task,worker,label\na,ann,cat\na,bob,cat\na,cy,dog\nb,ann,café\nb,bob,café\n"
BOXES = "task,worker,x,y,width,height\na,ann,10.5,10,20,20\na,bob,10.5,10,20,20\nb,ann,,,,\n"


def merged(tmp_path, content):
    (tmp_path / "in.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    standings = api.audit_merge(tmp_path / "in.csv", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file)), standings


def test_the_command_writes_a_consensus_and_prints_grades(tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN)
    (tmp_path / "options.toml").write_text(f"[merge]\nout = '{tmp_path}/out.csv'")
    result = CliRunner().invoke(app, ["audit", "merge", f"{tmp_path}/in.csv", "--config", f"{tmp_path}/options.toml"])
    assert [line.split()[:2] for line in result.output.splitlines()][-1] == ["cy", "1"]
    rows = [line.split(",")[:2] for line in (tmp_path / "out.csv").read_text().splitlines()]
    assert rows == [["task", "label"], ["a", "cat"], ["b", "café"]]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\nBatch 4;;\n\n" + CLEAN.replace(",", ";").replace("task", " Task ") + ";;\n",
        CLEAN.replace(",", "\t").replace("café", "cafe\u0301"),
        CLEAN.replace(",", ", ").replace("\n", ",\n"),
        CLEAN.replace("bob,cat", "bob,Cat.") + "a,ann,cat\n",
        CLEAN + CLEAN + "c,ann,\n",
        CLEAN.replace("b,bob", "b,Bob"),
    ],
)
def test_a_file_as_spreadsheets_save_it_gives_the_same_result(tmp_path, content):
    assert merged(tmp_path, content) == merged(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,ann,cat\n", "no header"),
        ("task,worker,label\n", "no answers"),
        (CLEAN.encode("cp1252"), "UTF-8"),
        (CLEAN + ",ann,cat\n", "Line 7 .* no task"),
        (CLEAN + "c,ann,cat,black\n", "Line 7 .* does not fit"),
        (CLEAN + 'c,ann,"cat\nd,ann,dog\n', "quotes"),
        (BOXES + "c,ann,1,2,,\n", "Line 5 .* part of a box"),
        (BOXES + "c,ann,1,2,nan,4\n", "Line 5 .* 'nan'"),
        (BOXES + 'c,ann,"1,234",2,3,4\n', "Line 5 .* '1,234'"),
        ("task;worker;x;y;width;height\na;ann;1.200;5;5;5\n", "Line 2 .* '1.200'"),
    ],
)
def test_a_faulty_file_is_refused_by_name(tmp_path, content, message):
    with pytest.raises(api.SightcheckError, match=message):
        merged(tmp_path, content)


def test_a_task_may_be_named_task_and_a_later_answer_replaces_an_earlier(tmp_path):
    rows = merged(tmp_path, "task,worker,label\ntask,ann,owl\nb,ann,cat\ntask,ann,dog\n")[0]
    assert [row[:2] for row in rows[1:]] == [["task", "dog"], ["b", "cat"]]


def test_formulas_stay_text_and_come_back_unchanged(tmp_path):
    rows = merged(tmp_path, "task,worker,label\n=1+1,ann,@SUM(A1)\n'=1+1x,ann,-1\n''+x,ann,-a\n")[0]
    assert [row[:2] for row in rows[1:]] == [["'=1+1", "'@SUM(A1)"], ["'=1+1x", "-1"], ["''+x", "'-a"]]
    again = merged(tmp_path, "task,worker,label\n" + "".join(f"{task},ann,{label}\n" for task, label, _ in rows[1:]))
    assert again[0] == rows


def test_only_an_earlier_consensus_is_overwritten(tmp_path):
    merged(tmp_path, CLEAN)
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    (tmp_path / "gold.csv").write_text("task,label\na,cat\n")
    for name in "in.csv", "link.csv", "gold.csv":
        with pytest.raises(api.SightcheckError, match="another name"):
            api.audit_merge(tmp_path / "in.csv", tmp_path / name)
    assert (tmp_path / "in.csv").read_text() == CLEAN


@pytest.mark.parametrize(
    "content", [BOXES, BOXES.replace(",", ";").replace(".", ","), BOXES.replace("10,20,20", "30,20,-20")]
)
def test_boxes_are_fused_and_empty_images_keep_a_row(tmp_path, content):
    assert merged(tmp_path, content)[0][1:] == [["a", "10.5", "10", "20", "20", "1.0000"], ["b", "", "", "", "", ""]]


def test_images_without_any_box_merge_too(tmp_path):
    assert merged(tmp_path, "task,worker,x,y,width,height\na,ann,,,,\n")[0][1:] == [["a", "", "", "", "", ""]]


def test_similarity_follows_the_formula():
    one, two = np.array([[0.0, 0, 30, 40]]), np.array([[5.0, 0, 35, 40], [100, 100, 110, 110]])
    image = find_objects([Drawing(index, boxes, np.zeros(len(boxes))) for index, boxes in enumerate([one, two, two])])
    assert similarities(image)[0] == pytest.approx(1 / (1 + np.sqrt(0.5 * 0.5**2 + 0.25 * 0.1**2)))


def test_simulated_box_spammers_are_flagged_and_tight_drawers_count_most(tmp_path):
    rng, lines = np.random.default_rng(0), ["task,worker,label,x,y,width,height"]
    truth = np.hstack([rng.uniform(0, 400, (60, 2)), rng.uniform(40, 80, (60, 2))])
    noises = {"tight": 0.5, "neat": 0.5, "loose": 5, "looser": 5, "loosest": 5, "random": 300}
    drawn = {worker: np.abs(truth + rng.normal(0, noise, truth.shape)) for worker, noise in noises.items()}
    for task in range(60):
        lines += [f"{task},{worker},car,{','.join(map(str, own[task]))}" for worker, own in drawn.items()]
        lines += [f"{task},idle,,,,,"]
    rows, standings = merged(tmp_path, "\n".join(lines))
    flags = {standing.worker: standing.flag.split(":")[0] for standing in standings if standing.flag}
    assert flags == {"random": "random", "idle": "uniform"}

    def fit(boxes):
        return iou(*(np.hstack([b[:, :2], b[:, :2] + b[:, 2:]]) for b in (boxes, truth))).mean()

    unweighted = np.mean([drawn[worker] for worker in list(noises)[:5]], 0)
    assert fit(np.array([row[2:6] for row in rows[1:]], float)) > fit(unweighted) + 0.02
