"""A detector's audits, with simulated labellers. A frame's truth follows from its boxes and its id."""

import random
import time
from collections import Counter

import numpy as np
import pytest
from arrivals import arrival
from audits import CLASSES, drawn, drawn_boxes, hire, rows, work
from box_streams import STREAMS, audit, chances, stream
from fleets import dashboard
from http_client import ask

from sightcheck import api
from sightcheck.export.detection.labels import read_box_set
from sightcheck.fleet.alerts.schema import alerts
from sightcheck.fleet.audits.box_correction import BoxAudits, correct_boxes
from sightcheck.fleet.audits.disagreement import announce_disagreements
from sightcheck.fleet.audits.estimates import AuditEstimator, Scope
from sightcheck.fleet.audits.review import review
from sightcheck.fleet.audits.schema import labellers, samples, tasks
from sightcheck.fleet.store import store

ON_SQLITE = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
FOUND = [(0.125, 0.125, 0.25, 0.5, 0), (0.5, 0.5, 0.75, 0.75, 1)]
UNSEEN = [0.75, 0.125, 0.875, 0.25, 2, 0]


def fill(engine, count, boxes=FOUND, **changes):
    store(engine, [drawn_boxes(boxes, **changes) for _ in range(count)])


def truth(sample, task=None):
    """Every second frame has a false box, and every fourth a missed object: precision is 3/4, and recall 6/7."""
    return [[*box[:5], 0] for box in sample.boxes][: 1 + sample.id % 2] + [UNSEEN] * (sample.id % 4 == 0)


def by_hand(sample, task):
    return [[*(side + random.uniform(-0.008, 0.008) for side in box[:4]), *box[4:]] for box in truth(sample)]


def figures(engine):
    review(engine)
    with engine.connect() as connection:
        found = AuditEstimator(connection, 0).figures(Scope(), 0, time.time())
    return {name: each.figure for name, each in found.items()}


def flags(engine):
    return {row.name: row.flag for row in rows(engine, labellers) if row.flag}


def rounds(engine, crowd, count):
    while sum([len(work(engine, labeller, answer, count)) for labeller, answer in crowd.items()]):
        review(engine)


def test_a_trusted_labeller_corrects_each_figure_apart_from_a_classifiers_accuracy(engine):
    fill(engine, 40)
    store(engine, [drawn(device="belt") for _ in range(5)])
    work(engine, hire(engine, "ann", trusted=True), lambda sample, task: sample.predictions or truth(sample))
    estimates = {name: figure.estimate for name, figure in figures(engine).items()}
    assert estimates == pytest.approx({"accuracy": 1, "f1": 0.8, "precision": 3 / 4, "recall": 6 / 7})
    with dashboard(engine) as port:
        fleet, gate = (ask(port, f"/api/audits{query}").json() for query in ("", "?device=gate"))
        assert "Recall corrected by audits" in ask(port, "/audits").text
    assert (fleet["audited"], fleet["figures"]["recall"]["audited"]) == (5, 40)
    assert (gate["corrected"]["estimate"], gate["label_free"]["estimate"]) == pytest.approx((0.8, 0.9))


@ON_SQLITE
def test_a_box_within_a_crowd_is_not_scored_and_a_frame_that_nobody_can_tell_widens_the_interval(engine):
    fill(engine, 40)
    answers = [[*FOUND[0], 0], [0.4, 0.4, 1, 1, 1, 1]], [None]
    work(engine, hire(engine, "ann", trusted=True), lambda sample, task: answers[sample.id % 4 == 0])
    precision = figures(engine)["precision"]
    assert precision.estimate == 1
    assert 0.6 < precision.low < 0.75


@ON_SQLITE
def test_a_crowds_drawings_are_merged_and_its_spammers_flagged(engine):
    def scribble(*_):
        return [[x := random.uniform(0, 0.8), x, x + 0.2, x + 0.1, random.randrange(4), 0]]

    fill(engine, 120)
    crowd = {hire(engine, f"careful {number}"): by_hand for number in range(5)}
    crowd |= {hire(engine, "scribbler"): scribble, hire(engine, "idler"): lambda *_: []}
    rounds(engine, crowd, 6)
    assert set(flags(engine)) == {"scribbler", "idler"}
    assert all(sorted(row.labels) == [pytest.approx(b, abs=0.01) for b in truth(row)] for row in rows(engine, samples))
    assert figures(engine)["f1"].estimate == pytest.approx(0.8)
    assert Counter(Counter(task.sample for task in rows(engine, tasks)).values())[2] > 20  # two who agree are enough


@ON_SQLITE
def test_labellers_who_disagree_widen_the_interval_until_it_holds_the_truth(engine):
    fill(engine, 200)
    crowd = [hire(engine, f"hasty {number}") for number in range(3)]
    rounds(engine, dict.fromkeys(crowd, lambda *both: [box for box in by_hand(*both) if random.random() < 0.7]), 50)
    precision = figures(engine)["precision"]
    assert precision.estimate < 0.72 < 0.75 < precision.high


@ON_SQLITE
def test_gold_catches_who_keeps_every_predrawn_box(engine, monkeypatch):
    monkeypatch.setattr("sightcheck.fleet.audits.assignment.GOLD_SHARE", 0.5)  # so that any seed lays enough traps
    fill(engine, 150)
    work(engine, hire(engine, "ann", trusted=True), truth, 30)
    review(engine)
    work(engine, hire(engine, "careful", job="training"), by_hand, 60)
    work(engine, hire(engine, "lazy", job="training"), lambda sample, task: task.prelabels, 60)
    review(engine)
    assert {name: "kept the wrong pre-label" in flag for name, flag in flags(engine).items()} == {"lazy": True}


@ON_SQLITE
def test_haste_over_doubtful_boxes_is_flagged_without_gold_or_peers(engine):
    fill(engine, 24, [(*FOUND[0], 0.3, 0.2)])
    for name, seconds in ("slow", 4), ("quick", 0.4):
        work(engine, hire(engine, name, job="training"), lambda sample, task: task.prelabels, 12, seconds)
    review(engine)
    assert flags(engine) == {"quick": "uniform: kept the doubtful boxes of 12 in 12 frames, each in under a second"}


@ON_SQLITE
def test_objects_in_frames_without_a_box_raise_the_alert(engine):
    store(engine, [arrival(time.time() - 86400, device="gate", site="north", model="v1")])
    ann, means = hire(engine, "ann", trusted=True), {"mean_right": 0.9, "mean_found": 1, "mean_missed": 0.1}
    for hidden, expected in ([], []), ([UNSEEN] * 1 + [[*box, 0] for box in FOUND], ["audit"]):
        for _ in range(20):
            fill(engine, 1, **means)
            fill(engine, 1, [], **means, missed=0)
        work(engine, ann, lambda sample, task, hidden=hidden: truth(sample) if sample.boxes else hidden)
        review(engine)
        announce_disagreements(engine, time.time())
        assert [row.kind for row in rows(engine, alerts)] == expected
    assert figures(engine)["recall"].high < 0.7


@ON_SQLITE
def test_the_written_labels_read_back_with_empty_frames_crowds_and_every_class(engine, database_url, tmp_path):
    names = ["<b>&", "a: b", *CLASSES[2:]]
    fill(engine, 4, classes=names)
    answers = [[*FOUND[0], 0], [*FOUND[1], 1]], [], [None], [UNSEEN]
    work(engine, hire(engine, "ann", trusted=True), lambda sample, task: answers[sample.id - 1])
    review(engine)
    assert api.audit_labels(tmp_path / "out", db=database_url, all=True) == (3, 3)
    box_set = read_box_set(tmp_path / "out")
    assert box_set.classes == names
    expected = [[], [[4, 3, 8, 12, 0, 0], [16, 12, 24, 18, 1, 1]], [[24, 3, 28, 6, 2, 0]]]
    assert sorted(boxes.tolist() for boxes in box_set.labels) == expected


@pytest.mark.parametrize("name", ["busy", "half missed, unnoticed", "90% empty, blind at times", "99% empty"])
def test_the_intervals_hold_whatever_the_oracle_believes(name):
    expected, true = stream(rng := np.random.default_rng(1), **STREAMS[name])
    chance = chances(expected, 100)
    trials = [audit(expected, true, chance, rng) for _ in range(200)]
    assert chance[expected[:, 1] == 0].mean() > 0.1 * chance.mean()
    assert chance[expected[:, 1] > 0].sum() > 20
    for figure in "f1", "precision", "recall":
        truth, estimate, low, high = np.array(
            [(t[figure][0], t[figure][1][0], *t[figure][1].interval()) for t in trials]
        ).T
        assert np.mean((low <= truth) & (truth <= high)) > 0.85
        assert abs(np.mean(estimate - truth)) < 0.04
        assert "empty" in name or np.mean(high - low) < 0.12


def test_empty_frames_alone_give_no_figure_and_a_blind_detector_gives_zero():
    empty = BoxAudits(np.full(30, 0.01), np.zeros((30, 3)), np.zeros((30, 4)))
    assert correct_boxes(empty, np.zeros(3)) == {}
    blind = correct_boxes(empty._replace(seen=np.tile([0.0, 0, 2, 0], (30, 1))), np.zeros(3))
    assert {name: each.estimate for name, each in blind.items()} == {"f1": 0, "recall": 0}
    assert blind["recall"].interval()[1] < 0.1
