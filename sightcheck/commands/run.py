"""`sightcheck run`."""

import signal
import threading
from typing import Annotated

import typer

from sightcheck.commands.options import BundleFolder, Config, Floor, Frames, Json, Sources, Token
from sightcheck.runtime.span import DEFAULT_FRAMES, DEFAULT_SECONDS


def run(
    bundle: BundleFolder,
    sources: Sources,
    mqtt: Annotated[str | None, typer.Option(help="Publish to mqtt[s]://USER:PASSWORD@HOST:PORT.")] = None,
    id: Annotated[str | None, typer.Option(help="The device's name.", show_default="the host name")] = None,
    site: Annotated[str | None, typer.Option(help="The site's name.")] = None,
    port: Annotated[int | None, typer.Option(help="Serve the status, probes and metrics on this port.")] = None,
    host: Annotated[str, typer.Option(help="The address to serve on.")] = "127.0.0.1",
    token: Token = None,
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
        token=token,
        report_every=report_every,
        window=window,
        max_age=max_age,
        floor=floor,
        loop=loop,
        frames=frames,
    )
    if signal.SIGINT in received:
        raise typer.Exit(130)
