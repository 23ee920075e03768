"""The options for reaching a broker and for serving HTTP."""

from pathlib import Path
from typing import Annotated

from sightcheck.runtime.common.options import Help, Options


class BrokerOptions(Options):
    heading = "MQTT"

    mqtt: Annotated[str | None, Help("The broker: mqtt:// or mqtts://USER:PASSWORD@HOST:PORT.", "URL")] = None
    mqtt_ca: Annotated[Path | None, Help("Trust this authority for mqtts://, not the system's.", "FILE")] = None
    mqtt_cert: Annotated[Path | None, Help("Log in to the broker with this certificate.", "FILE")] = None
    mqtt_key: Annotated[Path | None, Help("The certificate's key, if it is a file apart.", "FILE")] = None


class ServerOptions(Options):
    heading = "HTTP"

    port: Annotated[int | None, Help("Serve the status, probes and metrics on this port.")] = None
    host: Annotated[str, Help("The address to serve on.")] = "127.0.0.1"
    token: Annotated[str | None, Help("The secret that HTTP requests must carry. Needed beyond loopback.")] = None
