import json
import logging
import signal
import subprocess
import sys
import threading

import pytest
from broker import mosquitto, subscriber
from processes import free_port, running, wait_until
from reports import device_report

from sightcheck.runtime import mqtt
from sightcheck.runtime.mqtt import Publisher


@pytest.fixture(autouse=True)
def threads_end(caplog):
    caplog.set_level(logging.INFO)
    yield
    wait_until(lambda: not any("mqtt" in thread.name for thread in threading.enumerate()))


def sequence(message):
    return json.loads(message.payload)["sequence"]


def test_the_shortest_run_delivers_its_reports_between_online_and_offline(caplog):
    root = "sightcheck/gate%2F3%20%2B%23"
    with mosquitto() as port:
        with subscriber(port) as receive:
            with Publisher(f"mqtt://127.0.0.1:{port}", "gate/3 +#") as publisher:
                for number in range(30):
                    publisher.publish(device_report(sequence=number))
            online, *reports, offline = (receive() for _ in range(32))
        assert (online.topic, online.payload, offline.payload) == (f"{root}/online", b"online", b"offline")
        assert [(report.topic, report.qos, sequence(report)) for report in reports] == [
            (f"{root}/report", 1, number) for number in range(30)
        ]
        assert json.loads(reports[0].payload)["schema"] == 1
        # Retained messages come in the order of the filters, so a retained report would be first.
        with subscriber(port, f"{root}/report", f"{root}/online") as receive:
            retained = receive()
        assert (retained.payload, retained.retain, retained.qos) == (b"offline", True, 1)
    assert "WARNING" not in caplog.text


def test_a_killed_device_goes_offline():
    script = (
        "import signal, sys, sightcheck.runtime.mqtt as mqtt\nwith mqtt.Publisher(sys.argv[1], 'a'): signal.pause()"
    )
    with mosquitto() as port:
        with subscriber(port) as receive, running(sys.executable, "-c", script, f"mqtt://127.0.0.1:{port}") as device:
            assert receive().payload == b"online"
            device.send_signal(signal.SIGKILL)
            assert receive().payload == b"offline"
        with subscriber(port) as receive:
            assert receive().payload == b"offline"


def test_outages_keep_the_newest_reports(monkeypatch, caplog):
    monkeypatch.setattr(mqtt, "MAX_QUEUED", 3)
    monkeypatch.setattr(mqtt, "LONGEST_RETRY_SECONDS", 1)
    port = free_port()
    with Publisher(f"mqtt://127.0.0.1:{port}", "gate") as publisher:
        for problem in ["cannot be reached", "was lost"]:
            wait_until(lambda problem=problem: problem in caplog.text)
            for number in range(10):
                publisher.publish(device_report(sequence=number))
            assert caplog.text.count("dropping the oldest") == 1
            caplog.clear()
            # The publisher is held back so that the subscriber is there first.
            with publisher._changed, mosquitto(port), subscriber(port) as receive:
                publisher._changed.wait_for(lambda: not publisher._queue and not publisher._sending, 20)
                assert receive().payload == b"online"
                assert [sequence(receive()) for _ in range(3)] == [7, 8, 9]


def test_exit_gives_up_on_an_absent_broker(monkeypatch, caplog):
    monkeypatch.setattr(mqtt, "FLUSH_SECONDS", 0.1)
    url = f"mqtt://127.0.0.1:{free_port()}"
    with Publisher(url, "gate") as publisher:
        publisher.publish(device_report())
    assert f"Reports not delivered to {url}: 1." in caplog.text


@pytest.mark.parametrize(("password", "outcome"), [("secret%40%2F", "Connected"), ("secret", "refused the login")])
def test_a_login_is_decoded_and_never_logged(tmp_path, caplog, password, outcome):
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "me@site", "secret@/"], check=True)
    with (
        mosquitto(settings=f"password_file {tmp_path / 'users'}") as port,
        Publisher(f"mqtt://me%40site:{password}@127.0.0.1:{port}", "gate"),
    ):
        wait_until(lambda: caplog.records)
    assert outcome in caplog.messages[0]
    assert "secret" not in caplog.text


@pytest.mark.parametrize(
    ("holder", "trusted", "outcome"),
    [("IP:127.0.0.1", True, "Connected"), ("IP:127.0.0.1", False, "verify failed"), ("DNS:other", True, "mismatch")],
)
def test_tls_is_verified(tmp_path, monkeypatch, caplog, holder, trusted, outcome):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN=broker -addext subjectAltName={holder}".split()
    subprocess.run([*make, "-keyout", key, "-out", certificate], check=True)
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with (
        mosquitto(settings=f"allow_anonymous true\ncertfile {certificate}\nkeyfile {key}") as port,
        Publisher(f"mqtts://127.0.0.1:{port}", "gate"),
    ):
        wait_until(lambda: caplog.records)
    assert outcome in caplog.messages[0]
