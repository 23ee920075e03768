"""`--overlays`: every frame's picture for `estimate`, and a bounded few for `run`."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from sightcheck.runtime.bundle import Bundle
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.image_files import decode
from sightcheck.runtime.images import Image
from sightcheck.runtime.overlays.options import Overlays
from sightcheck.runtime.results import FrameResult
from sightcheck.runtime.rolling_folder import RollingFolder, as_jpeg, digest, make_folder, require_outside
from sightcheck.runtime.sources import Frame

SaveOverlays = Callable[[str, list[Frame], list[FrameResult]], None]
"""Takes a source's name, some of its frames and their results."""
NAME_BYTES = 100


def _save_none(source: str, frames: list[Frame], results: list[FrameResult]) -> None:
    pass


def require_masks(bundle: Bundle) -> None:
    if not bundle.manifest.segmentation:
        raise SightcheckError(f"{bundle.graph.parent} holds a classifier, which has no masks: leave out --overlays.")


def _prepare(folder: Path, specs: Sequence[str]) -> None:
    require_outside(folder, _OverlayFolder.option, specs)
    make_folder(folder, _OverlayFolder.option)


def _overlay(image: Image | Path | None, result: FrameResult) -> bytes:
    picture = decode(image) if isinstance(image, Path) else image
    if picture is None or not result.maps:
        raise OSError(f"The frame {result.frame} is no longer readable")
    return as_jpeg(result.maps.overlay(picture))


def _plain(name: str) -> str:
    """The end of a name, with nothing that a system hides or reads as a path."""
    return re.sub(r"[^\w.-]+", "_", name).encode()[-NAME_BYTES:].decode(errors="ignore").lstrip("._-")


def every_overlay(folder: Path | None, bundle: Bundle, specs: Sequence[str]) -> SaveOverlays:
    """A name ends in a hash of the picture, so no file need ever be replaced."""
    if folder is None:
        return _save_none
    require_masks(bundle)
    _prepare(folder, specs)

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
    kind, option = "overlay", "--overlays"

    def encode(self, image: Image | Path, result: FrameResult) -> tuple[str, bytes]:
        return ".jpg", _overlay(image, result)


@contextmanager
def some_overlays(wanted: Overlays, specs: Sequence[str]) -> Iterator[SaveOverlays]:
    """Each source is paced by its frames' clock. On leaving, the folder is complete."""
    if wanted.folder is None:
        yield _save_none
        return
    if not wanted.every >= 0:
        raise SightcheckError(f"--overlay-every is {wanted.every}: give a number of seconds, 0 or more.")
    _prepare(wanted.folder, specs)
    folder, due = _OverlayFolder(wanted.folder, wanted.limit), dict[str, float]()

    def save(source: str, frames: list[Frame], results: list[FrameResult]) -> None:
        for frame, result in zip(frames, results, strict=True):
            if frame.time >= due.get(source, -math.inf):
                due[source] = frame.time + wanted.every
                folder.keep(replace(frame, source=source), result)

    try:
        yield save
    finally:
        folder.flush()
