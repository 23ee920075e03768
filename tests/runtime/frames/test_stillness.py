from dataclasses import replace

import cv2
import numpy as np
import pytest
from still_cameras import EVENTS, RATE, Light, patch, photograph, received

from sightcheck.demo import scenes
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.stillness import Stillness
from sightcheck.runtime.frames.video_picture import whole

FAINT = next(scenes.stills(1)).image.astype(np.float32)
SCENE, DAY, SETTLED = (2 * (FAINT - FAINT.mean()) + 110).clip(0, 255), Light(1, 2), 2 * RATE + 5
PICTURE, FRAME = SCENE.astype(np.uint8), Frame(None, 0, "")


def verdicts(views, encoder="none", light=DAY):
    """They come so fast that no answer grows too old."""
    cv2.setRNGSeed(0)
    stillness, pictures = Stillness(), map(whole, received((photograph(view, light) for view in views), encoder))
    return [stillness.is_still(cv2.resize(each, None, fx=0.7, fy=0.7), FRAME, each.shape) for each in pictures]


@pytest.mark.parametrize("encoder", ["none", "MJPEG", "H.264", "H.264, steady rate"])
def test_most_frames_of_a_still_scene_are_still(encoder):
    assert np.mean(verdicts([SCENE] * 3 * SETTLED, encoder)[SETTLED:]) > 0.5


@pytest.mark.parametrize("name", EVENTS)
def test_what_enters_or_leaves_is_inferred_at_once(name):
    *_, before, entered, _, left = verdicts([SCENE] * SETTLED + [EVENTS[name](SCENE, (70, 90), 0)] * 2 + [SCENE])
    assert (before, entered, left) == (True, False, False)


@pytest.mark.parametrize("place", [(0, 0), (187, 251), (95, 0)])
def test_an_object_at_the_edge_counts(place):
    assert not verdicts([SCENE] * SETTLED + [patch(5, 40)(SCENE, place, 0)])[-1]


def test_a_slow_mover_adds_up_and_is_not_learnt_as_noise():
    mover = patch(24, 30, speed=0.25)
    moving = verdicts([SCENE] * SETTLED + [mover(SCENE, (70, 90), age) for age in range(150)])[SETTLED:]
    pixels_between_inferences = 0.25 * np.diff(np.flatnonzero(np.logical_not([*moving, False])))
    assert pixels_between_inferences.max() <= 2


def test_noise_that_could_hide_an_object_means_inference():
    assert not any(verdicts([SCENE] * SETTLED, light=Light(1, 12)))
    assert not any(verdicts([SCENE] * SETTLED, light=Light(0.1, 3)))


def test_a_quiet_camera_heeds_what_a_noisy_one_cannot_tell():
    views = [SCENE] * SETTLED + [patch(4, 5)(SCENE, (70, 90), 0)]
    assert [verdicts(views, light=Light(1, noise))[-1] for noise in (0.3, 3)] == [False, True]


def test_an_answer_lasts_under_a_second_from_its_inference():
    stillness, times = Stillness(), [0, 0.5, 0.99, 1, 1.9, 2.1, 2]
    found = [stillness.is_still(PICTURE, Frame(None, time, ""), PICTURE.shape) for time in times]
    assert found == [False, True, True, False, True, False, False]


@pytest.mark.parametrize(
    ("frame", "shape"),
    [(replace(FRAME, tags={"aisle": "hats"}), (9, 9)), (replace(FRAME, triggered=True), (9, 9)), (FRAME, (18, 18))],
)
def test_new_tags_a_trigger_and_a_new_size_are_inferred(frame, shape):
    stillness = Stillness()
    assert [stillness.is_still(PICTURE, FRAME, (9, 9)) for _ in range(2)] == [False, True]
    assert not stillness.is_still(PICTURE, frame, shape)


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 40, 3), (33, 2, 3)])
def test_any_shape_will_do_and_the_callers_buffer_may_be_used_again(shape):
    stillness, picture = Stillness(), np.zeros(shape, np.uint8)
    assert [stillness.is_still(picture, FRAME, shape) for _ in range(2)] == [False, True]
    picture[-1, -1, 2] = 1
    assert not stillness.is_still(picture, FRAME, shape)
