"""`sightcheck run`."""

from typing import Any

from sightcheck.commands.options import BundleFolder, Config, Json, Sources, takes_options
from sightcheck.commands.signals import reload_on_signal, stop_on_signal
from sightcheck.runtime.service.options import RunOptions


@takes_options(RunOptions)
def run(bundle: BundleFolder, sources: Sources, json: Json = False, config: Config = None, **options: Any) -> None:
    """Monitor cameras or recordings with a rolling window, and report as they go."""
    from sightcheck import api, terminal

    with stop_on_signal() as stop, reload_on_signal() as reload:
        show = terminal.lasting_printer(json)
        api.run(bundle, *sources, on_report=show, stop=stop, reload=reload, systemd=True, **options)
