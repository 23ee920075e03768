import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from http_client import ask
from processes import PATIENCE_SECONDS, free_port, is_listening, wait_until

from sightcheck import api
from sightcheck.runtime.session import loaded_model


def test_a_run_is_alive_and_not_ready_while_its_model_loads(bundle, clean_frames, monkeypatch):
    port, built, open_backend = free_port(), threading.Event(), loaded_model.open_backend

    def build_slowly(*arguments):
        built.wait(PATIENCE_SECONDS)
        return open_backend(*arguments)

    monkeypatch.setattr("sightcheck.runtime.session.served_cameras.LOADING_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(loaded_model, "open_backend", build_slowly)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(api.run, bundle, clean_frames, port=port)
        wait_until(lambda: is_listening(port))
        codes = [ask(port, path)[0] for path in ("/livez", "/readyz", "/status")]
        built.set()
        run.result()
    assert codes == [200, 503, 503]


@pytest.mark.parametrize(("cores", "cameras", "shared"), [(16, 1, (1, 16)), (16, 4, (4, 4)), (2, 4, (2, 1))])
def test_the_cameras_share_out_the_cores(bundle, clean_frames, monkeypatch, cores, cameras, shared):
    asked, open_backend, stop = [], loaded_model.open_backend, threading.Event()
    monkeypatch.setattr("sightcheck.runtime.service.run.usable_cores", lambda: cores)
    monkeypatch.setattr(loaded_model, "open_backend", lambda *given: asked.append(given[2]) or open_backend(*given))
    stop.set()
    api.run(bundle, *[clean_frames] * cameras, loop=True, stop=stop)
    assert asked == [shared]
