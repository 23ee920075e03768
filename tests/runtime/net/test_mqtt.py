import gc
import logging
import subprocess
import threading
from pathlib import Path

import pytest
from broker import mosquitto
from processes import free_port, wait_until
from programs import program

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.threads import Backoff
from sightcheck.runtime.net.mqtt import Broker, Will
from sightcheck.runtime.net.options import BrokerOptions

pytestmark = pytest.mark.slow


@pytest.fixture
def first_outcome(caplog):
    def connect(url, **files):
        caplog.set_level(logging.INFO)
        stop = threading.Event()
        arguments = "gate", Will("online", b"offline"), lambda session: stop.wait(), stop
        thread = threading.Thread(
            target=Broker(
                BrokerOptions(mqtt=url, **{f"mqtt_{kind}": file for kind, file in files.items()})
            ).stay_connected,
            args=arguments,
        )
        thread.start()
        try:
            wait_until(lambda: caplog.records)
        finally:
            stop.set()
            thread.join()
        return caplog.text

    return connect


def test_lost_connections_leave_no_sockets_open(monkeypatch):
    monkeypatch.setattr(Backoff, "pause", lambda self: 0)
    stop, handles = threading.Event(), []

    def talk(session):
        handles.append(len(list(Path("/proc/self/fd").iterdir())))
        if len(handles) == 10:
            stop.set()
        raise ConnectionResetError("was lost")

    gc.disable()
    try:
        with mosquitto() as port:
            Broker(BrokerOptions(mqtt=f"mqtt://127.0.0.1:{port}")).stay_connected(
                "gate", Will("online", b"offline"), talk, stop
            )
    finally:
        gc.enable()
    assert handles[-1] <= handles[1]


def self_signed(folder, name, holder="IP:127.0.0.1"):
    key, certificate = folder / f"{name}.key", folder / f"{name}.crt"
    make = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN={name} -addext subjectAltName={holder}".split()
    subprocess.run([*make, "-keyout", key, "-out", certificate], check=True)
    return certificate, key


@pytest.mark.parametrize(("password", "outcome"), [("secret%40%2F", "Connected"), ("secret", "refused the login")])
def test_a_login_is_decoded_and_never_logged(tmp_path, first_outcome, password, outcome):
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", tmp_path / "users", "me@site", "secret@/"], check=True)
    with mosquitto(settings=f"password_file {tmp_path / 'users'}") as port:
        logged = first_outcome(f"mqtt://me%40site:{password}@127.0.0.1:{port}")
    assert outcome in logged
    assert "secret" not in logged


@pytest.mark.parametrize(
    ("holder", "trust", "outcome"),
    [
        ("IP:127.0.0.1", "option", "Connected"),
        ("IP:127.0.0.1", "environment", "Connected"),
        ("IP:127.0.0.1", None, "verify failed"),
        ("DNS:other", "option", "mismatch"),
    ],
)
def test_tls_is_verified(tmp_path, monkeypatch, first_outcome, holder, trust, outcome):
    certificate, key = self_signed(tmp_path, "broker", holder)
    if trust == "environment":
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with mosquitto(settings=f"allow_anonymous true\ncertfile {certificate}\nkeyfile {key}") as port:
        assert outcome in first_outcome(f"mqtts://127.0.0.1:{port}", ca=certificate if trust == "option" else None)


@pytest.mark.parametrize("presented", ["gate", "stranger", None])
def test_a_client_certificate_logs_in(tmp_path, first_outcome, presented):
    pairs = {name: self_signed(tmp_path, name) for name in ("broker", "gate", "stranger")}
    settings = "certfile {}\nkeyfile {}\n".format(*pairs["broker"])
    settings += f"cafile {pairs['gate'][0]}\nrequire_certificate true\nuse_identity_as_username true"
    cert, key = pairs.get(presented, (None, None))
    with mosquitto(settings=settings) as port:
        logged = first_outcome(f"mqtts://127.0.0.1:{port}", ca=pairs["broker"][0], cert=cert, key=key)
    assert ("Connected" if presented == "gate" else "a certificate") in logged


def test_an_absent_broker_is_named(first_outcome):
    url = f"mqtt://127.0.0.1:{free_port()}"
    assert f"{url} cannot be reached" in first_outcome(url)


@pytest.mark.parametrize(
    ("scheme", "tls", "advice"),
    [
        ("mqtt", {"mqtt_ca": __file__}, "write mqtts://"),
        ("mqtts", {"mqtt_ca": __file__}, "give PEM files"),
        ("mqtts", {"mqtt_cert": "absent.crt"}, "absent.crt"),
        ("mqtts", {"mqtt_key": __file__}, "--mqtt-cert"),
    ],
)
def test_certificates_that_would_not_be_used_are_refused(scheme, tls, advice):
    with pytest.raises(SightcheckError, match=advice):
        Broker(BrokerOptions(mqtt=f"{scheme}://127.0.0.1", **tls))


def test_pauses_double_up_to_a_limit_and_differ_between_devices():
    first, second = ([backoff.pause() for _ in range(6)] for backoff in (Backoff(8), Backoff(8)))
    assert all(limit / 2 <= pause <= limit for pause, limit in zip(first, [1, 2, 4, 8, 8, 8], strict=True))
    assert first != second
