"""A fixed camera at two frames a second, with the demo's detector, on a simulated clock."""

import cv2
import numpy as np
import pytest
from vehicle import Engine

from sightcheck import api
from sightcheck.demo import scenes
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.bundle.open_backend import open_backend
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.messages import report
from sightcheck.runtime.oracle.monitored_stream import MonitoredStream
from sightcheck.runtime.service.snapshot import restore, take_snapshot
from sightcheck.runtime.stats.window_limits import WindowLimits
from sightcheck.runtime.tasks.detection import blindness
from sightcheck.runtime.tasks.detection.mends import MENDS, mend
from sightcheck.runtime.tasks.detection.places import Places

RATE = 2
BUSY = [scene.image for scene in scenes.video(303, seed=2)][::3]
EMPTY = [scene.image for scene in scenes.video(21, seed=2, items=0)]
PARKED = [BUSY[0] | noise for noise in np.random.default_rng(0).integers(0, 2, (7, *BUSY[0].shape), np.uint8)]
WINDY = [np.roll(image, round(3 * np.sin(2 * number)), 1) for number, image in enumerate(EMPTY)]


def washed_out(images):
    """The model finds nothing in them. It takes over a minute for the view to be called veiled."""
    return [np.uint8(0.3 * image + 100) for image in images]


class Camera:
    def __init__(self, bundle, size=1):
        self.bundle, self.frames = load_bundle(bundle), 0
        self.batch = Batch(open_backend(self.bundle, "cpu", Cores()), size)
        self.stream = MonitoredStream(self.bundle, "cpu", WindowLimits())

    def film(self, seconds, images):
        """Returns the causes of trouble that were seen."""
        causes, count = set(), seconds * RATE
        frames = [Frame(images[each % len(images)], (self.frames + each) / RATE, "") for each in range(count)]
        for first in range(0, count, self.batch.size):
            self.stream.observe(self.batch.infer(frames[first : first + self.batch.size]), with_results=False)
            causes |= {trouble.cause} if (trouble := self.stream.trouble.worst) else set()
        self.frames += count
        return causes

    @property
    def report(self):
        return self.stream.report(self.frames / RATE)


@pytest.fixture
def mended(monkeypatch):
    """Has an entry for each further inference."""
    calls = []
    monkeypatch.setattr(blindness, "mend", lambda *given: calls.append(given[1]) or mend(*given))
    return calls


@pytest.mark.parametrize("scene", [BUSY, PARKED], ids=["passing", "parked"])
def test_a_blinded_detector_is_trouble_until_it_sees_again(detector_bundle, scene):
    camera = Camera(detector_bundle)
    assert camera.film(30, scene) == set()
    assert camera.film(50, washed_out(scene)) == {"blinded"}
    camera.film(100, washed_out(scene))
    assert camera.report.accuracy.estimate < 0.2
    camera.film(60, scene)
    assert not camera.stream.oracle.is_blind


def test_a_camera_that_starts_blinded_is_trouble_and_an_empty_scene_does_not_end_it(detector_bundle):
    camera = Camera(detector_bundle)
    assert camera.film(60, washed_out(BUSY))
    camera.film(120, washed_out(EMPTY))
    assert camera.stream.oracle.is_blind


def test_a_mended_camera_clears_though_nothing_passes(detector_bundle):
    (camera := Camera(detector_bundle)).film(30, BUSY)
    assert camera.film(50, washed_out(BUSY)) == {"blinded"}
    camera.film(30, EMPTY)
    assert not camera.stream.oracle.is_blind


def test_a_poor_picture_in_which_nothing_moves_is_no_loss_and_costs_no_inference(detector_bundle, mended):
    camera = Camera(detector_bundle)
    assert camera.film(240, [np.uint8(0.6 * image + 120) for image in EMPTY]) == set()
    assert camera.report.accuracy.estimate is None
    assert mended == []


def test_movement_without_objects_is_tested_seldom_and_is_no_trouble(detector_bundle, mended):
    camera = Camera(detector_bundle)
    assert camera.film(30, BUSY) | camera.film(150, WINDY) == set()
    assert 0 < len(mended) <= 180 / blindness.TEST_SECONDS


def test_neither_batches_nor_a_restart_change_the_finding(detector_bundle):
    whole, resumed = Camera(detector_bundle), Camera(detector_bundle, size=5)
    for camera in whole, resumed:
        camera.film(30, BUSY)
        camera.film(20, washed_out(BUSY))
    snapshot, resumed.stream = take_snapshot(resumed.stream), MonitoredStream(resumed.bundle, "cpu", WindowLimits())
    restore(resumed.stream, snapshot)
    for camera in whole, resumed:
        assert camera.film(30, washed_out(BUSY)) == {"blinded"}
    assert resumed.report.accuracy.estimate == pytest.approx(whole.report.accuracy.estimate, abs=1e-3)


def test_a_blinded_detector_stays_trouble_while_its_camera_starts_again(detector_bundle):
    (camera := Camera(detector_bundle)).film(30, BUSY)
    assert camera.film(50, washed_out(BUSY)) == {"blinded"}
    trouble = camera.report.trouble
    camera.stream.see(report.Camera(status="starting", size=None, frame_rate=None))
    assert camera.report.trouble == trouble


def test_the_users_own_engine_is_not_tested(detector_bundle, mended):
    monitor, engine = api.Monitor(detector_bundle, engine="mine"), Engine(detector_bundle)
    for number, image in enumerate(washed_out(BUSY)):
        monitor.observe(image, time=number / RATE, outputs=engine(image))
    assert mended == []


@pytest.mark.parametrize("noise", [0, 5, 12])
def test_what_has_come_shows_through_noise_and_what_has_left_does_not(noise):
    rng, places, area = np.random.default_rng(noise), Places(), np.s_[0 : scenes.HEIGHT, 0 : scenes.WIDTH]
    boxes = np.array([[20, 40, 60, 100], [150, 90, 190, 150]])

    def look(*shown):
        image = EMPTY[0].copy()
        for left, top, right, bottom in shown:
            image[top:bottom, left:right] = 240
        places.look(np.uint8((image + rng.normal(0, noise, image.shape)).clip(0, 255)), area)

    look(), look()
    assert places.is_deserted
    look(boxes[0]), look(boxes[1])
    assert (places.count(boxes[:1]), places.count(boxes[1:])) == (0, 1)
    assert places.are_explained_by(boxes[1:]) and not places.are_explained_by(boxes[:1])


@pytest.mark.parametrize("kind", range(len(MENDS)))
def test_a_mend_removes_noise_and_restores_contrast(kind):
    clean = cv2.resize(BUSY[0], None, fx=2.5, fy=2.5)
    spoilt = np.uint8((0.3 * clean + 90 + np.random.default_rng(0).normal(0, 12, clean.shape)).clip(0, 255))
    usual, result = clean.mean(2), mend(spoilt, kind, clean.mean(2).std() / 255).mean(2)
    assert (
        np.corrcoef(usual.ravel(), result.ravel())[0, 1]
        > 0.9
        > np.corrcoef(usual.ravel(), spoilt.mean(2).ravel())[0, 1]
    )
    assert result.std() == pytest.approx(usual.std(), rel=0.3)
