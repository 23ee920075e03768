import numpy as np
import pytest

from sightcheck.export.classification.mix import LiveMix
from sightcheck.export.classification.options import ClassifierOptions
from sightcheck.runtime.common.errors import SightcheckError

CLASSES, LABELS = ["a=b", "good", "fine", "unseen"], np.repeat([0, 1, 2], [100, 300, 100])


@pytest.mark.parametrize(
    "entries",
    [
        "a=b=2%",
        {"a=b": 0.02},
        {"a=b": "2%"},
        ["a=b=2%"],
        [" a=b = 0.02 "],
        ["a=b=2 %", "good=73.5%"],
        ["a=b=4", "good=147", "fine=49"],
    ],
)
def test_ways_to_write_one_mix(entries):
    assert LiveMix(ClassifierOptions(mix=entries), CLASSES).shares(LABELS) == pytest.approx([0.02, 0.735, 0.245, 0])


@pytest.mark.parametrize(
    ("entries", "watch", "words"),
    [
        (["good"], (), "once for each"),
        (["good=0.5", "good=0.4"], (), "once for each"),
        (["god=2%"], (), "no class"),
        (["good=2"], (), "over 1"),
        (["good=1"], (), "fewer than two"),
        *(([f"good={share}"], (), "0.02 or 2%") for share in ("0,02", "nan", "-1", "")),
        (["unseen=2%"], (), "no image"),
        ([], ["unseen"], "5 images"),
    ],
)
def test_slips_are_refused(entries, watch, words):
    with pytest.raises(SightcheckError, match=words):
        LiveMix(ClassifierOptions(mix=entries, watch=watch), CLASSES).rare(LABELS)


@pytest.mark.parametrize(
    ("counts", "rare"),
    [([980, 20], [1]), ([500, 500], []), ([998, 2], []), ([900, 10, 30, 20, 25], [2, 3, 4]), (range(5, 1005), [])],
)
def test_by_default_a_class_is_rare_only_beside_dominant_ones(counts, rare):
    labels = np.repeat(np.arange(len(counts)), counts)
    assert LiveMix(ClassifierOptions(), list(map(str, range(len(counts))))).rare(labels) == rare
