import belt
import cv2
import numpy as np
import pytest
from fashion import write_frames

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.idle.background import Background
from sightcheck.runtime.frames.idle.count import Idle, IdleCount
from sightcheck.runtime.service.options import RunOptions

SHAPE = (28, 28, 3)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return belt.write_background(tmp_path_factory.mktemp("line") / "empty")


def noisy(levels, rng):
    return (levels + rng.normal(0, 2, (50, 28, 28))).round().clip(0, 255).astype(np.uint8)


def empties(background, pictures):
    return np.mean([background.is_empty(cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)) for picture in pictures])


@pytest.mark.parametrize(("light", "noise"), [(1, 2), (1, 6), (0.35, 3), (3, 3)])
def test_an_empty_belt_is_told_from_a_full_one_in_any_light(folder, rng, light, noise):
    background = Background(folder, None, SHAPE)
    assert empties(background, belt.empty(200, rng, light=light, noise=noise)) >= 0.995
    assert empties(background, belt.photograph(belt.parts(200, rng, 0.5)[0], rng, light, noise)) == 0


def test_a_faint_object_counts_even_if_a_background_picture_held_one(tmp_path, rng):
    pictures = belt.empty(20, rng)
    pictures[3] = belt.photograph(belt.parts(1, rng)[0], rng)
    faint = noisy(belt.BELT + 20 * (belt.parts(50, rng, 0.5)[0] > 40), rng)
    assert empties(Background(write_frames(tmp_path, pictures), None, SHAPE), faint) == 0


@pytest.mark.parametrize("level", [0, 11, 120, 255])
def test_a_covered_lens_is_not_an_empty_belt(folder, rng, level):
    for given in (folder, None), (folder, (0, 0, 0.5, 1)), (None, (0, 0, 0.5, 1)):
        assert empties(Background(*given, SHAPE), noisy(level, rng)) == 0


def test_a_plain_belt_may_dim_but_not_go_black_or_white(tmp_path, rng, caplog):
    background = Background(write_frames(tmp_path, noisy(70, rng)), None, SHAPE)
    assert [empties(background, noisy(level, rng)) for level in (70, 20, 2, 240)] == [1, 1, 0, 0]
    assert "lens cover" in caplog.text


def test_only_the_region_decides(folder, rng):
    beside, within = np.zeros((2, 50, 28, 28))
    beside[:, 8:20, 18:] = within[:, 8:20, 4:10] = 200
    background = Background(folder, (0, 0, 0.5, 1), SHAPE)
    assert [empties(background, belt.photograph(parts, rng)) for parts in (beside, within)] == [1, 0]
    plain = Background(None, (0, 0, 0.5, 1), SHAPE)
    assert [empties(plain, noisy(40 + parts, rng)) for parts in (beside, beside + within)] == [1, 0]


def test_bad_input_is_refused(folder, tmp_path, rng):
    (tmp_path / "none").mkdir()
    full = write_frames(tmp_path / "full", belt.photograph(belt.parts(30, rng, 0.5)[0], rng))
    refusals = {
        "no folder": (tmp_path / "absent", None),
        "no images": (tmp_path / "none", None),
        "differ too much": (full, None),
        "shares of the picture": (folder, (0, 0, 14, 28)),
        "larger --region": (folder, (0, 0, 0.1, 1)),
    }
    for words, given in refusals.items():
        with pytest.raises(SightcheckError, match=words):
            Background(*given, SHAPE)
    with pytest.raises(SightcheckError, match="trigger alone"):
        RunOptions(background=folder, trigger=True)


def test_idle_frames_leave_the_count_with_age():
    count = IdleCount(60)
    count.add([Idle(step / 10, step) for step in range(-1000, 2000)])
    assert [count.recent(now) for now in (199.9, 230, 261)] == pytest.approx([600, 300, 0], abs=10)
