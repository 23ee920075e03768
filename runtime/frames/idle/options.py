"""The options that say which frames count."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.folders import folder_name
from sightcheck.runtime.common.options import Help, Options
from sightcheck.runtime.frames.region import Region


class IdleOptions(Options):
    heading = "Empty frames"

    background: Annotated[Path | None, Help("Pictures of the empty scene. Frames like them are idle.", "DIR")] = None
    region: Annotated[
        Region | None, Help("Frames are idle while this part, in shares, is empty.", "LEFT TOP RIGHT BOTTOM")
    ] = None

    def background_of(self, camera: str | None) -> Path | None:
        """The background's subfolder of the camera's name, or else the whole folder."""
        own = self.background / folder_name(camera) if self.background and camera else None
        return own if own and own.is_dir() else self.background

    def require_all_or_none(self, cameras: Sequence[str]) -> None:
        """A camera without a subfolder takes the whole folder, which would hold the others' scenes."""
        lacking = [camera for camera in cameras if self.background_of(camera) == self.background]
        if 0 < len(lacking) < len(cameras):
            raise SightcheckError(
                f"{self.background} has subfolders for only some cameras: add one named {folder_name(lacking[0])}."
            )
