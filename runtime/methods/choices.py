"""The methods that a user selects for live use. With none, no method's code is even imported."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sightcheck.runtime.methods.names import DEFAULT

if TYPE_CHECKING:
    from sightcheck.runtime.bundle import Bundle
    from sightcheck.runtime.methods.selection import Selection

REVIEW_LIMIT = 1000


@dataclass(frozen=True)
class Choices:
    estimator: str = DEFAULT
    vote: bool = False
    review: Path | str | None = None
    review_limit: int = REVIEW_LIMIT

    def load(self, bundle: "Bundle", running: "Selection | None" = None) -> "Selection | None":
        """A bundle's own calibrator and tolerance apply without being asked for."""
        methods = bundle.manifest.methods
        if self == Choices() and methods.calibrator == "temperature" and not methods.hand_off:
            return None
        from sightcheck.runtime.methods.selection import select

        selection = select(bundle, self)
        if running:
            selection.review = running.review  # one writer keeps the folder within its limit
        return selection

    @contextmanager
    def loaded(self, bundle: "Bundle", sources: Sequence[str]) -> Iterator["Selection | None"]:
        """On leaving, the review folder is complete."""
        if self.review is not None:
            from sightcheck.runtime.rolling_folder import require_outside

            require_outside(Path(self.review), "--review", sources)
        selection = self.load(bundle)
        try:
            yield selection
        finally:
            if selection:
                selection.flush()
