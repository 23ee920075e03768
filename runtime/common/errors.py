"""The one error that users see."""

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
