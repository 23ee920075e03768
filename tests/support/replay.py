"""Compares reports with references, field by field."""

import math

IGNORED = {"time", "uptime", "boot", "temperature", "since"}
"""They come from the machine and not from the recording."""
ABSOLUTE, RELATIVE = 5e-4, 1e-3
"""For figures, which reports round to four places. Counts and words must be equal."""


def comparable(report):
    kept = {name: value for name, value in report.items() if name not in IGNORED}
    return {name: comparable(value) if isinstance(value, dict) else value for name, value in kept.items()}


def differences(expected, found, place="reports"):
    if isinstance(expected, list) and isinstance(found, list):
        expected, found = dict(enumerate(expected)), dict(enumerate(found))
    if isinstance(expected, dict) and isinstance(found, dict):
        for key in expected | found:
            yield from differences(expected.get(key, "absent"), found.get(key, "absent"), f"{place}.{key}")
    elif not _agree(expected, found):
        yield f"{place}: {expected!r} became {found!r}"


def _agree(expected, found):
    if isinstance(expected, float) and isinstance(found, float):
        return math.isclose(expected, found, rel_tol=RELATIVE, abs_tol=ABSOLUTE)
    return type(expected) is type(found) and expected == found
