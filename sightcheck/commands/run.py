"""`sightcheck run`."""

from pathlib import Path
from typing import Annotated

import typer

from sightcheck.commands import line_options as line
from sightcheck.commands import method_options as methods
from sightcheck.commands.options import (
    BundleFolder,
    Config,
    Device,
    Floor,
    Frames,
    Json,
    MqttCa,
    MqttCert,
    MqttKey,
    Sources,
    Token,
)
from sightcheck.commands.signals import reload_on_signal, stop_on_signal
from sightcheck.runtime.methods.choices import REVIEW_LIMIT
from sightcheck.runtime.methods.names import DEFAULT
from sightcheck.runtime.overlays.options import OVERLAY_LIMIT, OVERLAY_SECONDS
from sightcheck.runtime.span import DEFAULT_FRAMES
from sightcheck.runtime.state import DEFAULT_OUTBOX_SIZE, DEFAULT_REPORT_BYTES


def run(
    bundle: BundleFolder,
    sources: Sources,
    device: Device = None,
    mqtt: Annotated[str | None, typer.Option(help="Publish to mqtt[s]://USER:PASSWORD@HOST:PORT.")] = None,
    mqtt_ca: MqttCa = None,
    mqtt_cert: MqttCert = None,
    mqtt_key: MqttKey = None,
    state: Annotated[Path | None, typer.Option(help="Keeps the outbox, window and approvals.", metavar="DIR")] = None,
    outbox_size: Annotated[int, typer.Option(help="The most reports kept for a collector.")] = DEFAULT_OUTBOX_SIZE,
    report_bytes: Annotated[int, typer.Option(help="Send only as many classes as fit in this.")] = DEFAULT_REPORT_BYTES,
    audit_budget: Annotated[int, typer.Option(help="Send up to this many frames a day for people to audit.")] = 0,
    max_silence: Annotated[float | None, typer.Option(help="Seconds that it may be offline without an alert.")] = None,
    id: Annotated[str | None, typer.Option(help="The device's name.", show_default="the host name")] = None,
    camera_id: Annotated[
        list[str] | None, typer.Option(help="Each camera's name, in order.", show_default="ID-1, ID-2 and so on")
    ] = None,
    camera_mqtt: Annotated[list[str] | None, typer.Option(help="Each camera's own --mqtt, in order.")] = None,
    site: Annotated[str | None, typer.Option(help="The site's name.")] = None,
    port: Annotated[int | None, typer.Option(help="Serve the status, probes and metrics on this port.")] = None,
    host: Annotated[str, typer.Option(help="The address to serve on.")] = "127.0.0.1",
    token: Token = None,
    report_every: Annotated[float, typer.Option(help="Seconds between reports.")] = 60,
    window: Annotated[int, typer.Option(help="The most frames that a report covers.")] = DEFAULT_FRAMES,
    max_age: Annotated[
        float | None,
        typer.Option(help="Seconds after which a frame leaves the window.", show_default="600; 5 days to follow"),
    ] = None,
    floor: Floor = None,
    loop: Annotated[bool, typer.Option("--loop", help="Replay a file at its frame rate, like a camera.")] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Score each new image of a folder, once.")] = False,
    once: Annotated[bool, typer.Option("--once", help="Score a folder's new images, report and exit.")] = False,
    background: line.Background = None,
    region: line.Region = None,
    trigger: line.Trigger = False,
    json: Json = False,
    frames: Frames = None,
    overlays: Annotated[Path | None, typer.Option(help="Save some of a segmenter's overlays.", metavar="DIR")] = None,
    overlay_every: Annotated[float, typer.Option(help="Seconds between a source's overlays.")] = OVERLAY_SECONDS,
    overlay_limit: Annotated[int, typer.Option(help="The most overlays that the folder keeps.")] = OVERLAY_LIMIT,
    estimator: methods.LiveEstimator = DEFAULT,
    vote: methods.Vote = False,
    review: methods.Review = None,
    review_limit: methods.ReviewLimit = REVIEW_LIMIT,
    config: Config = None,
) -> None:
    """Monitor cameras or recordings with a rolling window, and report as they go."""
    from sightcheck import api, terminal

    with stop_on_signal() as stop, reload_on_signal() as reload:
        api.run(
            bundle,
            *sources,
            on_report=terminal.lasting_printer(json),
            stop=stop,
            reload=reload,
            systemd=True,
            device=device,
            id=id,
            camera_id=camera_id or (),
            camera_mqtt=camera_mqtt or (),
            site=site,
            mqtt=mqtt,
            mqtt_ca=mqtt_ca,
            mqtt_cert=mqtt_cert,
            mqtt_key=mqtt_key,
            state=state,
            outbox_size=outbox_size,
            report_bytes=report_bytes,
            audit_budget=audit_budget,
            max_silence=max_silence,
            host=host,
            port=port,
            token=token,
            report_every=report_every,
            window=window,
            max_age=max_age,
            floor=floor,
            estimator=estimator,
            vote=vote,
            review=review,
            review_limit=review_limit,
            loop=loop,
            follow=follow,
            once=once,
            background=background,
            region=region,
            trigger=trigger,
            frames=frames,
            overlays=overlays,
            overlay_every=overlay_every,
            overlay_limit=overlay_limit,
        )
