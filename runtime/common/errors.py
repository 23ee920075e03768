"""The one error that users see, and warnings that do not repeat."""

import logging
from collections.abc import Hashable

from pydantic import ValidationError


class SightcheckError(Exception):
    """Bad input. The message is one line that names the cause and the fix."""


def brief(error: BaseException) -> str:
    """A library's error, cut to fit within a line of ours."""
    return " ".join(str(error).split())[-300:]


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]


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
