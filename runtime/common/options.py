"""How a group of options is declared. The command line, the settings file and the API all follow from that."""

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar, Union, get_args, get_origin

from typing_extensions import Self, dataclass_transform

Function = TypeVar("Function", bound=Callable[..., Any])


class Help(NamedTuple):
    """What `--help` says of an option."""

    text: str
    metavar: str | None = None
    shown_default: str | None = None


class Option(NamedTuple):
    name: str
    kind: Any
    """The type that a command line gives. Of a union, that is the first."""
    default: Any
    help: Help
    heading: str | None


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True, kw_only=True, repr=False)  # a repr would show passwords
class Options:
    """A group declares `name: Annotated[type, Help(...)] = default`. A command's options inherit from its groups."""

    heading: ClassVar[str | None] = None
    """What `--help` lists the group's own options under."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        for option in self.declared():
            object.__setattr__(self, option.name, _as_declared(getattr(self, option.name), option.kind))
        for group in reversed(type(self).__mro__):
            if check := vars(group).get("check"):
                check(self)

    def check(self) -> None:
        """Refuses values that cannot be meant. Each group's own is called."""

    @classmethod
    def declared(cls) -> Iterator[Option]:
        """The options of the command's own class come first, then those of its groups in their order."""
        by_name = {field.name: field for field in fields(cls)}
        for group in cls.__mro__:
            for name in inspect.get_annotations(group):
                if field := by_name.pop(name, None):
                    kind, help = get_args(field.type)
                    first = get_args(kind)[0] if get_origin(kind) in (Union, UnionType) else kind
                    yield Option(name, first, field.default, help, vars(group).get("heading"))

    @classmethod
    def within(cls, others: "Options") -> Self:
        """These options as far as `others` has them, and otherwise their defaults."""
        return cls(**{field.name: getattr(others, field.name) for field in fields(cls) if hasattr(others, field.name)})


def _as_declared(value: Any, kind: Any) -> Any:
    """Python callers may give text for a path, a list for a tuple, and one text for several.

    No shell has expanded the `~` of a path in a settings file. It stays only where such a path exists.
    """
    if get_origin(kind) is Sequence:
        return (value,) if isinstance(value, str) else () if value is None else value
    if value is not None and kind is Path:
        return Path(value if os.path.lexists(value) else os.path.expanduser(value))  # noqa: PTH111 (raises for ~typo)
    return tuple(value) if value is not None and get_origin(kind) is tuple else value


def takes(
    group: type[Options], annotate: Callable[[Option], Any] = lambda option: Annotated[option.kind, option.help.text]
) -> Callable[[Function], Function]:
    """Shows the group's options in the signature of a function that takes them as `**options`."""

    def decorate(function: Function) -> Function:
        signature, only_named = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
        more = [
            inspect.Parameter(option.name, only_named, default=option.default, annotation=annotate(option))
            for option in group.declared()
            if option.name not in signature.parameters
        ]
        function.__signature__ = signature.replace(parameters=own + more)  # type: ignore[attr-defined]
        return function

    return decorate
