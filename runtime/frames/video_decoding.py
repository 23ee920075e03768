"""What video files and network cameras share of PyAV, and the decoding of a live stream."""

import time
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.frame import PictureType

from sightcheck.runtime.common.memory import lacks_memory
from sightcheck.runtime.common.threads import usable_cores
from sightcheck.runtime.frames.image_files import MAX_PIXELS, Unreadable
from sightcheck.runtime.frames.video_picture import Pixels, picture_of

if TYPE_CHECKING:
    Packet: TypeAlias = av.Packet[av.VideoStream]
else:
    Packet = av.Packet

FIRST_FRAME_SECONDS = 30.0
"""Longer than cameras wait between key frames."""
BUSY_SHARE, BUSY_SECONDS, MOST_THREADS = 0.8, 3.0, 4


def open_container(source: Any, options: dict[str, str], **settings: Any) -> InputContainer:
    if int(av.__version__.partition(".")[0]) < 19:  # it would refuse a title that is not UTF-8
        settings["metadata_errors"] = "replace"
    return cast(InputContainer, av.open(source, "r", options=options | _few_pixels(), **settings))


def _few_pixels() -> dict[str, str]:
    return {"max_pixels": str(MAX_PIXELS)}


def video_of(container: InputContainer) -> av.VideoStream:
    films = (each for each in container.streams.video if Disposition.attached_pic not in each.disposition)
    if not (stream := next(films, None)):
        sound = [each.codec_context.name for each in container.streams.audio if each.codec_context]
        raise Unreadable(f"holds only {sound[0]} sound: give a video" if sound else "holds no video: give one")
    if not stream.codec_context:
        raise Unreadable("holds video of a codec that FFmpeg does not know: choose H.264, without encryption")
    stream.codec_context.options = _few_pixels()
    return stream


def undecodable(stream: av.VideoStream) -> str:
    return f"holds {stream.codec_context.codec.canonical_name} video, of which no frame can be decoded"


def from_first_key(packets: Iterable[Packet]) -> Iterator[Packet]:
    """Earlier ones build on frames that never came, and some decoders would show them on grey."""
    return dropwhile(lambda packet: not packet.is_keyframe, packets)


def is_predicted(frame: av.VideoFrame) -> bool:
    return frame.pict_type in (PictureType.P, PictureType.B)


def pixels_of(frame: av.VideoFrame) -> Pixels:
    try:
        return picture_of(frame)
    except av.FFmpegError as error:
        if lacks_memory(error):
            raise
        form = f"{frame.format.name} with colour matrix {frame.colorspace}"
        raise Unreadable(f"holds {form}, which FFmpeg cannot convert: use yuv420p with BT.709") from None


def jpeg_decoder() -> av.VideoCodecContext:
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options, decoder.thread_count = _few_pixels(), 1
    return decoder


def decoded(decoder: av.VideoCodecContext, packet: "av.Packet[Any]") -> list[av.VideoFrame]:
    """Nothing for a damaged packet."""
    try:
        return decoder.decode(packet)
    except av.FFmpegError as error:
        if lacks_memory(error):
            raise
        return []


def live_frames(container: InputContainer, timeout: float) -> Iterator[av.VideoFrame]:
    """Damaged ones are passed over. Each further decoding thread holds a frame back, so one is used if it keeps up."""
    stream = video_of(container)
    decoder, has_key = stream.codec_context, False
    decoder.thread_count = threads = 1
    last_frame = last_packet = began = time.monotonic()
    busy = 0.0
    for packet in container.demux(stream):
        if (now := time.monotonic()) - last_frame > FIRST_FRAME_SECONDS:
            raise Unreadable(f"{undecodable(stream)}: have it send a key frame every few seconds, without encryption")
        # At the end, and when a read times out, FFmpeg gives up the frames that it holds. They would pass for new.
        if now - last_packet >= timeout:
            raise TimeoutError
        if not packet.size:
            return
        last_packet = now
        if packet.is_keyframe and now - began > BUSY_SECONDS:
            if busy > BUSY_SHARE * (now - began) and threads < (most := min(usable_cores(), MOST_THREADS)):
                decoder = _with_threads(decoder, threads := most)
            began, busy = now, 0.0
        frames = decoded(decoder, packet) if (has_key := has_key or packet.is_keyframe) else []
        busy += time.monotonic() - now
        for frame in frames:
            yield frame
            last_frame = time.monotonic()


def _with_threads(decoder: av.VideoCodecContext, threads: int) -> av.VideoCodecContext:
    """An open decoder keeps its threads, so a new one takes over at a key frame."""
    new = decoder.codec.create("video")
    new.extradata, new.options = decoder.extradata, _few_pixels()
    new.thread_type, new.thread_count = "AUTO", threads
    return new
