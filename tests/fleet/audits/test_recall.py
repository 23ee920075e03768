import random
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
from arrivals import arrival
from audits import drawn, hire, work
from fleets import dashboard
from http_client import ask

from sightcheck.fleet.audits.recall import Audited, audited_recall
from sightcheck.fleet.audits.review import review
from sightcheck.fleet.store import store
from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.delivery.outbox import Outbox
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.messages.audit_sample import Sample
from sightcheck.runtime.outputs import audit_sampler
from sightcheck.runtime.tasks.frame_result import FrameResult


def test_the_interval_holds_the_true_recall_when_most_defects_are_missed():
    rng, held = random.Random(0), 0
    for _ in range(200):
        found = [Audited(1, "dent", "dent" if rng.random() < 0.9 else "good") for _ in range(60)]
        others = [Audited(15, "good", "dent" if rng.random() < 0.014 else "good") for _ in range(600)]
        _, low, high = audited_recall("dent", found + others)
        held += low <= 54 / (54 + 126) <= high
        assert high < 0.9
    assert held >= 175
    assert audited_recall("dent", found[:9] + others) is None


def test_a_watched_class_is_drawn_more_often_and_its_chance_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(audit_sampler, "time", lambda: 20_000.9 * DAY)
    watched = SimpleNamespace(errors=1, watched=[SimpleNamespace(name="dent", rate=0.02, if_rare=False)])
    manifest = SimpleNamespace(model="v1", classes=["good", "dent"], measured=watched)
    with Outbox(tmp_path / "outbox", 1000, urgent=False) as outbox:
        with closing(audit_sampler.Sampler(200, outbox, manifest, "gate", None)) as drawing:
            for index in ([1] + [0] * 49) * 40:
                result = FrameResult("", 0, manifest.classes[index], index, 1, 1, ())
                drawing.turn([Frame(np.zeros((8, 8, 3), np.uint8), 0, "")], [result])
        sent = [Sample.model_validate_json(entry.payload) for entry in outbox.newest(1000, None)]
    chances = {sample.predictions[0]: sample.chance for sample in sent}
    assert round(chances[1] / chances[0], 6) == 7.5


def test_the_collector_weighs_audits_back_to_a_recall(engine):
    store(engine, [arrival(time.time(), device="gate", rare={"owl": {"alarm": False}, "fox": {"alarm": False}})])
    store(engine, [drawn(predictions=[3], chance=0.1) for _ in range(20)])
    store(engine, [drawn(predictions=[0], chance=0.01, frames=2 + (number < 2)) for number in range(30)])
    work(engine, hire(engine, "ann", trusted=True), lambda sample, _: [3] if sample.frames == 3 else sample.predictions)
    review(engine)
    with dashboard(engine) as port:
        recall = ask(port, "/api/audits").json()["recall"]
        assert "Recall of owl" in ask(port, "/audits").text
    assert (round(recall["owl"]["estimate"], 6), recall["fox"]) == (0.5, None)
