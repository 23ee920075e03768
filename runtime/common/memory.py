"""Lack of memory, which each library reports in a way of its own, and decoders report as damage."""

import errno
import mmap
import re

MEMORY_ADVICE = "free some, raise this process's limit, or use smaller pictures or a smaller model"
SYMPTOMS = re.compile(
    "Insufficient memory|bad_alloc|Failed to allocate|Cannot allocate memory|can't start new thread|"
    "failed to map segment|pthread_create failed|out of memory when"
)
"""The words of OpenCV, ONNX Runtime, FFmpeg, Python, the dynamic linker and Pillow."""


class TooLargeToDecode(MemoryError):
    """Its message is the file's name."""


def lacks_memory(error: BaseException | None) -> bool:
    """Also if that lies behind the error, whose own words then blame something else."""
    while error:
        if isinstance(error, MemoryError) or getattr(error, "errno", 0) == errno.ENOMEM or SYMPTOMS.search(str(error)):
            return True
        error = error.__cause__ or error.__context__
    return False


def require_room_to_decode(name: object, size: int) -> None:
    """For a decoder that has failed without a reason, and may need `size` bytes. They are asked for, but not used."""
    try:
        mmap.mmap(-1, max(size, 1), mmap.MAP_PRIVATE).close()
    except OSError:
        raise TooLargeToDecode(name) from None
