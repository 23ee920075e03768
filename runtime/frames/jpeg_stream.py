"""Finds the JPEG pictures in a camera's HTTP stream by their own markers, since makers agree on little between them."""

import re
from collections.abc import Iterable, Iterator

START = b"\xff\xd8\xff"
SCAN = 0xDA
SCAN_END = re.compile(rb"\xff[\xd8\xd9]")
"""The picture's end or, if that was left out, the next one's start. Neither can occur within a scan."""


def split_jpegs(chunks: Iterable[bytes], most_bytes: int) -> Iterator[bytes]:
    """Each picture, as soon as its last byte has come. They end at one that is over `most_bytes`."""
    held, searched = bytearray(), 0
    for chunk in chunks:
        held += chunk
        while (start := held.find(START)) >= 0:
            del held[:start]
            if (scan := _scan_start(held)) is None:
                break
            if not (end := SCAN_END.search(held, max(scan, searched))):
                searched = len(held) - 1
                break
            length, searched = end.start() if end[0] == START[:2] else end.end(), 0
            yield bytes(held[:length])
            del held[:length]
        else:
            del held[: 1 - len(START)]
        if len(held) > most_bytes:
            return


def _scan_start(picture: bytearray) -> int | None:
    """Past the headers, which may hold a thumbnail, or None until they have all come. Damage ends them too."""
    place = 2
    while place + 4 <= len(picture):
        if picture[place] != 0xFF or picture[place + 1] == SCAN:
            return place
        is_padding = picture[place + 1] == 0xFF
        place += 1 if is_padding else 2 + int.from_bytes(picture[place + 2 : place + 4], "big")
    return None
