"""A detector's part in `evaluate`."""

from pathlib import Path

from sightcheck.export.dataset import Dataset
from sightcheck.export.evaluation.marking import Marker
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.common.errors import SightcheckError


class BoxMarker(Marker):
    @staticmethod
    def read(bundle: Bundle, source: Path) -> Dataset:
        raise SightcheckError("`evaluate` does not take a detector: use `estimate`.")
