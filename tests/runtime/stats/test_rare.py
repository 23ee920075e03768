import numpy as np
import pytest

from sightcheck.kernels.scenes import POSITION_COLUMNS, SCENE
from sightcheck.runtime.service.snapshot import restore, take_snapshot
from sightcheck.runtime.stats.rare_classes import RareWatch, Watched

DENT = Watched(
    name="dent",
    share=0.02,
    stated=True,
    images=500,
    recall=0.9,
    false_rate=0.001,
    clear_confidence=0.9,
    clear_share=0.5,
)
BALANCED = {"share": 0.5, "stated": False, "if_rare": True}


def watch_of(**changes):
    names = ["good", "dent"] if changes.get("if_rare") else ["dent"]
    return RareWatch([DENT.model_copy(update=changes | {"name": name}) for name in names], ["good", "dent"], True)


def feed(watch, scenes, rate, clear=0.5, false=0, frames=1, scenes_a_part=1):
    """`rate` is that of the real hits, of which a share is `clear`. No `false` one is."""
    first = watch.state.newest_scene[0] + 1
    draws = np.random.default_rng(first).random((3, scenes // scenes_a_part)).repeat(frames * scenes_a_part, 1)
    real, is_clear, mistaken = draws < np.array([[rate], [clear], [false]])
    positions = np.zeros((len(real), POSITION_COLUMNS), np.int64)
    positions[:, SCENE] = first + np.arange(len(real)) // frames
    watch.bind((real | mistaken).astype(np.int64), (real & is_clear).astype(np.float32), positions)()
    return watch.read(familiar=True).get("dent")


def test_a_collapse_raises_the_alarm_until_the_class_is_back():
    watch = watch_of()
    usual = feed(watch, 20_000, DENT.rate)
    assert (usual.alarm, usual.rate) == (False, pytest.approx(DENT.rate, abs=0.005))
    assert usual.recall.low < 0.9 < usual.recall.high
    assert watch.read(familiar=False)["dent"].recall is None
    suspect = feed(watch, 400, 0)
    assert (suspect.alarm, suspect.recall) == (False, None)
    assert feed(watch, 900, 0).alarm
    assert feed(watch, 5000, 0, false=0.1).alarm
    restore(resumed := watch_of(), take_snapshot(watch))
    assert resumed.collapsed == ("dent",)
    assert not feed(resumed, 3000, DENT.rate).alarm


def test_thin_evidence_gives_no_figure_and_a_scene_counts_once():
    thin = feed(watch_of(), 300, 0, frames=20)
    assert (thin.rate, thin.recall, thin.alarm) == (None, None, False)


def test_hits_that_are_as_many_but_unclear_give_no_recall_and_no_alarm():
    feed(watch := watch_of(), 5000, DENT.rate)
    unclear = feed(watch, 20_000, DENT.rate, clear=0.1)
    assert (unclear.recall, unclear.alarm) == (None, False)


@pytest.mark.parametrize("changes", [{}, {"false_rate": 0.05}, BALANCED])
def test_false_hits_that_outnumber_the_real_ones_hide_no_collapse(changes):
    watch = watch_of(**changes)
    assert not feed(watch, 5000, 0.02, false=0.05).alarm
    assert feed(watch, 3000, 0, false=0.05).alarm


def test_false_hits_that_cease_are_no_collapse():
    feed(watch := watch_of(false_rate=0.05), 5000, 0.02, false=0.05)
    assert not any(feed(watch, 500, 0.02).alarm for _ in range(20))


def test_a_part_that_passes_through_several_scenes_raises_no_alarm():
    watch = watch_of()
    assert not any(feed(watch, 500, 0.02, scenes_a_part=5).alarm for _ in range(60))
    assert feed(watch, 8000, 0).alarm


@pytest.mark.parametrize("changes", [{"stated": False}, BALANCED])
def test_without_a_stated_mix_the_camera_must_first_show_the_class(changes):
    feed(watch := watch_of(**changes), 5000, 0, false=0.03)
    assert not feed(watch, 20_000, 0).alarm
    watch = watch_of(**changes)
    assert not feed(watch, 5000, 0.02).alarm
    assert feed(watch, 2500, 0).alarm


def test_from_a_balanced_folder_only_a_class_that_is_rare_on_the_camera_is_watched():
    feed(watch := watch_of(**BALANCED), 3000, 0.02)
    assert list(watch.read(familiar=True)) == ["dent"]
    feed(watch := watch_of(**BALANCED), 5000, 0.4)
    feed(watch, 5000, 0)
    assert (watch.read(familiar=True), watch.collapsed) == ({}, ())
