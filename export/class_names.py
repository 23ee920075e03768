"""Finds a class by what users call it. Real lists hold synonyms, ids and repeated names."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable

from sightcheck.runtime.common.csv_files import loose
from sightcheck.runtime.common.folders import folder_name

WORDNET_ID = re.compile(r"n\d{8}\b")
PADDING = re.compile(r"^0+(?=\d+$)")
NUMBERED = re.compile(r" \(\d+\)$")


def tidy_name(text: str) -> str:
    """macOS stores the accents of folder names as characters of their own."""
    return unicodedata.normalize("NFC", text.strip())


def told_apart(names: list[str]) -> list[str]:
    """Reports go by name, and ImageNet has two classes called crane."""
    counts = Counter(names)
    return [f"{name} ({index})" if counts[name] > 1 else name for index, name in enumerate(names)]


def _synonyms(name: str) -> list[str]:
    """Of "n01440764 tench, Tinca tinca", each of the three, and the text without the id."""
    ids = [found[0]] if (found := WORDNET_ID.match(name)) else []
    text = NUMBERED.sub("", name.removeprefix("".join(ids))).strip(" \t,:")
    return [*ids, text, *(part.strip() for part in text.split(","))]


def _plain(name: str) -> str:
    """A spreadsheet saves the part number 007 as 7."""
    return PADDING.sub("", loose(name.replace("_", " ")))


class ClassFinder:
    def __init__(self, classes: list[str]) -> None:
        self._classes = classes
        # The strictest first: a cardigan is no Cardigan.
        self._tables: list[tuple[Callable[[str], str], dict[str, list[int]]]] = [
            (str, self._table(lambda name: [name])),
            (str, self._table(lambda name: [folder_name(name)])),
            (str, self._table(_synonyms)),
            (loose, self._table(lambda name: [loose(name)])),
            (_plain, self._table(lambda name: map(_plain, _synonyms(name)))),
            # Folders such as "0 stop" set the order of classes for a training library.
            (_plain, {_plain(f"{i + first} {name}"): [i] for first in (1, 0) for i, name in enumerate(classes)}),
        ]

    def _table(self, spellings: Callable[[str], Iterable[str]]) -> dict[str, list[int]]:
        table = defaultdict(list)
        for index, name in enumerate(self._classes):
            for spelling in set(spellings(name)):
                table[spelling].append(index)
        return table

    def named(self, label: str) -> list[int]:
        """The classes that the label could mean."""
        return next((found for form, table in self._tables if (found := table.get(form(label)))), [])

    def counted(self, label: str) -> list[int]:
        """The class whose index the label is, if any."""
        text = loose(label)
        return [int(text)] if text.isdecimal() and len(text) < 10 and int(text) < len(self._classes) else []

    def read(self, labels: Collection[str]) -> dict[str, list[int]]:
        """Each label's classes: by name, unless only indices make sense. A stray folder with a number is no class."""
        named, counted = ({label: find(label) for label in labels} for find in (self.named, self.counted))
        return counted if all(counted.values()) and not any(named.values()) else named

    def problem(self, label: str) -> str:
        """What is wrong with a label that means no class, or several."""
        if len(found := self.named(label)) > 1:
            first, second = (self._classes[index] for index in found[:2])
            if first == second:
                return "is in the class list more than once: give each class its own name"
            return f"could mean {first!r} or {second!r}: use the whole name"
        if WORDNET_ID.fullmatch(label):
            return "is a WordNet id that the class list lacks: give export's --classes the ids, in output order"
        return (
            f"is not in the class list: use names such as {self._classes[0]!r}, or only indices from 0 to "
            f"{len(self._classes) - 1}, or correct export's --classes"
        )
