"""Labelled images of any task."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Self

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.bundle.manifest import Preprocessing
from sightcheck.runtime.frames.image_files import decode
from sightcheck.runtime.frames.images import Image


@dataclass(frozen=True)
class Dataset:
    source: Path
    """A folder or a CSV file."""
    paths: list[Path]
    labels: Array
    """[images], in the task's own form."""

    @property
    def folder(self) -> Path:
        """The folder that every path starts with."""
        return self.source.parent if self.source.is_file() else self.source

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
