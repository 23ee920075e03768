"""`--frames`: one JSON line for each scored frame."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sightcheck.runtime.common.disk import Lines, is_disk_trouble
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.tasks.frame_result import FrameResult

log = logging.getLogger(__name__)

WriteFrames = Callable[[str, list[FrameResult]], None]


@contextmanager
def frame_log(path: Path | None, lasting: bool = False, append: bool = False) -> Iterator[WriteFrames]:
    """Yields a function that takes a source's name and results. A `lasting` log outlives a full or read-only disk."""
    with ExitStack() as stack:
        lines = None
        try:
            if path:
                _require_ours(path)
                lines = Lines(stack.enter_context(path.open("ab" if append else "wb")).fileno(), path, lasting)
        except OSError as error:
            if not (lasting and is_disk_trouble(error)):
                raise
            log.warning("Cannot open %s (%s). This run's frames are not written.", path, error.strerror)

        def write(source: str, results: list[FrameResult]) -> None:
            if lines:
                lines.write("".join(_line(source, result) for result in results).encode())

        yield write


def _require_ours(path: Path) -> None:
    if path.is_file() and path.stat().st_size and not _is_frame_log(path):
        raise SightcheckError(f"{path} exists and is not a frames file: give --frames another name.")


def _is_frame_log(path: Path) -> bool:
    """A slip such as `--frames a.mp4 b.mp4` must not cost the user a video."""
    with path.open("rb") as file:
        line = file.readline(2**16)
    return line.startswith(b'{"source": ') and b'"probability": ' in line


def _line(source: str, result: FrameResult) -> str:
    fields = {
        "source": source,
        "frame": result.frame,
        "time": round(result.time, 4),
        "prediction": result.prediction,
        "class_index": result.class_index,
        "confidence": round(result.confidence, 6),
        "probability": round(result.probability, 6),
        "broken": result.broken,
    }
    if result.decision:
        fields["decision"] = result.decision
    if result.vote:
        fields["vote"] = result.vote
    return json.dumps(fields | result.detail.line_fields()) + "\n"
