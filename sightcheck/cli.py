"""The command line. Each command imports what it needs only when it runs."""

import logging
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.span import DEFAULT_FRAMES, DEFAULT_SECONDS

app = typer.Typer(
    help="Run a vision model and estimate its accuracy without labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks would show passwords among the local variables
)
command = app.command(context_settings={"auto_envvar_prefix": "SIGHTCHECK"})


def _use_config(context: typer.Context, path: Path | None) -> None:
    """The file's values become the defaults, so the environment and the command line override them."""
    if path is None:
        return
    from sightcheck.runtime.toml import read_toml

    commands, settings = typer.main.get_group(app).commands, read_toml(path)
    anywhere = {option.name for command in commands.values() for option in command.params}
    options = {option.name: option for option in context.command.params}
    sections = {key: settings.pop(key) for key in commands if isinstance(settings.get(key), dict)}
    context.default_map = {}
    for values, known in (settings, anywhere), (sections.get(context.command.name or "", {}), set(options)):
        for key, value in values.items():
            name = key.replace("-", "_")
            if name not in known or isinstance(value, dict):
                raise SightcheckError(
                    f"{path} sets {key!r}, which is no option there: see `sightcheck COMMAND --help`."
                )
            if name in options and isinstance(value, bool) and not isinstance(options[name].default, bool):
                raise SightcheckError(f"{path} sets {key!r} to true or false: give it a value, or leave it out.")
            context.default_map[name] = list(map(str, value)) if isinstance(value, list) else str(value)


Config = Annotated[
    Path | None, typer.Option(help="A TOML file of options.", callback=_use_config, is_eager=True, metavar="FILE")
]
BundleFolder = Annotated[Path, typer.Argument(help="The folder that export wrote.", metavar="BUNDLE")]
Sources = Annotated[
    list[str], typer.Argument(help="Folders of images, videos, a camera's number or an RTSP URL.", metavar="SOURCE...")
]
Json = Annotated[bool, typer.Option("--json", help="Print one line of JSON for each report.")]
Frames = Annotated[Path | None, typer.Option(help="Write one line of JSON for each frame here.", metavar="FILE")]
Floor = Annotated[float | None, typer.Option(help="Raise the alarm under this accuracy, from 0 to 1.")]
Colour = tuple[float, float, float]


@command
def export(
    model: Annotated[Path, typer.Argument(help="An ONNX classifier.")],
    data: Annotated[Path, typer.Option(help="A folder of images for each class, not used in training.")],
    out: Annotated[Path, typer.Option(help="The bundle folder to write.")],
    classes: Annotated[Path | None, typer.Option(help="One class name a line, in output order.")] = None,
    mean: Annotated[Colour, typer.Option(help="Taken from RGB divided by 255.", metavar="R G B")] = (0, 0, 0),
    std: Annotated[Colour, typer.Option(help="Then divides it.", metavar="R G B")] = (1, 1, 1),
    size: Annotated[
        tuple[int, int] | None, typer.Option(help="For a model that takes any size.", metavar="HEIGHT WIDTH")
    ] = None,
    train_data: Annotated[Path | None, typer.Option(help="Training images, for the training-data invariants.")] = None,
    rules: Annotated[Path | None, typer.Option(help="A TOML file of input-data invariants.")] = None,
    effort: Annotated[float, typer.Option(help="Scales the number of edited images, and so the time.")] = 1,
    config: Config = None,
) -> None:
    """Make a bundle from a model and labelled images."""
    from sightcheck import api, terminal

    with terminal.progress() as progress:
        manifest = api.export(
            model,
            data,
            out,
            classes=classes,
            mean=mean,
            std=std,
            size=size,
            train_data=train_data,
            rules=rules,
            effort=effort,
            progress=progress,
        )
    print(terminal.describe_bundle(manifest, out))


@command
def estimate(
    bundle: BundleFolder,
    sources: Sources,
    json: Json = False,
    frames: Frames = None,
    floor: Floor = None,
    seconds: Annotated[float, typer.Option(help="How long to watch a camera.")] = 10,
    config: Config = None,
) -> None:
    """Estimate the accuracy on each source, over all its frames."""
    from sightcheck import api, terminal

    show = terminal.printer(json)
    reports = api.estimate(bundle, *sources, floor=floor, frames=frames, seconds=seconds, on_report=show)
    if empty := [report.source for report in reports if not report.frames]:
        raise SightcheckError(f"{empty[0]} gave no readable frame: check the files or the camera.")


@command
def run(
    bundle: BundleFolder,
    sources: Sources,
    mqtt: Annotated[str | None, typer.Option(help="Publish to mqtt[s]://USER:PASSWORD@HOST:PORT.")] = None,
    id: Annotated[str | None, typer.Option(help="The device's name.", show_default="the host name")] = None,
    site: Annotated[str | None, typer.Option(help="The site's name.")] = None,
    port: Annotated[int | None, typer.Option(help="Serve the status, probes and metrics on this port.")] = None,
    host: Annotated[str, typer.Option(help="The address to serve on.")] = "127.0.0.1",
    report_every: Annotated[float, typer.Option(help="Seconds between reports.")] = 60,
    window: Annotated[int, typer.Option(help="The most frames that a report covers.")] = DEFAULT_FRAMES,
    max_age: Annotated[float, typer.Option(help="Seconds after which a frame leaves the window.")] = DEFAULT_SECONDS,
    floor: Floor = None,
    loop: Annotated[bool, typer.Option("--loop", help="Replay a file at its frame rate, like a camera.")] = False,
    json: Json = False,
    frames: Frames = None,
    config: Config = None,
) -> None:
    """Monitor a source with a rolling window, and report as it goes."""
    from sightcheck import api, terminal

    stop, received = threading.Event(), []

    def finish(number: int, _: object) -> None:
        """The first signal ends the run after a last report. A second one ends it at once."""
        received.append(number)
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, finish)
    api.run(
        bundle,
        *sources,
        on_report=terminal.printer(json),
        stop=stop,
        id=id,
        site=site,
        mqtt=mqtt,
        host=host,
        port=port,
        report_every=report_every,
        window=window,
        max_age=max_age,
        floor=floor,
        loop=loop,
        frames=frames,
    )
    if signal.SIGINT in received:
        raise typer.Exit(130)


@command
def demo() -> None:
    """Export a small model, then watch it as conditions worsen and recover."""
    from sightcheck.demo.show import show

    show()


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sightcheck").setLevel(logging.INFO)
    try:
        app()
    except SightcheckError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path, its permissions and the free space.")
