"""The collector's quality control and estimates, with simulated labellers. A sample's truth follows from its id."""

import random
import time
from collections import Counter

import pytest
from arrivals import arrival
from audits import drawn, hire, rows, work

from sightcheck import api
from sightcheck.fleet.alerts.mutes import Mute, add_mute
from sightcheck.fleet.alerts.schema import alerts, mutes
from sightcheck.fleet.audits.disagreement import announce_disagreements
from sightcheck.fleet.audits.estimates import AuditEstimator, Scope
from sightcheck.fleet.audits.labellers import overrule
from sightcheck.fleet.audits.review import review
from sightcheck.fleet.audits.schema import disagreements, labellers, samples, tasks
from sightcheck.fleet.store import store

ON_SQLITE = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def fill(engine, count, **changes):
    store(engine, [drawn(**{"predictions": [number % 4]} | changes) for number in range(count)])


def truth(sample, task=None):
    """The model is wrong on one frame in five."""
    return [(label + (sample.id % 5 == 1)) % 4 for label in sample.predictions]


def compare(engine, **scope):
    with engine.connect() as connection:
        return AuditEstimator(connection, 0).compare(Scope(**scope), 0, time.time())


def people(engine):
    return {row.name: row for row in rows(engine, labellers)}


def rounds(engine, crowd, count=5):
    while sum([len(work(engine, labeller, answer, count)) for labeller, answer in crowd.items()]):
        review(engine)


def test_one_trusted_labeller_answers_each_frame_once_and_is_enough(engine):
    fill(engine, 20)
    fill(engine, 20, device="dock", site="south", points=[(0.5, 0.5)] * 10, predictions=[1] * 10)
    assert compare(engine) is None
    rounds(engine, {hire(engine, "ann", trusted=True): truth}, 40)
    assert len(rows(engine, tasks)) == 40
    assert [row.labels for row in rows(engine, samples)] == [truth(row) for row in rows(engine, samples)]
    assert (compare(engine, site="south").audited, compare(engine, model="v2")) == (20, None)
    whole = compare(engine)
    assert (whole.figure.estimate, whole.label_free.estimate) == pytest.approx((0.8, 0.95))


@ON_SQLITE
def test_simulated_spammers_are_flagged_and_can_be_overruled(engine):
    fill(engine, 160)
    crowd = {hire(engine, f"careful {number}"): truth for number in range(3)}
    crowd[guesser := hire(engine, "guesser")] = lambda *_: [random.randrange(4)]
    crowd[hire(engine, "cat lover")] = lambda *_: [0]
    rounds(engine, crowd, 8)
    assert {name for name, row in people(engine).items() if row.flag} == {"guesser", "cat lover"}
    assert sum(row.labels == truth(row) for row in rows(engine, samples)) >= 157
    assert compare(engine).figure.estimate == pytest.approx(0.8, abs=0.03)
    assert Counter(Counter(task.sample for task in rows(engine, tasks)).values())[1] > 10  # no doubt, no second answer

    fill(engine, 1)
    assert not work(engine, guesser, truth)
    with engine.begin() as connection:
        overrule(connection, guesser, "cleared")
    review(engine)
    assert people(engine)["guesser"].flag
    assert work(engine, guesser, truth)


@ON_SQLITE
def test_a_labeller_whom_nobody_has_checked_gives_no_estimate(engine):
    fill(engine, 30)
    rounds(engine, {hire(engine, "new"): truth}, 30)
    assert compare(engine) is None
    assert all(row.wanted == 1 and row.labels == [None] for row in rows(engine, samples))


@ON_SQLITE
def test_gold_catches_who_accepts_every_prelabel_and_training_never_counts_as_an_audit(engine):
    fill(engine, 360)
    work(engine, hire(engine, "ann", trusted=True), truth, 30)
    review(engine)
    careful = work(engine, hire(engine, "careful", job="training"), truth, 160)
    work(engine, hire(engine, "lazy", job="training"), lambda sample, task: task.prelabels, 160)
    review(engine)
    assert 10 <= sum(task.gold for task in careful) < 28
    assert (people(engine)["careful"].grade, people(engine)["careful"].flag) == ("A", None)
    assert "kept the wrong pre-label" in people(engine)["lazy"].flag
    assert compare(engine).audited == 30


@ON_SQLITE
def test_without_gold_the_action_sequence_test_catches_them(engine):
    fill(engine, 120)
    crowd = {hire(engine, f"careful {number}", job="training"): truth for number in range(4)}
    rounds(engine, {hire(engine, "lazy", job="training"): lambda sample, task: task.prelabels} | crowd, 10)
    assert {name: "action-sequence" in row.flag for name, row in people(engine).items() if row.flag} == {"lazy": True}


@ON_SQLITE
def test_hard_frames_go_to_the_best_without_biasing_an_unfinished_audit(engine):
    store(engine, [drawn(probability=p, label_free=0.75) for p in [0.76, 0.81] * 200])
    best = hire(engine, "best")
    with engine.begin() as connection:
        connection.execute(labellers.update().values(grade="A"))
    done = work(engine, best, lambda sample, task: [int(sample.probability < 0.8)], 60)
    assert sum(rows(engine, samples)[task.sample - 1].probability < 0.8 for task in done) > 40
    with engine.begin() as connection:
        connection.execute(labellers.update().values(trusted=True))
        connection.execute(samples.update().values(probability=0.75))  # leaves only the strata to tell them apart
    review(engine)
    assert compare(engine).figure.estimate == pytest.approx(0.5, abs=0.01)


@ON_SQLITE
def test_a_day_without_any_audit_widens_the_interval(engine):
    fill(engine, 30, received=time.time() - 3 * 86400)
    ann = hire(engine, "ann", trusted=True)
    work(engine, ann, lambda sample, task: sample.predictions, 29)
    fill(engine, 30)
    review(engine)
    assert compare(engine).figure.low > 0.85  # what came after the last answer is outside the period
    with engine.begin() as connection:
        connection.execute(samples.update().where(samples.c.id > 30).values(wanted=None))
    work(engine, ann, lambda sample, task: sample.predictions)
    review(engine)
    assert compare(engine).figure.low < 0.5 < 0.99 < compare(engine).figure.high


@ON_SQLITE
def test_a_finished_morning_does_not_stand_in_for_a_barely_audited_afternoon(engine, monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)  # midnight must not come between
    ann = hire(engine, "ann", trusted=True)
    for wrong, answers in (0, 50), (1, 10):
        fill(engine, 50, predictions=[wrong])
        work(engine, ann, lambda *_: [0], answers)
        review(engine)
    assert compare(engine).figure.estimate == pytest.approx(0.5, abs=0.01)


def test_a_disagreement_is_announced_once_and_its_end_too(engine):
    def audit(count, right):
        fill(engine, count)
        work(engine, ann, lambda sample, task: [(sample.predictions[0] + (not right)) % 4])
        review(engine)
        for _ in range(2):
            announce_disagreements(engine, time.time())
        return [(row.kind, row.devices) for row in rows(engine, alerts)]

    ann = hire(engine, "ann", trusted=True)
    store(engine, [arrival(time.time() - 86400, device="gate", site="north", model="v1")])
    assert audit(20, right=True) == audit(3, right=False) == []
    with engine.begin() as connection:
        add_mute(connection, Mute(site="north", hours=1.0), time.time())
    assert audit(20, right=False) == []
    with engine.begin() as connection:
        connection.execute(mutes.delete())
    assert audit(0, right=False) == [("audit", ["gate"])]
    assert audit(100, right=True) == [("audit", ["gate"]), ("audit over", ["gate"])]


@ON_SQLITE
def test_a_disagreement_ends_when_its_model_is_replaced(engine):
    fill(engine, 20, predictions=[0])
    work(engine, hire(engine, "ann", trusted=True), lambda *_: [1])
    review(engine)
    for sequence, (model, standing) in enumerate([("v1", ["gate"]), ("v2", [])]):
        store(engine, [arrival(time.time(), device="gate", sequence=sequence, model=model)])
        announce_disagreements(engine, time.time())
        assert [row.name for row in rows(engine, disagreements)] == standing


@pytest.mark.parametrize("trusted", [False, True])
def test_training_answers_are_no_truth_and_leave_every_frame_for_audits(engine, database_url, tmp_path, trusted):
    fill(engine, 24)
    trainees = [hire(engine, name, job="training", trusted=trusted) for name in ("tom", "tim")]
    rounds(engine, dict.fromkeys(trainees, lambda sample, task: task.prelabels), 24)
    assert [row.grade for row in people(engine).values()] == [None, None]
    assert not any(row.gold or row.labels for row in rows(engine, samples))
    with pytest.raises(api.SightcheckError, match="--for-training"):
        api.audit_labels(tmp_path / "truth", db=database_url, all=True)
    assert api.audit_labels(tmp_path / "more", db=database_url, for_training=True)[0] > 0
    assert len(work(engine, hire(engine, "ann", trusted=True), truth)) == 24
    review(engine)
    assert [row.labels for row in rows(engine, samples)] == [truth(row) for row in rows(engine, samples)]


@ON_SQLITE
@pytest.mark.parametrize("left", [0, 5, 20])
def test_barring_revises_old_frames_gold_and_the_banner(engine, monkeypatch, left):
    def bar(labeller):
        with engine.begin() as connection:
            overrule(connection, labeller, "barred")
        while any(row.pending for row in rows(engine, samples)):
            review(engine)
        announce_disagreements(engine, time.time())

    fill(engine, 40 + left, predictions=[0])
    bob, eve = (hire(engine, name, trusted=True) for name in ("bob", "eve"))
    for labeller, count, label in (hire(engine, "ann", trusted=True), left, 0), (bob, 20, 1), (eve, 20, 1):
        work(engine, labeller, lambda *_, label=label: [label], count)
    review(engine)
    announce_disagreements(engine, time.time())
    before = rows(engine, disagreements)[0].figures
    monkeypatch.setattr("sightcheck.fleet.audits.review.LATEST_SAMPLES", 20)
    bar(bob)
    assert rows(engine, disagreements)[0].figures != before
    bar(eve)
    assert (rows(engine, disagreements), [row.kind for row in rows(engine, alerts)]) == ([], ["audit", "audit over"])
    assert Counter((row.wanted, row.gold) for row in rows(engine, samples)) == +Counter(
        {(0, False): 40, (None, True): left}
    )
