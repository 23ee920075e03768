"""`sightcheck collect`."""

from typing import Any

from sightcheck.commands.options import Config, takes_options
from sightcheck.commands.signals import stop_on_signal
from sightcheck.fleet.options import CollectOptions


@takes_options(CollectOptions)
def collect(config: Config = None, **options: Any) -> None:
    """Store a fleet's reports, serve its dashboard and send its alerts."""
    from sightcheck import api

    with stop_on_signal() as stop:
        api.collect(stop=stop, systemd=True, **options)
