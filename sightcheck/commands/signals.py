"""Signals to a long-running command: to end in good order, and to reload."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import typer


@contextmanager
def stop_on_signal() -> Iterator[threading.Event]:
    """The first signal sets the event, and a second one ends the process at once. Ctrl-C exits with 130."""
    stop, received = threading.Event(), []

    def finish(number: int, _: object) -> None:
        received.append(number)
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, finish)
    yield stop
    if signal.SIGINT in received:
        raise typer.Exit(130)


@contextmanager
def reload_on_signal() -> Iterator[threading.Event]:
    reload = threading.Event()
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: reload.set())
    yield reload
