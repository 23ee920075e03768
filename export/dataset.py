"""Labelled images of any task."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Self

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.bundle.manifest import Preprocessing
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.image_files import decode
from sightcheck.runtime.frames.images import Image


class Sources(tuple[Path, ...]):
    """The folders and files that `--data` names."""

    def __str__(self) -> str:
        return " and ".join(map(str, self))


@dataclass(frozen=True)
class Dataset:
    source: str
    """What messages call it."""
    folder: Path
    """The folder that every path starts with."""
    paths: list[Path]
    labels: Array
    """[images], in the task's own form."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One set of several. An image that two of them label alike counts once."""
        if len(parts) == 1:
            return parts[0]
        firsts, kept = dict[Path, tuple[Self, int]](), []
        for part in parts:
            for row, path in enumerate(part.paths):
                other, its_row = firsts.setdefault(path.resolve(), (part, row))
                if other is part:
                    kept.append((part, row))
                elif not np.array_equal(other.labels[its_row], part.labels[row]):
                    raise SightcheckError(f"{other.source} and {part.source} both label {path}: keep one of them.")
        return replace(
            parts[0],
            source=" and ".join(part.source for part in parts),
            folder=Path(os.path.commonpath([part.folder.absolute() for part in parts])),
            paths=[part.paths[row].absolute() for part, row in kept],
            labels=np.concatenate([part.labels[row : row + 1] for part, row in kept]),
        )

    def taken(self, rows: Iterable[int]) -> Self:
        rows = list(rows)
        return replace(self, paths=[self.paths[row] for row in rows], labels=self.labels[rows])

    def thinned(self, count: int) -> Self:
        """At most `count` images, evenly spread."""
        return self.taken(even_rows(len(self.paths), count))

    def truth(self, row: int, picture_shape: tuple[int, ...], preprocessing: Preprocessing) -> Any:
        """A row's label, as it applies to the model's input."""
        return self.labels[row]

    def example(self, row: int, preprocessing: Preprocessing) -> tuple[Image, Any] | None:
        """A row's picture as the model's input, with its `truth`. None if it is unreadable."""
        if (picture := decode(self.paths[row])) is None:
            return None
        preprocessing.framing.fit_into(image := np.empty(preprocessing.shape, np.uint8), picture)
        return image, self.truth(row, picture.shape, preprocessing)

    def examples(self, preprocessing: Preprocessing) -> dict[int, tuple[Image, Any]]:
        """The `example` of each readable row."""
        return {row: pair for row in range(len(self.paths)) if (pair := self.example(row, preprocessing))}


def even_rows(length: int, count: int) -> Array:
    return np.linspace(0, length - 1, min(length, count)).round().astype(np.intp)
