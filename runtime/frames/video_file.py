"""Video files, through PyAV."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from sightcheck.runtime.common.memory import require_room_to_decode
from sightcheck.runtime.common.threads import usable_cores
from sightcheck.runtime.frames.frame import as_text
from sightcheck.runtime.frames.image_files import DECODER_BYTES, MAX_PIXELS, Unreadable, require_few_pixels
from sightcheck.runtime.frames.video_decoding import Packet, from_first_key, open_container, undecodable, video_of

NO_VIDEO = "is not a readable video or image: check that it is one, and is whole"
TIMED_PACKETS, SEARCHED_PACKETS, FAILED_READS_ALLOWED = 16, 10_000, 1000


class VideoFile:
    """Raises Unreadable unless it holds a frame."""

    def __init__(self, path: Path) -> None:
        self._path, self._decoder_bytes = path, MAX_PIXELS // 4 * DECODER_BYTES
        with self._open() as (container, stream):
            width, height = stream.codec_context.width, stream.codec_context.height
            require_few_pixels(width, height)
            self._decoder_bytes = width * height * DECODER_BYTES or self._decoder_bytes
            first = list(islice(packets := _packets(container, stream), TIMED_PACKETS))
            if not any(self._decode(stream, islice(chain(first, packets), SEARCHED_PACKETS))):
                raise Unreadable(f"{undecodable(stream)}: check that it is whole, or convert it to H.264")
            timed = _rate_by_times(first)
            # A raw stream has no times, and its average is FFmpeg's default.
            stated = float((timed and stream.average_rate) or stream.guessed_rate or 0)
            is_steady = not timed or math.isclose(stated, timed, rel_tol=0.05)
            self.rate = stated if is_steady else timed
            """Frames a second, or 0 if nothing tells. Browsers state none, and FFmpeg then guesses 1,000."""
            by_length = is_steady * round((container.duration or 0) / av.time_base * stated)
            # An MP4 that was trimmed without encoding holds more frames than it shows.
            is_trimmed = any(packet.is_discard for packet in first)
            self.stated_frames = by_length if is_trimmed else stream.frames or by_length

    def frames(self) -> Iterator[tuple[av.VideoFrame | None, float]]:
        """Each with its seconds from the start, or 0 if it has none. A damaged frame is None."""
        with self._open() as (container, stream):
            start, tick = stream.start_time or 0, float(stream.time_base or 0)
            if container.format.name == "avi" and stream.codec_context.has_b_frames:
                tick = 0  # AVI keeps only the order of decoding
            for frame in self._decode(stream, _packets(container, stream)):
                yield frame, 0.0 if frame is None or frame.pts is None else (frame.pts - start) * tick

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:
            # Absolute, because FFmpeg takes what precedes the colon of a name such as 12:00.mp4 for a protocol.
            container = open_container(str(self._path.absolute()), {})
        except av.FFmpegError as error:
            self._blame_memory()
            is_access = isinstance(error, PermissionError | FileNotFoundError)
            raise Unreadable(f"cannot be opened ({error.strerror})" if is_access else NO_VIDEO) from None
        with container:
            if container.format.name == "tty":  # FFmpeg plays a text file as a film of a terminal
                raise Unreadable(NO_VIDEO)
            stream = video_of(container)
            # Half the cores keep ahead of the model, and each further decoding thread costs time of its own.
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = min(max(1, usable_cores() // 2), 16)
            yield container, stream

    def _decode(self, stream: av.VideoStream, packets: Iterator[Packet]) -> Iterator[av.VideoFrame | None]:
        decode = stream.codec_context.decode
        for packet in packets:
            try:
                yield from decode(packet)
            except av.FFmpegError:
                self._blame_memory()
                yield None

    def _blame_memory(self) -> None:
        """A decoder that runs out of memory seems to meet damage."""
        require_room_to_decode(as_text(self._path), self._decoder_bytes)


def _packets(container: InputContainer, stream: av.VideoStream) -> Iterator[Packet]:
    def read_past_damage() -> Iterator[Packet]:
        for _ in range(FAILED_READS_ALLOWED):
            with suppress(av.FFmpegError):
                yield from container.demux(stream)
                return

    return from_first_key(read_past_damage())


def _rate_by_times(packets: Sequence[Packet]) -> float:
    times = np.unique([float(each.pts * each.time_base) for each in packets if each.pts is not None and each.time_base])
    return float(1 / np.median(np.diff(times))) if len(times) > 1 else 0.0
