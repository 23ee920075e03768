import numpy as np
import pytest
from vehicle import LABELS, PICTURES, approaching, road

from sightcheck.api import Monitor, SightcheckError
from sightcheck.runtime.monitor import monitor as monitor_module


def test_crops_without_tracks_give_what_single_frames_give(bundle):
    pictures, single, batched = PICTURES[:70].repeat(2, axis=0), Monitor(bundle), Monitor(bundle)
    expected = [single.observe(picture) for picture in pictures]
    results = [each for crops in np.split(pictures, [1, 1, 4, 44]) for each in batched.observe_crops(crops)]
    assert [each.probability for each in results] == pytest.approx([each.probability for each in expected], abs=1e-4)
    assert [each.frame for each in results[:5]] == ["0.0", "2.0", "2.1", "2.2", "3.0"]
    report, plain = batched.report(), single.report()
    assert (report.effective_frames, report.crops_per_frame) == (plain.effective_frames, 28)
    assert plain.crops_per_frame is None


@pytest.mark.parametrize("in_view", [1, 4, 60])
def test_a_track_counts_once_and_the_interval_holds_the_truth(bundle, in_view):
    tracked, untracked, right = Monitor(bundle, window=2000), Monitor(bundle, window=2000), []
    for crops, tracks in road(120, in_view, steps=8):
        untracked.observe_crops(crops)
        right.append([each.class_index for each in tracked.observe_crops(crops, tracks)] == LABELS[tracks])
    report = tracked.report()
    assert (report.frames, report.effective_frames, report.crops_per_frame) == (960, 120, in_view)
    assert untracked.report().effective_frames > 200
    assert report.accuracy.low < np.mean(right) < report.accuracy.high


def test_a_few_bad_tracks_raise_no_alarm_but_many_do(bundle):
    def alarms(objects, with_tracks):
        monitor, raised = Monitor(bundle), []
        for step in range(40):
            crops = [np.rot90(approaching(track, step % 20), step) for track in range(objects)]
            monitor.observe_crops(crops, range(objects) if with_tracks else None)
            raised.append(monitor.report().accuracy.alarm)
        return any(raised)

    assert [alarms(4, True), alarms(4, False), alarms(50, True)] == [False, True, True]


def test_a_road_without_crops_is_idle(bundle):
    monitor = Monitor(bundle, max_age=60)
    monitor.observe_crops(PICTURES[:40], time=0)
    assert all(monitor.observe_crops([], time=second) == [] for second in range(1, 200))
    report = monitor.report()
    assert (report.frames, report.accuracy.estimate, report.crops_per_frame) == (0, None, 0)
    assert (report.since_last.idle, report.shift.cause, report.accuracy.alarm) == (199, None, False)
    assert report.idle >= 59


def test_crops_age_while_the_vehicle_sleeps(bundle, monkeypatch):
    monitor, awake = Monitor(bundle), monitor_module.uptime
    monitor.observe_crops(PICTURES[:40])
    monkeypatch.setattr(monitor_module, "uptime", lambda: awake() + 3600)
    monitor.observe_crops(PICTURES[40:42])
    assert (monitor.report().frames, monitor.report().crops_per_frame) == (2, 2)


class Tensor:
    """Like PyTorch's, it hashes by identity."""

    def __init__(self, value):
        self.tolist = lambda: value


@pytest.mark.parametrize(
    ("tracks", "effective"),
    [
        (lambda: np.array([0.0, 1.0]), 2),
        (lambda: Tensor([0, 1]), 2),
        (lambda: [Tensor(0), Tensor(1)], 2),
        (lambda: ["left", ("right", 1)], 2),
        (lambda: [-1, None], 10),
        (lambda: np.full(2, np.nan), 10),
    ],
)
def test_ids_are_taken_as_trackers_give_them(bundle, tracks, effective):
    monitor = Monitor(bundle)
    for crops in np.split(PICTURES[:10], 5):
        monitor.observe_crops(crops, tracks())
    assert monitor.report().effective_frames == effective


@pytest.mark.parametrize(
    ("crops", "tracks"),
    [
        (PICTURES[0], None),
        (None, None),
        ([PICTURES[0], PICTURES[0][:0]], None),
        (PICTURES[:2], [1]),
        (PICTURES[:1], 1),
        (PICTURES[:2], np.zeros((2, 4))),
    ],
)
def test_what_does_not_fit_is_refused_and_counts_for_nothing(bundle, crops, tracks):
    monitor = Monitor(bundle)
    with pytest.raises(SightcheckError, match="pass"):
        monitor.observe_crops(crops, tracks)
    assert (monitor.report().frames, monitor.report().crops_per_frame) == (0, None)
