"""Reads a site's cameras: the `[cameras.NAME]` tables of a settings file, or the same as dictionaries."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_args

from pydantic import ConfigDict, TypeAdapter, ValidationError

from sightcheck.runtime.common.errors import SightcheckError, first_problem
from sightcheck.runtime.service.options import CameraOptions

KEYS = "source", "bundle", "candidate", "crop", "max-rate", "floor", "tags", "background", "region", "mqtt"
KINDS = {field.name: get_args(field.type)[0] for field in fields(CameraOptions)}


def read_cameras(tables: object, usual: CameraOptions) -> list[CameraOptions]:
    """What a camera does not set is as `usual`."""
    if not isinstance(tables, Mapping) or not all(isinstance(table, Mapping) for table in tables.values()):
        raise SightcheckError("Give each camera a table of its own, headed [cameras.NAME], with its source in it.")
    cameras = []
    for name, table in tables.items():
        with about_camera(name):
            cameras.append(_read_camera(name, table, usual))
    return cameras


@contextmanager
def about_camera(name: object) -> Iterator[None]:
    try:
        yield
    except SightcheckError as error:
        raise SightcheckError(f"Camera {name!r}: {error}") from None


def _read_camera(name: object, table: Mapping[str, Any], usual: CameraOptions) -> CameraOptions:
    if not (isinstance(name, str) and name.strip()):
        raise SightcheckError("It has no name: head its table [cameras.NAME].")
    own = {key.replace("-", "_"): _checked(key, value) for key, value in table.items()}
    if len(own) < len(table):
        raise SightcheckError("It sets both max-rate and max_rate: keep one.")
    camera = replace(usual, id=name, **own)
    if not camera.source:
        raise SightcheckError("It has no source: give it one, such as its URL.")
    if not camera.bundle:
        raise SightcheckError("It has no bundle: give it one, or give one for all above the first table.")
    return camera


def _checked(key: str, value: object) -> Any:
    """No message quotes a value, which may hold a password."""
    if key.replace("_", "-") not in KEYS:
        raise SightcheckError(
            f"{key!r} is none of {', '.join(KEYS)}. Put the run's options above the first table, "
            'and a name with a dot in quotes: [cameras."door.1"].'
        )
    if isinstance(value, bool):
        raise SightcheckError(f"{key} is true or false: give it a value, or leave it out.")
    kind = TypeAdapter(KINDS[key.replace("-", "_")], config=ConfigDict(coerce_numbers_to_str=True))
    try:
        return kind.validate_python(str(value) if key == "source" and isinstance(value, Path) else value)
    except ValidationError as error:
        raise SightcheckError(f"{key} is not right ({first_problem(error)}): correct it.") from None
