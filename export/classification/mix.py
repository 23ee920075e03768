"""The live class mix, as the user states it, and the rare classes that a device is to watch."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from sightcheck.export.class_names import tidy_name
from sightcheck.export.classification.inference import LabelledOutputs
from sightcheck.export.classification.options import ClassifierOptions, Mix
from sightcheck.export.fitting.near_duplicates import effective_count
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.wilson import wilson
from sightcheck.runtime.stats.rare_classes import Watched

RARE_SHARE, ALL_RARE_SHARE = 0.05, 0.1
"""A class is rare under the first, unless all such classes together pass the second, as those of a large model do."""
MOST_BY_DEFAULT, MOST_NAMED = 3, 16
LEAST_IMAGES = 5
FEW_CLASSES = 5
"""A model of so few may inspect parts, and its folder is often balanced. With more, a camera's mix comes and goes."""


class LiveMix:
    def __init__(self, options: ClassifierOptions, classes: list[str]) -> None:
        self.stated, self.watch, self.classes = _by_class(options.mix), options.watch, classes
        """`stated` holds a share for some classes, or any amounts for all."""

    def shares(self, labels: Array) -> Array:
        """[classes]: the live shares. Classes that are left out divide the rest as they do in the folder."""
        counts, shares = np.bincount(labels, minlength=len(self.classes)), np.full(len(self.classes), np.nan)
        for name, share in self.stated.items():
            shares[_index(name, self.classes, "--mix")] = _number(name, share)
        left_out, rest = np.isnan(shares), 1 - np.nansum(shares)
        if counts[left_out].any() and rest < -1e-6:
            raise SightcheckError(
                "The shares of --mix add up to over 1: write them as 0.02 or 2%, or name every class."
            )
        shares[left_out] = max(rest, 0) * counts[left_out] / max(counts[left_out].sum(), 1)
        if np.count_nonzero(shares > 1e-9) < 2 and self.stated:
            raise SightcheckError("--mix leaves fewer than two classes: give a share above 0 to each that can occur.")
        for index in np.flatnonzero((shares > 0) & (counts == 0)):
            raise SightcheckError(f"--mix expects {self.classes[index]!r}, of which --data has no image: add some.")
        return np.asarray(shares / shares.sum())

    def weights(self, labels: Array) -> Array | None:
        """[images]: how much each counts, adding up to 1. None unless a mix is stated."""
        return self.shares(labels)[labels] / np.bincount(labels)[labels] if self.stated else None

    def rare(self, labels: Array) -> list[int]:
        """The named classes, and the commonest of the rare ones."""
        shares, counts = self.shares(labels), np.bincount(labels, minlength=len(self.classes))
        usable = (counts >= LEAST_IMAGES) & (shares > 0) & (counts < counts.sum())
        named = [_index(name, self.classes, "--watch") for name in self.watch]
        if len(named) > MOST_NAMED:
            raise SightcheckError(f"--watch names {len(named)} classes: name at most {MOST_NAMED}.")
        for name in (self.classes[index] for index in named if not usable[index]):
            raise SightcheckError(
                f"To watch {name!r}, give it {LEAST_IMAGES} images or more in --data, and a share above 0."
            )
        rare = (shares < RARE_SHARE) & (shares[shares < RARE_SHARE].sum() <= ALL_RARE_SHARE) & usable
        by_default = sorted(np.flatnonzero(rare).tolist(), key=lambda index: -shares[index])[:MOST_BY_DEFAULT]
        return sorted({*named, *by_default})

    def measure(self, clean: LabelledOutputs, temperature: float) -> dict[str, Any]:
        """The fields of `Measured` that depend on the mix."""
        fields = {"errors": int((~clean.right).sum()), "watched": self._measure_rare(clean, temperature)}
        if (weights := self.weights(clean.labels)) is None:
            return fields
        error, mix = float(weights @ ~clean.right), self.shares(clean.labels).tolist()
        most_error = wilson(error, effective_count(clean.scenes, weights))[1]
        return fields | {"errors": error * len(weights), "most_error": most_error, "mix": mix}

    def _measure_rare(self, clean: LabelledOutputs, temperature: float) -> list[Watched]:
        labels, logits, watched = clean.labels, clean.outputs.logits, []
        shares = self.shares(labels)
        weights = shares[labels] / np.bincount(labels)[labels]
        rare, counts = self.rare(labels), np.bincount(labels)
        if_rare = not (rare or self.stated) and len(self.classes) <= FEW_CLASSES
        for index in np.flatnonzero(counts >= LEAST_IMAGES).tolist() if if_rare else rare:
            own, predicted = labels == index, logits.argmax(1) == index
            if own.all() or not (own & predicted).any():
                continue
            # A little lower, so that a device's float32 reaches a threshold that is one of these.
            confidence = softmax(logits / temperature, axis=1)[:, index].astype(float) - 1e-6
            clear = float(np.median(confidence[own & predicted]))
            watched.append(
                Watched(
                    name=self.classes[index],
                    share=shares[index],
                    stated=bool(self.stated),
                    images=round(effective_count(clean.scenes[own])),
                    recall=predicted[own].mean(),
                    false_rate=weights[predicted & ~own].sum(),
                    clear_confidence=clear,
                    clear_share=np.mean(confidence[own & predicted] >= clear),
                    false_clear_rate=np.average((predicted & (confidence >= clear))[~own], weights=weights[~own]),
                    if_rare=if_rare,
                )
            )
        return watched

    def advise(self, watched: list[Watched]) -> list[str]:
        names = {each.name for each in watched}
        never = [name for name in self.watch if tidy_name(name) not in names]
        return [f"The model finds no image of {name!r}, so it cannot be watched." for name in never] + [
            f"Even the surest predictions of {each.name!r} are mostly false at its share of {each.share:.1%}, so its "
            "rate alarm will be slow to tell if the real ones are missed. Audit its recall."
            for each in watched
            if each.false_clear_rate > each.share * each.recall * each.clear_share
        ]


def describe_watched(watched: list[Watched]) -> str:
    if not watched:
        return "no class, so nothing tells if a rare one is no longer found: name it with --watch CLASS"
    if watched[0].if_rare:
        return (
            f"whichever of {', '.join(each.name for each in watched)} a camera shows to be rare. "
            "To watch one from the first frame, and for its recall, state its share: --mix CLASS=2%"
        )
    return ", ".join(f"{each.name} ({each.share:.1%} of frames, recall {each.recall:.1%})" for each in watched)


def draw_evenly(weights: Array, count: int) -> Array:
    """Draws `count` rows, each as often as its weight says."""
    return np.asarray(weights.cumsum().searchsorted((np.arange(count) + 0.5) / count * weights.sum()))


def _by_class(mix: Mix) -> Mapping[str, float | str]:
    if isinstance(mix, Mapping):
        return mix
    shares = {}
    for entry in mix:
        name, equals, share = entry.rpartition("=")
        if not equals or name.strip() in shares:
            raise SightcheckError(f"--mix has {entry!r}: give it once for each class, as in --mix defect=2%.")
        shares[name.strip()] = share
    return shares


def _index(name: str, classes: list[str], option: str) -> int:
    if (name := tidy_name(name)) not in classes:
        raise SightcheckError(f"{option} names {name!r}, which is no class: spell it as in the class list.")
    return classes.index(name)


def _number(name: str, share: float | str) -> float:
    text = str(share).strip()
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise SightcheckError(f"--mix gives {name!r} the share {text!r}: write it as 0.02 or 2%.")
    return number
