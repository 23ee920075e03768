"""Threads that work until they are told to stop."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

GLANCE_SECONDS = 0.05


@contextmanager
def in_background(name: str, work: Callable[[threading.Event], None]) -> Iterator[threading.Thread]:
    """On leaving, it sets the event that `work` was given, and waits for it to return."""
    over = threading.Event()
    thread = threading.Thread(target=work, args=[over], name=f"sightcheck-{name}", daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        over.set()
        thread.join()


def pause(seconds: float, unless: threading.Event) -> bool:
    """Like `Event.wait`, which in Python 3.10 waits longer by however far the calendar clock is set back meanwhile."""
    end = time.monotonic() + seconds
    while not unless.is_set() and (left := end - time.monotonic()) > 0:
        time.sleep(min(left, GLANCE_SECONDS))
    return unless.is_set()
