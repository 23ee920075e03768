"""A stream's trouble, with the demo's model, on a simulated clock."""

import belt
import cv2
import numpy as np
import pytest
import view_events as events
from fashion import stream_split
from view_events import Stage, photograph

from sightcheck.api import Hub, Monitor
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.view.opinion import Opinion
from sightcheck.runtime.oracle.monitored_stream import MonitoredStream
from sightcheck.runtime.oracle.trouble.doubt import RestScene
from sightcheck.runtime.oracle.trouble.watch import Spell
from sightcheck.runtime.stats.window_limits import WindowLimits
from sightcheck.runtime.tasks.classification import ClassificationTask

IMAGES, LABELS = stream_split(300)


def as_picture(image):
    return cv2.resize(np.dstack([image] * 3), (56, 56)).astype(np.float32)


@pytest.fixture(scope="module")
def things(bundle):
    """A boot and a pair of trousers of which the oracle is sure, and two things upside down that it doubts."""
    monitor = Monitor(bundle)
    images = np.concatenate([IMAGES, IMAGES[:50, ::-1]])
    chances = np.array([monitor.observe(photograph(as_picture(image))).probability for image in images])
    rows = [*(np.argmax(chances[: len(LABELS)] * (label == LABELS)) for label in (9, 1)), *np.argsort(chances)[:2]]
    return dict(zip(["boot", "trousers", "odd", "other odd"], map(as_picture, images[rows]), strict=True))


class Camera:
    def __init__(self, bundle, rate=1, **options):
        self.monitor, self.now, self.rate = Monitor(bundle, **options), 0, rate

    def film(self, seconds, picture, event=events.ORDINARY["nothing"], **options):
        """Returns the kind and the cause of its trouble by then."""
        for passed in np.arange(0, seconds, 1 / self.rate).tolist():
            self.now += 1 / self.rate
            self.monitor.observe(photograph(event(picture, Stage(passed))), time=self.now, **options)
        self.trouble = self.monitor.report().trouble
        return self.trouble and (self.trouble.kind, self.trouble.cause)


@pytest.fixture
def camera(bundle, things):
    camera = Camera(bundle)
    assert camera.film(90, things["boot"]) is None
    return camera


@pytest.mark.parametrize(
    ("harm", "cause"), [("on its side", "turned"), ("mirrored", "mirrored"), ("tape", "covered"), ("haze", "veiled")]
)
def test_a_broken_camera_keeps_one_trouble_until_it_is_mended(camera, things, harm, cause):
    assert camera.film(100, things["boot"], events.HARMS[harm]) == ("view", cause)
    first = camera.trouble
    camera.film(200, things["boot"], events.HARMS[harm])
    assert camera.trouble == first
    camera.film(50, things["boot"])
    assert not camera.trouble or camera.monitor.report().accuracy.alarm


def test_a_camera_turned_after_a_few_seconds_is_found_at_thirty_frames_a_second(bundle, things):
    (camera := Camera(bundle, rate=30)).film(3.3, things["boot"])
    assert camera.film(80, things["boot"], events.HARMS["upside down"]) == ("view", "turned")


def test_the_next_part_is_no_trouble_and_becomes_the_view(camera, things):
    assert camera.film(200, things["trousers"]) is None
    assert camera.film(100, things["trousers"], events.HARMS["upside down"]) == ("view", "turned")


def test_the_next_picture_is_trouble_for_a_task_whose_picture_may_not_change(bundle, things, monkeypatch):
    monkeypatch.setattr(ClassificationTask, "picture_may_change", False)
    (camera := Camera(bundle)).film(60, things["boot"], triggered=False)
    assert camera.film(100, things["trousers"], triggered=False) == ("view", "moved")
    camera.monitor.accept_view()
    assert camera.monitor.report().trouble is None
    assert camera.film(100, things["trousers"]) is None


def test_a_scene_that_stays_doubtful_is_trouble_unless_the_floor_allows_it(bundle, things):
    camera = Camera(bundle)
    assert camera.film(90, things["odd"]) is None
    assert camera.film(90, things["other odd"]) is None
    assert camera.film(30, things["other odd"]) == ("accuracy", "doubtful")
    assert not camera.monitor.report().accuracy.alarm
    assert camera.film(65, things["boot"]) is None
    assert Camera(bundle, floor=0).film(200, things["odd"]) is None


def test_an_interval_that_stays_under_the_floor_is_trouble(bundle):
    monitor, pictures = Monitor(bundle, floor=1), [photograph(as_picture(image), 0) for image in IMAGES]
    chances = [monitor.observe(each).probability for each in pictures]
    middling = [as_picture(IMAGES[row]) for row in np.argsort(abs(np.array(chances) - 0.6))[:8]]
    camera = Camera(bundle, floor=0.99)
    found = camera.film(200, None, lambda _, stage: middling[int(stage.seconds) % 8])
    accuracy = camera.monitor.report().accuracy
    assert (found, accuracy.alarm, accuracy.high < accuracy.floor) == (("accuracy", "low"), False, True)


def test_an_empty_belt_between_parts_pages_nobody_even_without_a_background(bundle, things):
    camera, empty = Camera(bundle, rate=2), as_picture(3 * belt.BELT)
    assert Camera(bundle).film(125, empty) == ("accuracy", "doubtful")
    camera.film(60, empty, lambda picture, stage: things["boot"] if stage.seconds % 10 == 5 else picture)
    assert camera.film(400, empty) is None


def test_a_plain_belt_is_the_scene_of_rest_under_any_answer_but_a_sure_one():
    plain, textured, belt = RestScene(), RestScene(), Opinion("good", 0.7, 0.9, 0, scene=1, chance=0.5)
    for sure_answers in range(8):
        plain.look(belt, sure_answers, is_plain=True)
        textured.look(belt, sure_answers, is_plain=False)
    assert (plain.is_it(belt), textured.is_it(belt)) == (True, False)


def test_a_view_that_is_learnt_anew_has_another_id_although_the_clock_starts_alike(bundle, things):
    first, second = Camera(bundle), Camera(bundle)
    first.film(1, things["boot"])
    second.film(1, things["boot"], events.HARMS["upside down"])
    assert len({None, *(each.monitor._session.stream.trouble.view_id for each in (first, second))}) == 3


def test_a_trigger_that_never_fires_is_trouble_only_while_things_pass(bundle, things):
    def passing(_, stage):
        return as_picture(IMAGES[int(stage.seconds)])

    camera = Camera(bundle)
    assert camera.film(300, things["boot"], triggered=False) is None
    assert camera.film(130, None, passing, triggered=False) == ("camera", "untriggered")
    assert camera.film(60, things["boot"], triggered=False) == ("camera", "untriggered")
    assert camera.film(1, things["boot"], triggered=True) is None
    assert camera.film(130, None, passing, triggered=False) is None  # now it has the window's maximum age


def test_frames_that_a_trigger_leaves_out_show_a_cover(bundle, things):
    (camera := Camera(bundle)).film(90, things["boot"], triggered=False)
    assert camera.film(90, things["boot"], events.HARMS["paper"], triggered=False) == ("view", "covered")


def test_a_loops_repeated_frames_are_trouble_only_once_a_key_frame_is_overdue(bundle, things):
    monitor, picture = Monitor(bundle), photograph(things["boot"])
    found = []
    for number in range(400):
        monitor.observe(picture, time=number / 10)
        found += [monitor.report().trouble] * (number % 100 == 99)
    assert [each and each.cause for each in found] == [None, None, None, "frozen"]


def test_crops_have_no_view(bundle, things):
    monitor = Monitor(bundle, floor=0)
    for second in range(220):
        monitor.observe_crops([photograph(events.aim(things["boot"], 90 * (second > 90)))], time=second)
    assert monitor.report().trouble is None
    assert monitor._session.usual_view() is None


def test_the_view_and_its_trouble_outlast_a_new_bundle(camera, things, segmenter_bundle):
    camera.film(100, things["boot"], events.HARMS["mirrored"])
    first = camera.trouble
    camera.monitor.reload(segmenter_bundle)
    camera.film(40, things["boot"], events.HARMS["mirrored"])
    assert camera.trouble == first
    assert (camera.film(50, things["boot"]) or "none")[0] != "view"


def test_a_hub_tells_of_trouble_and_of_its_end(bundle, things):
    reports = []
    with Hub("van", on_report=reports.append) as hub:
        camera = Camera(bundle, hub=hub, name="gate")
        camera.film(90, things["boot"])
        assert camera.film(100, things["boot"], events.HARMS["mirrored"]) == ("view", "mirrored")
    assert reports[-1].trouble == camera.trouble


def test_no_size_of_batch_changes_when_trouble_begins(bundle, things):
    loaded, pictures = load_bundle(bundle), [things["boot"]] * 200 + [things["boot"][:, ::-1]] * 220
    frames = [Frame(photograph(picture), number / 2, "") for number, picture in enumerate(pictures)]

    def onsets(size):
        stream, batch = MonitoredStream(loaded, "cpu", WindowLimits()), Batch(CpuBackend(loaded.graph, Cores()), size)
        for first in range(0, len(frames), size):
            stream.observe(batch.infer(frames[first : first + size]))
        return stream.trouble.worst.cause, stream.trouble.view.fault.onset, stream.trouble.view.usual.seconds

    assert onsets(1) == onsets(7) == onsets(64)


def test_trouble_that_keeps_coming_back_stays():
    spell, states = Spell(), []
    for second in range(300):
        spell = spell.after(("stalled", second) if second % 30 < 5 and second < 200 else None, second)
        states += [spell.is_over] * (states[-1:] != [spell.is_over])
    assert states == [False, True, False, True]
