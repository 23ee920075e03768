"""A thread that makes a camera's larger messages and stores them, so that its frame loop need not."""

import itertools
import logging
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic

from sightcheck.runtime.delivery.outbox import Item, Outbox

log = logging.getLogger(__name__)

Fields = dict[str, Any]


class Courier(Generic[Item]):
    def __init__(self, outbox: Outbox[Item], validate: Callable[[Fields], Item], contents: str) -> None:
        """`contents` is what a warning calls the messages."""
        self._outbox: Outbox[Item] = outbox
        self._validate: Callable[[Fields], Item] = validate
        self._contents = contents
        self._boot, self._sequence = uuid.uuid4().hex, itertools.count(1)
        self.worker = ThreadPoolExecutor(1, "sightcheck-courier")

    def send(self, messages: Iterable[Fields]) -> None:
        """Give a generator, whose work is then done on the thread."""
        self.worker.submit(self._store, messages)

    def close(self) -> None:
        self.worker.shutdown()
        self._outbox.finish()

    def _store(self, messages: Iterable[Fields]) -> None:
        try:
            for fields in messages:
                self._outbox.add(self._validate(fields | {"boot": self._boot, "sequence": next(self._sequence)}))
        except Exception as error:  # nobody waits for this thread's result
            log.warning("The %s are dropped (%s).", self._contents, error)
        list(self._outbox.safe())
