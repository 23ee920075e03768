from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from broker import mosquitto, subscriber

from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.delivery.outbox import Outbox
from sightcheck.runtime.delivery.route import deliver
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.messages.audit_sample import Sample
from sightcheck.runtime.outputs import audit_sampler as module
from sightcheck.runtime.tasks.detection.frame_boxes import FrameBoxes
from sightcheck.runtime.tasks.frame_result import FrameResult

MIDNIGHT = 20_000 * DAY
MANIFEST = SimpleNamespace(model="v1", classes=["cat", "dog"], measured=SimpleNamespace(errors=1, watched=[]))
GREY = np.full((8, 8, 3), 128, np.uint8)


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(times, per_day=24, image=GREY):
        """One run of a device, with a frame at each time. Returns all that its outbox holds."""
        monkeypatch.setattr(module, "time", lambda: MIDNIGHT + now)
        now = times[0]
        with Outbox(tmp_path / "outbox", 1000, urgent=False) as outbox:
            with closing(module.Sampler(per_day, outbox, MANIFEST, "gate", None)) as drawing:
                for index, now in enumerate(times):
                    result = FrameResult("", now, "dog", 1, 0.9, 0.5 if index % 2 else 1.0, ())
                    drawing.turn([Frame(image, now, "")], [result])
            return [Sample.model_validate_json(entry.payload) for entry in outbox.newest(1000, None)]

    return run


def test_the_budget_is_spread_over_each_day_and_stands_for_every_frame(run):
    drawn = run(range(0, 2 * DAY, 60))
    assert sorted((sample.time - MIDNIGHT) // 3600 for sample in drawn) == list(range(48))
    assert {(sample.frames, sample.label_free) for sample in drawn} == {(60, 0.75)}
    chances = {sample.probability: sample.chance for sample in drawn}
    assert chances == pytest.approx({0.5: 0.7 / 27, 1.0: 0.2 / 27})


def test_restarts_do_not_renew_the_budget(run, tmp_path):
    noon = range(DAY // 2, DAY // 2 + 100)
    assert [len(run(noon)) for _ in range(2)] == [13, 13]
    assert len(run(range(DAY - 100, DAY))) == 24
    (tmp_path / "outbox.budget").write_text("")  # as after a power cut
    assert len(run(range(DAY - 100, DAY))) == 24
    assert len(run(range(DAY, DAY + 100))) == 25


@pytest.mark.parametrize("shape", [(1500, 2000), (160, 160), (3, 9000)])
@pytest.mark.parametrize("classes", [2, 3000])
def test_a_noisy_frame_fits_a_managed_brokers_message(run, monkeypatch, shape, classes):
    monkeypatch.setattr(MANIFEST, "classes", [f"the class {index}" for index in range(classes)])
    (sample,) = run([0], image=np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8))
    picture = cv2.imdecode(np.frombuffer(sample.image, np.uint8), cv2.IMREAD_COLOR)
    assert picture.shape[:2] == (sample.height, sample.width)
    assert sample.width >= min(shape[1], 600) and len(sample.model_dump_json()) <= 128_000


@pytest.mark.parametrize("per_day", [-1, 10**6])
def test_a_senseless_budget_is_refused(run, per_day):
    with pytest.raises(SightcheckError, match="--audit-budget"):
        run([0], per_day)


def test_without_a_collector_no_frame_leaves_the_device(tmp_path):
    with mosquitto() as port, subscriber(port, "sightcheck/+/sample", "sightcheck/+/online") as next_message:
        options = ReportOptions(mqtt=f"mqtt://127.0.0.1:{port}", state=tmp_path, id="gate")
        with deliver(options, print, audits=True) as delivery:
            with closing(module.Sampler(24, delivery.extras.samples, MANIFEST, "gate", None)) as drawing:
                drawing.turn([Frame(GREY, 0, "")], [FrameResult("", 0, "dog", 1, 0.9, 0.9, ())])
            assert next_message().payload == b"online"
            assert delivery.extras.samples.waiting() == 1
        assert next_message().payload == b"offline"
    with pytest.raises(SightcheckError, match="give --mqtt"), deliver(ReportOptions(), print, audits=True):
        pass


def test_a_detectors_empty_frames_keep_their_chance_and_its_boxes_are_numbered_among_the_scored(tmp_path, monkeypatch):
    def result(boxes):
        arrays = np.array([[10.0, 5, 30, 45]]), np.array([2]), np.array([0.75]), np.array([0.5])
        found = FrameBoxes(*(array[:boxes] for array in arrays), 0.01, (100, 50), "abc", np.array([0, 2]))
        return FrameResult("", 0, "c" if boxes else None, 2 if boxes else None, 0, 0.9, (), boxes=found)

    monkeypatch.setattr(module, "time", lambda: 86_399.0)
    samples = []
    outbox = SimpleNamespace(path=tmp_path / "outbox", add=samples.append, safe=list, finish=list)
    with closing(module.Sampler(40, outbox, MANIFEST, "gate", None)) as drawing:
        drawing.turn([Frame(GREY, 0, "")] * 2000, [result(int(frame % 100 == 99)) for frame in range(2000)])
    boxed = [sample for sample in samples if sample.boxes]
    assert 8 <= len(boxed) <= 16 and len(samples) == 40
    assert sum(1 / sample.chance for sample in samples) == pytest.approx(2000, rel=0.1)
    assert (boxed[0].classes, boxed[0].boxes) == (["a", "c"], [(0.1, 0.1, 0.3, 0.9, 1, 0.75, 0.5)])
    assert (boxed[0].mean_right, boxed[0].mean_found, boxed[0].mean_missed) == pytest.approx((0.005, 0.01, 0.01))


@pytest.mark.parametrize("rate", [30, 1])
def test_frames_on_request_come_out_of_the_budget_and_every_frame_keeps_its_chance(tmp_path, monkeypatch, rate):
    monkeypatch.setattr(module, "time", lambda: MIDNIGHT + now)
    now, samples, outcomes = 0, [], []
    times = [*range(0, 7200, 60), *(7200 + np.arange(40 * rate) / rate).tolist(), *range(7260, DAY, 60)]
    outbox = SimpleNamespace(path=tmp_path / "outbox", add=samples.append, safe=list, finish=list)
    with closing(module.Sampler(48, outbox, MANIFEST, "gate", None)) as drawing:
        for now in times:
            if now in (7200, 7201):  # a double click
                outcomes.append(drawing.draw_now(25))
            drawing.turn([Frame(GREY, now, "")], [FrameResult("", now, "dog", 1, 0.9, 0.9, ())])
    assert len([sample for sample in samples if 7200 <= sample.time - MIDNIGHT < {30: 7203, 1: 7227}[rate]]) == 25
    assert (outcomes, len(samples)) == (["done"] * 2, 48)
    assert sum(1 / sample.chance for sample in samples) == pytest.approx(len(times))
    with closing(module.Sampler(48, outbox, MANIFEST, "gate", None)) as drawing:
        assert drawing.draw_now(25) == "too often"


def test_frames_between_two_requests_keep_their_chance(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "time", lambda: MIDNIGHT + now)
    now, samples = 0, []
    outbox = SimpleNamespace(path=tmp_path / "outbox", add=samples.append, safe=list, finish=list)
    with closing(module.Sampler(200, outbox, MANIFEST, "gate", None)) as drawing:
        for now in range(630):
            if now in (0, 600):
                drawing.draw_now(25)
            drawing.turn([Frame(GREY, now, "")], [FrameResult("", now, "dog", 1, 0.9, 0.9, ())])
    assert sum(1 / sample.chance for sample in samples) == pytest.approx(630, abs=5)
