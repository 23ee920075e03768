"""Keeps a data set's training images out: a model has memorised them, and they would flatter it."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

log = logging.getLogger(__name__)

Member = TypeVar("Member")

TRAINING, VALIDATION, TEST, UNNAMED = "training", "validation", "test", "other"
SPLIT_NAME = re.compile(
    r"(?:.*[ _.-])?(?:(?P<training>train(?:ing|val)?)|(?P<validation>val(?:id|idation)?)|(?P<test>test(?:ing)?))"
    r"(?:[ _-]?(?:\d|data|set|split|list|im(?:age|g)s?|frames|labels|annotations|aug(?:mented)?))*[ _-]?",
    re.IGNORECASE,
)


def split_named(names: Iterable[str]) -> str:
    """By the last of a path's names that speaks of one, such as `valid`, `obj_train_data` or `instances_val2017`."""
    splits = [str(found.lastgroup) for name in names if (found := SPLIT_NAME.fullmatch(name))]
    return splits[-1] if splits else UNNAMED


def split_of(file: Path, root: Path) -> str:
    """An image's own name says nothing: it may show a train."""
    names = [root.name, *file.parent.relative_to(root).parts]
    return split_named([*names, *file.name.split(".")] if file.suffix.lower() == ".json" else names)


def own_split(file: Path, root: Path) -> str:
    """Of a file of labels, whatever the whole set is called."""
    return split_named(file.relative_to(root).with_suffix("").parts)


def by_split(files: Iterable[Path], root: Path) -> dict[str, list[Path]]:
    splits = defaultdict(list)
    for file in files:
        splits[split_of(file, root)].append(file)
    return splits


def held_out(splits: Mapping[str, Collection[Member]], source: Path) -> list[Member]:
    """The files of one split that was not trained on, so that a test split is left for `evaluate`."""
    others = [name for name in (VALIDATION, TEST, UNNAMED) if splits.get(name)]
    if not (trained := set(splits.get(TRAINING, ()))):
        if {VALIDATION, TEST} <= set(others):
            log.info("Leaving out the test images of %s.", source)
            others.remove(TEST)
        return [file for name in others for file in splits[name]]
    for name in others:
        if unseen := [file for file in splits[name] if file not in trained]:
            log.info("Taking the %s images of %s, and leaving out its training images.", name, source)
            return unseen
    log.warning(
        "All that %s holds is marked for training. If the model was trained on these images, every figure will be too "
        "high: give images that it has not seen.",
        source,
    )
    return list(splits[others[0]] if others else trained)
