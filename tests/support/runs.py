"""`api.run` on a thread, with its HTTP server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from processes import free_port, is_listening, wait_until

from sightcheck import api


@contextmanager
def running(*arguments, **options):
    """Yields the port and the growing list of reports. Recordings play as cameras."""
    stop, reports, port = threading.Event(), [], free_port()
    with ThreadPoolExecutor() as pool:
        run = pool.submit(api.run, *arguments, loop=True, stop=stop, on_report=reports.append, port=port, **options)
        try:
            wait_until(lambda: is_listening(port) or run.done())
            yield port, reports
        finally:
            stop.set()
            run.result()
