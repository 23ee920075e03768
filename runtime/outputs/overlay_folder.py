"""`--overlays`: every frame's picture for `estimate`, and a bounded few for `run`."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.image_files import image_of
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.frames.video_picture import Pixels
from sightcheck.runtime.outputs.options import PacedOutputOptions
from sightcheck.runtime.outputs.rolling_folder import RollingFolder, as_jpeg, digest, make_folder, require_outside
from sightcheck.runtime.tasks.frame_result import FrameResult

SaveOverlays = Callable[[str, list[Frame], list[FrameResult]], None]
"""Takes a source's name, some of its frames and their results."""
OPTION, NAME_BYTES = "--overlays", 100


def require_drawing(bundle: Bundle) -> None:
    if not bundle.task.draws:
        raise SightcheckError(
            f"{bundle.graph.parent} holds a {bundle.task.noun}, which has nothing to draw: leave out --overlays."
        )


def _overlay(image: Pixels | Path | None, result: FrameResult) -> bytes:
    picture = image_of(image)
    if picture is None:
        raise OSError(f"The frame {result.frame} is no longer readable")
    return as_jpeg(result.detail.overlay(picture))


def _plain(name: str) -> str:
    """The end of a name, with nothing that a system hides or reads as a path."""
    return re.sub(r"[^\w.-]+", "_", name).encode()[-NAME_BYTES:].decode(errors="ignore").lstrip("._-")


def every_overlay(folder: Path | None, bundle: Bundle, specs: Sequence[str]) -> SaveOverlays:
    """A name ends in a hash of the picture, so no file need ever be replaced."""
    if folder is None:
        return lambda *_: None
    require_drawing(bundle)
    require_outside(folder, OPTION, specs)
    make_folder(folder, OPTION)

    def save(source: str, frames: list[Frame], results: list[FrameResult]) -> None:
        for frame, result in zip(frames, results, strict=True):
            content, name = _overlay(frame.image, result), frame.name.zfill(6) if frame.name.isdigit() else frame.name
            parts = _plain(source), _plain(name), digest(content, f"{source}/{name}".encode())
            path = folder / f"{'-'.join(filter(None, parts))}.jpg"
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                try:
                    path.write_bytes(content)
                except BaseException:  # half a picture would stand in for the whole one next time
                    path.unlink()
                    raise

    return save


class _OverlayFolder(RollingFolder):
    kind, option = "overlay", OPTION

    def encode(self, image: Image | Path, result: FrameResult) -> tuple[str, bytes]:
        return ".jpg", _overlay(image, result)


@contextmanager
def some_overlays(wanted: PacedOutputOptions, specs: Sequence[str]) -> Iterator[SaveOverlays]:
    """Each source is paced by its frames' clock. On leaving, the folder is complete."""
    if wanted.overlays is None:
        yield lambda *_: None
        return
    if not wanted.overlay_every >= 0:
        raise SightcheckError(f"--overlay-every is {wanted.overlay_every}: give a number of seconds, 0 or more.")
    require_outside(wanted.overlays, OPTION, specs)
    folder, due = _OverlayFolder(wanted.overlays, wanted.overlay_limit), dict[str, float]()

    def save(source: str, frames: list[Frame], results: list[FrameResult]) -> None:
        for frame, result in zip(frames, results, strict=True):
            if frame.time >= due.get(source, -math.inf):
                due[source] = frame.time + wanted.overlay_every
                folder.keep(replace(frame, source=source), result)

    try:
        yield save
    finally:
        folder.flush()
