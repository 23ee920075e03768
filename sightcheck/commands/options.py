"""The arguments and options that commands share."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, cast, get_origin

import typer
from typer.core import TyperGroup

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.options import Option, takes

CAMERAS = "cameras"
"""The settings file's table of tables, which only `run` reads."""


def as_command_line(option: Option) -> Any:
    """The annotation from which Typer makes a declared option."""
    kind, is_switch = option.kind, option.kind is bool and option.default is False
    if get_origin(kind) is Sequence:
        kind = list[str]
    elif get_origin(kind) is Literal:
        kind = str  # the group's own check names the choices, for the API too
    info = typer.Option(
        *[f"--{option.name.replace('_', '-')}"] * is_switch,  # without a --no- form
        help=option.help.text,
        metavar=option.help.metavar,
        show_default=option.help.shown_default or option.default != (),
        rich_help_panel=option.heading,
    )
    return Annotated[kind, info]


takes_options = partial(takes, annotate=as_command_line)


def _use_config(context: typer.Context, path: Path | None) -> None:
    """The file's values become the defaults, so the environment and the command line override them."""
    if path is None:
        return
    from sightcheck.runtime.common.text_files import read_toml

    commands, settings = cast(TyperGroup, context.find_root().command).commands, read_toml(path)
    commands = {**commands, **cast(TyperGroup, commands["audit"]).commands}
    anywhere = {option.name for command in commands.values() for option in command.params}
    options = {option.name: option for option in context.command.params}
    sections = {key: settings.pop(key) for key in commands if isinstance(settings.get(key), dict)}
    context.meta[CAMERAS] = sections.get("run", {}).pop(CAMERAS, None) or settings.pop(CAMERAS, None)
    context.default_map = {}
    for values, known in (settings, anywhere), (sections.get(context.command.name or "", {}), set(options)):
        for key, value in values.items():
            name = key.replace("-", "_")
            if name not in known or isinstance(value, dict):
                advice = "head each camera's table [cameras.NAME]" if key.lower().startswith("camera") else ""
                raise SightcheckError(
                    f"{path} sets {key!r}, which is no option there: {advice or 'see `sightcheck COMMAND --help`'}."
                )
            if name in options and isinstance(value, bool) and not getattr(options[name], "is_flag", False):
                raise SightcheckError(f"{path} sets {key!r} to true or false: give it a value, or leave it out.")
            if (
                name in options
                and (options[name].multiple or options[name].nargs == -1)
                and not isinstance(value, list)
            ):
                value = [value]
            context.default_map[name] = list(map(str, value)) if isinstance(value, list) else str(value)


Config = Annotated[
    Path | None, typer.Option(help="A TOML file of options.", callback=_use_config, is_eager=True, metavar="FILE")
]
BUNDLE = typer.Argument(help="The folder that export wrote.", metavar="BUNDLE")
SOURCES = typer.Argument(
    help="Folders of images, videos, camera numbers, cameras' URLs, csi:N or gst:PIPELINE.", metavar="SOURCE..."
)
BundleFolder = Annotated[Path, BUNDLE]
Sources = Annotated[list[str], SOURCES]
Json = Annotated[bool, typer.Option("--json", help="Print one line of JSON for each report.")]
