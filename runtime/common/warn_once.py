"""Keeps a lasting trouble from filling the log."""

import logging
from collections.abc import Hashable


class WarnOnce:
    def __init__(self, log: logging.Logger) -> None:
        self._log, self._told = log, set[Hashable]()

    def __call__(self, message: str, *arguments: object, about: Hashable = None) -> None:
        """Once for each thing that it is `about`."""
        if about not in self._told:
            self._told.add(about)
            self._log.warning(message, *arguments)

    def reset(self) -> None:
        """The trouble is over, so its return is news."""
        self._told.clear()
