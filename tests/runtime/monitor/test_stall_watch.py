"""A hub's monitor whose loop stops, on a simulated clock."""

from types import SimpleNamespace

import pytest
from fashion import stream_split
from processes import wait_until

from sightcheck import api
from sightcheck.runtime.monitor import stall_watch

IMAGES = stream_split(100)[0]


@pytest.fixture
def loop(bundle, monkeypatch):
    def feed(frames, gap):
        for image in IMAGES[:frames]:
            loop.now += gap
            loop.monitor.observe(image)

    def after(seconds):
        loop.now += seconds
        count = len(reports)
        wait_until(lambda: len(reports) > count + 1)
        return reports[-1]

    reports, loop = [], SimpleNamespace(now=0, feed=feed, after=after)
    monkeypatch.setattr(stall_watch, "monotonic", lambda: loop.now)
    with api.Hub("van", report_every=0.1, on_report=reports.append) as hub:
        loop.monitor = api.Monitor(bundle, hub=hub, name="signs")
        yield loop


def test_a_steady_loop_that_stops_has_no_estimate_until_its_next_frame(loop):
    loop.feed(100, gap=1)
    assert loop.after(29).accuracy.estimate
    stalled = loop.after(2)
    assert (stalled.camera.status, stalled.accuracy.estimate, stalled.frames) == ("stalled", None, 0)
    loop.feed(1, gap=1)
    assert (loop.monitor.report().camera, loop.monitor.report().frames) == (None, 101)


def test_a_loop_that_waits_for_events_may_pause_as_it_has_before(loop):
    loop.feed(50, gap=0.1)
    assert loop.after(100).accuracy.estimate
    loop.feed(50, gap=0.1)
    assert loop.after(250).accuracy.estimate
    assert loop.after(100).camera.status == "stalled"
