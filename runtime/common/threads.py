"""Threads that work until they are told to stop, pools that keep their order, and pauses."""

import os
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

GLANCE_SECONDS = 0.05

Item = TypeVar("Item")

Result = TypeVar("Result")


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


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_order(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Generator[Result, None, None]:
    """Like `Executor.map`, but at most `2 * workers` items are taken and not yet done with."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers, "sightcheck-worker") as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) == 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class FairSemaphore:
    """A semaphore for `with` that serves in order. Python's lets a newcomer take the place of one who has waited."""

    def __init__(self, count: int) -> None:
        self.free, self.waiting, self._lock = count, deque[threading.Event](), threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if self.free:
                self.free -= 1
                return
            self.waiting.append(turn := threading.Event())
        turn.wait()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            if self.waiting:
                self.waiting.popleft().set()
            else:
                self.free += 1


@dataclass
class Backoff:
    """Pauses that double from `first` to `longest` seconds, with jitter so that a fleet does not retry in step."""

    longest: float
    first: float = 1.0
    failures: int = 0

    def pause(self) -> float:
        self.failures += 1
        return min(self.first * 2.0 ** min(self.failures - 1, 30), self.longest) * random.uniform(0.5, 1)
