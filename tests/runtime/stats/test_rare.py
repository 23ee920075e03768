import numpy as np
import pytest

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
    sure_confidence=0,
    sure_rate=0.018,
)


def watch_of(**changes):
    return RareWatch([DENT.model_copy(update=changes)], ["good", "dent"], rolling=True)


def feed(watch, scenes, rate, clear=0.5, repeats=1):
    rng = np.random.default_rng(0)
    answers = (np.repeat(rng.random(scenes) < share, repeats) for share in (rate, clear))
    watch.observe(next(answers).astype(int), next(answers) * 1.0, np.tile(np.arange(repeats) + 1, scenes))
    return watch.read(familiar=True)["dent"]


def test_a_collapse_raises_the_alarm_until_the_class_is_back():
    watch = watch_of()
    usual = feed(watch, 20_000, DENT.rate)
    assert (usual.alarm, usual.rate) == (False, pytest.approx(DENT.rate, abs=0.004))
    assert usual.recall.low < 0.9 < usual.recall.high
    assert watch.read(familiar=False)["dent"].recall is None
    suspect = feed(watch, 400, 0)
    assert (suspect.alarm, suspect.recall) == (False, None)
    assert feed(watch, 700, 0).alarm
    assert feed(watch, 5000, 0).alarm
    assert not feed(watch, 3000, DENT.rate).alarm


def test_thin_evidence_gives_no_figure_and_a_scene_counts_once():
    thin = feed(watch_of(), 300, 0, repeats=20)
    assert (thin.rate, thin.recall, thin.alarm) == (None, None, False)


def test_hits_that_are_as_many_but_unclear_give_no_recall():
    assert feed(watch_of(), 5000, DENT.rate, clear=0.1).recall is None


def test_doubtful_false_hits_do_not_hide_a_collapse():
    watch = watch_of(false_rate=0.03, sure_confidence=0.8)
    assert not feed(watch, 5000, 0.05, clear=0.4).alarm
    assert feed(watch, 1500, 0.03, clear=0.02).alarm


@pytest.mark.parametrize("share", [0.02, 0.5])
def test_without_a_stated_mix_the_camera_must_first_show_the_class(share):
    assert not feed(watch_of(stated=False, sure_rate=share), 5000, 0).alarm
    watch = watch_of(stated=False, sure_rate=share)
    assert not feed(watch, 5000, 0.02).alarm
    assert feed(watch, 1500, 0).alarm
