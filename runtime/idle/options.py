"""How a user says which frames count. With nothing said, the code that tells is not even imported."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.folder_names import folder_name

if TYPE_CHECKING:
    from sightcheck.runtime.idle.background import Background

Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the picture."""


@dataclass(frozen=True)
class Counting:
    background: Path | str | None = None
    region: Region | None = None
    trigger: bool = False

    def require_all_or_none(self, cameras: Sequence[str]) -> None:
        """A camera without a subfolder takes the whole folder, which would hold the others' scenes."""
        lacking = [camera for camera in cameras if not self._subfolder(camera)]
        if 0 < len(lacking) < len(cameras):
            raise SightcheckError(
                f"{self.background} has subfolders for only some cameras: add one named {folder_name(lacking[0])}."
            )

    def _subfolder(self, camera: str | None) -> Path | None:
        if self.background is None or not camera:
            return None
        return own if (own := Path(self.background, folder_name(camera))).is_dir() else None

    def load(self, shape: Sequence[int], camera: str | None = None) -> "Background | None":
        """A camera takes the background's subfolder of its own name, if there is one."""
        if self.background is None and self.region is None:
            return None
        if self.trigger:
            raise SightcheckError("A trigger alone says which frames count: leave out --background and --region.")
        from sightcheck.runtime.idle.background import Background

        folder = None if self.background is None else Path(self.background)
        return Background(self._subfolder(camera) or folder, self.region, shape)
