from contextlib import closing
from datetime import datetime, timezone
from types import SimpleNamespace

import numpy as np

from sightcheck.runtime.backends.batch import Taken
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.messages.report import Trouble
from sightcheck.runtime.outputs import photographer as module
from sightcheck.runtime.tasks.frame_result import FrameResult

NOISE = np.random.default_rng(0).integers(256, size=(1080, 1920, 3), dtype=np.uint8)


def trouble(second, kind="view", cause="covered"):
    return Trouble(kind=kind, cause=cause, since=datetime.fromtimestamp(second, timezone.utc))


def photographer(sent, shown=None):
    outbox = SimpleNamespace(add=sent.append, safe=list, finish=list)
    return closing(module.Photographer(outbox, "g" * 200, shown))


def show(taking, probabilities, image=NOISE):
    for second, probability in enumerate(probabilities):
        result = FrameResult("", second, "c" * 400, 1, 0.9, probability, ())
        taking.see([Taken(Frame(image, second, ""), True, image, 0)], [result], True)


def test_trouble_comes_with_the_most_doubtful_frame_of_each_recent_stretch_in_one_small_message():
    probabilities = np.full(80, 0.9)
    probabilities[[5, 25, 26, 50, 70]] = 0.01, 0.3, 0.2, 0.6, 0.4
    with photographer(sent := []) as taking:
        show(taking, probabilities.tolist())
        taking.show_trouble(trouble(0), NOISE)
        taking.show_trouble(trouble(0, "camera", "stalled"), None)
    assert [[(picture.role, picture.probability) for picture in each.pictures] for each in sent] == [
        [("before", None), ("now", 0.9), ("doubtful", 0.2), ("doubtful", 0.4), ("doubtful", 0.6)],
        [("now", 0.9)],
    ]
    assert len(sent[0].model_dump_json()) < 128_000


def test_neither_requests_nor_flapping_trouble_pass_the_rate(monkeypatch):
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now))
    now = 0
    with photographer([], shown=trouble(0)) as taking:
        assert taking.show_now() == "no frame"
        show(taking, [0.5], NOISE[:8, :8])
        assert not taking.owes_pictures(trouble(0))
        asked = owed = 0
        for now in range(1, 3602):
            asked, owed = asked + (taking.show_now() == "done"), owed + taking.owes_pictures(trouble(now))
    assert (asked, owed) == (10 + 60, 4 + 4)


def test_a_models_own_confidence_does_not_pass_for_the_oracles_trust():
    with photographer(sent := []) as taking:
        taking.see([Taken(Frame(NOISE, 0, ""), True, NOISE, 0)], [FrameResult("", 0, "c", 1, 0.9, 0.9, ())], False)
        taking.show_now()
    assert [(picture.prediction, picture.probability) for picture in sent[0].pictures] == [("c", None)]
