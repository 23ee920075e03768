import time

import numpy as np
import pytest
from audits import drawn, drawn_boxes, hire, work
from fleets import dashboard, report
from http_client import ask

from sightcheck.fleet.audits.audited_difference import DisputeAudits, correct_difference
from sightcheck.fleet.audits.estimates import AuditEstimator, Scope
from sightcheck.fleet.audits.labellers import overrule
from sightcheck.fleet.audits.review import review
from sightcheck.fleet.dashboard.candidates import site_verdicts
from sightcheck.fleet.dashboard.comparisons import compare_versions
from sightcheck.fleet.dashboard.overview import Filter
from sightcheck.fleet.dashboard.versions import list_versions
from sightcheck.fleet.store import store
from sightcheck.runtime.messages.contrast import Contrast

EVEN = 0.5, 1, 0.5, 1, 1
"""A disputed frame on which the oracles favour neither model."""


def running(device, site, low, high, /, answers=1000, model="v2", **changes):
    figures = {"estimate": (low + high) / 2, "low": low, "high": high, "differing": 0.2, "verdict": "ignored"}
    candidate = {"model": model, "frames": answers, "answers": answers} | figures | changes
    return report(device, "healthy", time.time(), site=site, model="v1", candidate=candidate)


def disputed(new, **changes):
    """The running model says class 0. Of a slot's 100 compared frames, 20 are disputed."""
    own = {"candidate_sums": (85, 100, 85, 100, 20), "candidate_answer": {"sums": EVEN, "predictions": [new]}}
    return drawn(**{"candidate": "v2", "chance": 0.05, "usual_share": 0} | own | changes)


def verdicts(engine, **scope):
    with engine.connect() as connection:
        return site_verdicts(connection, Scope(**scope), time.time())


def label_all(engine, labels, **settings):
    work(engine, hire(engine, "expert", trusted=True, **settings), lambda *_: labels)
    review(engine)


@pytest.mark.parametrize("count", [10, 60])
def test_audits_of_unequal_chances_correct_oracles_that_favour_the_wrong_model(count):
    rng = np.random.default_rng(0)
    is_hard, lots = rng.random(2000) < 0.5, rng.random(2000)
    new = lots < np.where(is_hard, 0.2, 0.9)
    seen, chance = np.column_stack([~new & (lots < 0.95), np.ones(2000), new, np.ones(2000)]), 1 + 3.0 * is_hard
    expected = np.tile([0.7, 1, 0.2, 1, 1], (2000, 1))
    whole, truth = (
        Contrast(*expected.sum(0) + np.array([7000, 8000, 7000, 8000, 0])),
        (seen[:, 2] - seen[:, 0]).sum() / 1e4,
    )
    found = []
    for _ in range(300):
        rows = rng.choice(2000, count, p=chance / chance.sum())
        found.append(correct_difference(DisputeAudits(chance[rows] / 100, expected[rows], seen[rows]), whole))
    estimate, low, high = np.array(found).T
    assert estimate.mean() == pytest.approx(truth, abs=0.2 / count + 0.003)
    assert np.mean((low <= truth) & (truth <= high)) > 0.87


def test_the_page_and_the_api_give_each_site_its_verdict(engine):
    fleet = [running("a", "north", 0.02, 0.1), running("b", "north", -0.5, 0.5, answers=10)]
    fleet += [
        running("c", "<south>", -0.1, -0.01),
        running("d", None, -0.02, 0.05),
        report("e", "healthy", time.time()),
    ]
    store(engine, fleet)
    with dashboard(engine) as port:
        items, page = ask(port, "/api/candidates").json()["items"], ask(port, "/candidates").text
        assert [each["site"] for each in ask(port, "/api/candidates?site=north").json()["items"]] == ["north"]
        assert ">worse<" in ask(port, "/device?id=c").text and 'id="candidate"' not in ask(port, "/device?id=e").text
    found = {each["site"]: (each["verdict"], each["devices"]) for each in items}
    assert found == {"north": ("better", 2), "<south>": ("worse", 1), None: ("not known yet", 1)}
    assert items[-1]["label_free"] == pytest.approx({"estimate": 60 / 1010, "low": 15 / 1010, "high": 105 / 1010})
    assert all(
        word in page for word in (">better<", ">worse<", ">not known yet<", "&lt;south&gt;", "10.0 to \u22121.0")
    )


def test_audits_overrule_the_label_free_verdict_at_their_own_site(engine):
    agreed = drawn(candidate="v2", candidate_sums=(95, 100, 95, 100, 0))
    store(engine, [running("gate", "north", -0.1, -0.02), running("yard", "south", -0.1, -0.02), agreed])
    store(engine, [disputed(1) for _ in range(16)] + [disputed(2) for _ in range(3)])
    assert [each.verdict for each in verdicts(engine)] == ["worse", "worse"]
    label_all(engine, [1])
    north, south = verdicts(engine)
    assert (north.verdict, north.audits, south.verdict, south.audited) == ("better", 19, "worse", None)
    assert north.audited.estimate == pytest.approx(16 * 20 / 2000)


@pytest.mark.parametrize("has_estimate", [True, False])
def test_a_kept_verdict_follows_labels_that_come_or_go_after_the_candidate_was_adopted(engine, has_estimate):
    def kept():
        review(engine)
        compare_versions(engine, time.time())
        with engine.connect() as connection:
            found = list_versions(connection, Filter(), {}).compared
        return [(each.verdict, each.audited_sites) for each in found if each.paired]

    unknown = {} if has_estimate else dict.fromkeys(("estimate", "low", "high"))
    store(engine, [running("gate", "north", -0.1, -0.02, **unknown), *(disputed(1) for _ in range(16))])
    label_free = kept()
    assert label_free == [("worse", 0)] * has_estimate
    store(engine, [report("gate", "healthy", time.time() + 1, site="north", model="v2")])
    work(engine, expert := hire(engine, "expert", trusted=True), lambda *_: [1])
    assert kept() == [("better", 1)]
    with engine.begin() as connection:
        overrule(connection, expert, "barred")
    assert kept() == label_free


def test_frames_drawn_for_their_dispute_say_nothing_of_the_running_models_accuracy(engine):
    def corrected():
        with engine.connect() as connection:
            return AuditEstimator(connection, 0).compare(Scope(), 0, time.time())

    store(engine, [disputed(1) for _ in range(16)])
    label_all(engine, [1])
    assert corrected() is None
    store(engine, [drawn(predictions=[1]) for _ in range(8)] + [disputed(1, usual_share=0.2) for _ in range(2)])
    work(engine, hire(engine, "other", trusted=True), lambda *_: [1])
    review(engine)
    assert corrected().audited == 10 and corrected().figure.estimate == pytest.approx(0.8, abs=0.02)


def test_a_devices_page_does_not_give_the_replaced_models_audits_as_the_new_ones(engine):
    now = int(time.time())
    store(engine, [report("gate", "healthy", now - 100, model="v1"), *(drawn(now - 90) for _ in range(8))])
    label_all(engine, [1])
    with dashboard(engine) as port:
        assert 'id="audited"' in ask(port, "/device?id=gate").text
        store(engine, [report("gate", "healthy", now - 10, model="v2")])
        assert 'id="audited"' not in ask(port, "/device?id=gate").text
        assert 'id="audited"' in ask(port, f"/device?id=gate&end={now - 50}").text


def test_three_audits_decide_nothing_and_unsettled_ones_widen_the_interval(engine):
    store(engine, [running("gate", "north", -0.1, 0.1), *(disputed(1) for _ in range(3))])
    label_all(engine, [1])
    assert (verdicts(engine)[0].audits, verdicts(engine)[0].verdict) == (3, "not known yet")
    store(engine, [disputed(1) for _ in range(30)])
    answers = iter([[1]] * 10 + [[None]] * 20)
    work(engine, hire(engine, "other", trusted=True), lambda *_: next(answers, [None]))
    review(engine)
    assert verdicts(engine)[0].verdict == "not known yet" and verdicts(engine)[0].audited.low < 0


def test_a_detectors_audits_count_its_boxes(engine):
    first, second = (0.1, 0.1, 0.3, 0.3, 0), (0.5, 0.5, 0.9, 0.9, 1)
    answer = {"sums": (2, 2.5, 3, 3.5, 1), "predictions": [], "boxes": [(*box, 0.8, 0.9) for box in (first, second)]}
    own = {"candidate": "v2", "candidate_sums": (200, 250, 300, 350, 100), "candidate_answer": answer}
    store(engine, [running("gate", "north", 0.01, 0.1), *(drawn_boxes([first], **own) for _ in range(30))])
    label_all(engine, [(*first, 0)])  # so the candidate's second box is false: F1 falls from 1 to 2/3
    [found] = verdicts(engine, device="gate")
    assert found.verdict == "worse" and found.audited.low < -1 / 3 + 0.05 and found.audited.high > -1 / 3 - 0.05
