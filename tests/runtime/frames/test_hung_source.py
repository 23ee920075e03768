import threading
import time

import numpy as np
import pytest
from processes import wait_until

from sightcheck.runtime.frames import live_source

pytestmark = pytest.mark.slow


class Driver:
    """In OpenCV's place. Each connection does the next thing in the plan, and the last one ever after."""

    def __init__(self, *plan):
        self.plan, self.released, self.connections = plan, threading.Event(), 0

    def open(self, _):
        self.connections += 1
        return Connection(self.plan[min(self.connections, len(self.plan)) - 1], self.released)


class Connection:
    def __init__(self, conduct, released):
        self.conduct, self.released, self.reads = conduct, released, 0

    def read(self):
        self.reads += 1
        if self.conduct == "hangs" or (self.conduct == "works once" and self.reads > 1):
            self.released.wait()
        time.sleep(0.001)
        return self.conduct != "absent", np.zeros((8, 8, 3), np.uint8)

    def release(self):
        pass


@pytest.fixture
def camera(monkeypatch, request):
    driver = Driver(*request.param)
    for name, value in {"HUNG_SECONDS": 0.4, "FIRST_RETRY_SECONDS": 0.01, "LONGEST_RETRY_SECONDS": 0.01}.items():
        monkeypatch.setattr(live_source, name, value)
    monkeypatch.setattr(live_source, "_open_camera", driver.open)
    with live_source.LiveSource("0") as source:
        yield source, driver
        driver.released.set()


@pytest.mark.parametrize("camera", [("hangs", "works")], indirect=True)
def test_a_hung_read_is_left_behind(camera):
    source, _ = camera
    wait_until(lambda: not source.is_stuck() and source.next_frame(0))


@pytest.mark.parametrize("camera", [("hangs", "absent")], indirect=True)
def test_a_hung_read_that_holds_the_camera_asks_for_a_restart_until_it_returns(camera):
    source, driver = camera
    wait_until(source.is_stuck)
    driver.released.set()
    wait_until(lambda: not source.is_stuck())


@pytest.mark.parametrize("camera", [("works once",)], indirect=True)
def test_hung_threads_do_not_pile_up(camera):
    source, driver = camera
    wait_until(source.is_stuck)
    assert driver.connections <= live_source.MOST_HUNG_THREADS + 1


@pytest.mark.parametrize("camera", [("absent",)], indirect=True)
def test_an_absent_camera_never_asks_for_a_restart(camera):
    source, driver = camera
    while driver.connections < 25:  # for longer than two hangs
        assert not source.is_stuck()
        time.sleep(0.01)
