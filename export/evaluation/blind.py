"""Takes a labelled set through the oracle and the estimators without showing them a label."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from sightcheck.export.dataset import Dataset
from sightcheck.export.evaluation.fingerprints import EXTRA, Fingerprints, count_copies, take_fingerprints
from sightcheck.export.evaluation.marking import Marker
from sightcheck.export.evaluation.results import Evaluation, Versus
from sightcheck.runtime.backends.batch import Batch, infer_all
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.frame import Frame, as_text
from sightcheck.runtime.frames.image_files import Unreadable, read_content
from sightcheck.runtime.frames.tags import read_tags
from sightcheck.runtime.oracle.monitored_stream import MonitoredStream
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.session.options import ModelOptions

log = logging.getLogger(__name__)


def in_blind_order(dataset: Dataset) -> Dataset:
    """Class by class, the oracle's context would give the labels away. This order ignores which folder holds a file."""

    def key(path: Path) -> bytes:
        digest = hashlib.sha256(as_text(path.name).encode())
        with suppress(Unreadable):  # it is counted as unreadable later
            digest.update(read_content(path))
        return digest.digest()

    return dataset.taken(sorted(range(len(dataset.paths)), key=lambda row: key(dataset.paths[row])))


class BlindTrial:
    def __init__(self, folder: Path, device: Path | str | None = None) -> None:
        self.model = LoadedModel.open(folder, ModelOptions(device=device), every_method=True)
        self.bundle, self.backend = self.model.bundle, self.model.backend
        if not self.bundle.task.has_estimate:
            raise SightcheckError(f"{folder} was made without labels: export its model with --data, and evaluate that.")
        self._known = self.bundle.extra_tables(EXTRA, Fingerprints) if self.bundle.holds(EXTRA) else None
        if self._known is None:
            log.warning("Overlap with the calibration images could not be checked: export this older bundle again.")

    def frames(self, dataset: Dataset) -> Iterator[Frame]:
        """Each frame's time is its row."""
        folder, paths = dataset.folder, dataset.paths
        tags = read_tags(folder, paths, self.bundle.manifest.rules)
        names = (path.relative_to(folder).as_posix() for path in paths)
        return (Frame(paths[row], row, "", tags.get(name, {})) for row, name in enumerate(names))

    def infer(self, frames: Iterable[Frame], prepared: bool = False) -> Iterator[Batch]:
        return infer_all(self.backend, frames, with_logits=True, prepared=prepared)

    def mark(
        self, dataset: Dataset, marker: Marker, stream: MonitoredStream, progress: Callable[[int, int], None]
    ) -> Iterator[Batch]:
        """Each batch, once the stream and the marker have seen it."""
        done = 0
        with threadpool_limits(1):  # the methods' matrices are small, and idle BLAS threads would spin beside inference
            for batch in self.infer(self.frames(dataset)):
                if results := stream.observe(batch):
                    marker.add([int(frame.time) for frame in batch.frames], batch, results)
                yield batch
                done += len(batch.frames) + len(batch.unreadable)
                progress(done, len(dataset.paths))

    def run(
        self,
        dataset: Dataset,
        marker: Marker,
        first: Marker,
        progress: Callable[[int, int], None],
        against: Callable[[Marker], Versus] | None = None,
    ) -> Evaluation:
        name, stream = as_text(dataset.source), self.model.new_stream(with_approved=False)
        batches = self.mark(dataset, marker, stream, progress)
        prints = [take_fingerprints(batch.outputs.image_stats[: len(batch.frames)]).rows for batch in batches]

        report = stream.report()
        if not report.frames:
            raise SightcheckError(f"No image in {name} is readable: check that the files are whole.")
        overlap = None if self._known is None else count_copies(Fingerprints(np.concatenate(prints)), self._known)
        if overlap:
            log.warning(
                "%s overlaps the calibration images (%d of %d): remove the copies.", name, overlap, report.frames
            )
        return marker.result_type(
            data=name,
            model=report.model,
            task=report.task,
            frames=report.frames,
            unreadable=report.since_last.unreadable,
            estimates=stream.estimates(),
            monitor=report.accuracy,
            shift=report.shift,
            overlap=overlap,
            **marker.marks(report, first),
            against=against(marker) if against else None,
        )
