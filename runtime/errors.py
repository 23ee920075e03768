"""The one error that users see."""

from pydantic import ValidationError


class SightcheckError(Exception):
    """Bad input. The message is one line that names the cause and the fix."""


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]
