"""`sightcheck collect`."""

from typing import Annotated

import typer

from sightcheck.commands.options import Config, MqttCa, MqttCert, MqttKey, Token
from sightcheck.commands.signals import stop_on_signal


def collect(
    mqtt: Annotated[
        str | None,
        typer.Option(help="Listen at mqtt[s]://USER:PASSWORD@HOST:PORT.", show_default="a broker of its own"),
    ] = None,
    mqtt_ca: MqttCa = None,
    mqtt_cert: MqttCert = None,
    mqtt_key: MqttKey = None,
    broker_port: Annotated[int, typer.Option(help="The port of its own broker, on loopback.")] = 1883,
    group: Annotated[str | None, typer.Option(help="Share the reports among the collectors of this name.")] = None,
    db: Annotated[
        str | None, typer.Option(help="sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME.", show_default="SQLite")
    ] = None,
    keep_days: Annotated[float, typer.Option(help="Days until only a report's sums are kept.")] = 31,
    keep_images_days: Annotated[float, typer.Option(help="Days until an audit's image is deleted.")] = 14,
    port: Annotated[int, typer.Option(help="The port of the dashboard, the API and the metrics.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to serve on.")] = "127.0.0.1",
    token: Token = None,
    webhook: Annotated[list[str] | None, typer.Option(help="Post alerts here. May be repeated.", metavar="URL")] = None,
    alert_wait: Annotated[float, typer.Option(help="Seconds that an alert waits for more devices to join it.")] = 60,
    config: Config = None,
) -> None:
    """Store a fleet's reports, serve its dashboard and send its alerts."""
    from sightcheck import api

    with stop_on_signal() as stop:
        api.collect(
            stop=stop,
            systemd=True,
            mqtt=mqtt,
            mqtt_ca=mqtt_ca,
            mqtt_cert=mqtt_cert,
            mqtt_key=mqtt_key,
            broker_port=broker_port,
            group=group,
            db=db,
            keep_days=keep_days,
            keep_images_days=keep_images_days,
            port=port,
            host=host,
            token=token,
            webhook=webhook,
            alert_wait=alert_wait,
        )
