"""Class names as folder names."""

import hashlib
import re

UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|^[.\s]|[.\s]$|^_(?=_MACOSX)')
MAX_BYTES = 200


def folder_name(name: str) -> str:
    """The name itself where it can be. Otherwise one that no system hides or reads as a path, and no other name has."""
    safe = UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)
    if not 0 < len(safe.encode()) <= MAX_BYTES:
        return f"{safe[:40]}%-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return safe
