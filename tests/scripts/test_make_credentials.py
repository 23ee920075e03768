import queue
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from broker import mosquitto
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from processes import PATIENCE_SECONDS, free_port, is_listening, running, wait_until
from reports import device_report
from sqlalchemy import select

from sightcheck.fleet import schema
from sightcheck.fleet.database import open_database
from sightcheck.runtime.common.text_files import read_toml
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.delivery.route import deliver
from sightcheck.runtime.messages.protocol import HEARTBEAT_TOPIC, topic, topic_name

pytestmark = [pytest.mark.slow, pytest.mark.needs("mosquitto_passwd", "openssl")]

SCRIPT = Path(__file__).parents[2] / "scripts/make_credentials.py"
ODD_NAME = "tör 3/+#:%"


def make(folder, names):
    (folder / "devices.txt").write_text(names, encoding="utf-8-sig")
    command = [sys.executable, SCRIPT, folder / "devices.txt", "--host", "127.0.0.1", "--out", folder / "out"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def fleet(tmp_path):
    """The shipped configuration, moved to free ports of loopback. Gives a name's URL, and the certificate."""
    assert make(tmp_path, f"gate\r\n {ODD_NAME}\r\n\r\nstolen").returncode == 0
    files = {name: tmp_path / f"out/devices/{topic_name(name)}.toml" for name in ("gate", ODD_NAME, "stolen")}
    urls = {name: read_toml(file)["mqtt"] for name, file in (files | {"": tmp_path / "out/collector.toml"}).items()}
    assert make(tmp_path, f"gate\n{ODD_NAME}\n").stdout.startswith("Revoked stolen")

    ports, folder = {"8883": free_port(), "8884": free_port()}, tmp_path / "out/broker"
    config = (folder / "sightcheck.conf").read_text().replace("/etc/mosquitto/sightcheck", str(folder))
    with mosquitto(settings=re.sub(r"listener (\d+)", lambda found: f"listener {ports[found[1]]} 127.0.0.1", config)):
        wait_until(lambda: all(map(is_listening, ports.values())))  # they open after the first
        yield {name: f"{url[:-4]}{ports[url[-4:]]}" for name, url in urls.items()}, folder / "broker.crt"


@contextmanager
def logged_in(url, certificate, client_id=""):
    """Yields the client, which listens to everything, and a function that gives its next event."""
    parts, events = urlsplit(url), queue.Queue()
    client = Client(CallbackAPIVersion.VERSION2, client_id=client_id, reconnect_on_failure=False)
    client.username_pw_set(unquote(parts.username), parts.password)
    client.tls_set(certificate)
    client.on_connect = lambda *given: events.put("refused") if given[3].is_failure else client.subscribe("#")
    client.on_subscribe = lambda *_: events.put("listening")
    client.on_message = lambda _client, _data, message: events.put(message.topic)
    client.connect(parts.hostname, parts.port)
    client.loop_start()
    try:
        yield client, lambda: events.get(timeout=PATIENCE_SECONDS)
    finally:
        client.disconnect()


def test_a_device_reaches_only_its_own_topics(fleet):
    urls, certificate = fleet
    with (
        logged_in(urls[""], certificate) as (collector, collector_hears),
        logged_in(urls[ODD_NAME], certificate, "same") as (other, other_hears),
        logged_in(urls["gate"], certificate, "same") as (gate, gate_hears),
    ):
        assert collector_hears() == other_hears() == gate_hears() == "listening"
        forbidden = [*(topic(ODD_NAME, channel) for channel in ("report", "online", "ack")), HEARTBEAT_TOPIC]
        for name in *forbidden, topic("gate", "ack"), topic("gate", "report"):
            gate.publish(name, "x")
        assert collector_hears() == topic("gate", "report")
        other.publish(topic(ODD_NAME, "report"), "x")
        assert collector_hears() == topic(ODD_NAME, "report")
        for name in topic(ODD_NAME, "ack"), HEARTBEAT_TOPIC, topic("gate", "ack"):
            collector.publish(name, "x")
        assert [gate_hears(), gate_hears()] == [HEARTBEAT_TOPIC, topic("gate", "ack")]
        assert [other_hears(), other_hears()] == [topic(ODD_NAME, "ack"), HEARTBEAT_TOPIC]

    on_collectors_port = urls["gate"].rpartition(":")[0] + ":" + urls[""].rpartition(":")[2]
    for url in urls["stolen"], on_collectors_port:
        with logged_in(url, certificate) as (_, hears):
            assert hears() == "refused"


def test_the_settings_files_connect_a_device_to_a_group_of_collectors(fleet, tmp_path, monkeypatch):
    urls, certificate = fleet
    monkeypatch.setenv("SIGHTCHECK_PORT", "0")
    options = ["--config", tmp_path / "out/collector.toml", "--mqtt", urls[""], "--mqtt-ca", certificate]
    with (
        running(sys.executable, "-m", "sightcheck", "collect", "--group", "all", *options),
        deliver(ReportOptions(mqtt=urls[ODD_NAME], mqtt_ca=certificate, id=ODD_NAME), lambda report: None) as delivery,
        open_database() as engine,
        engine.connect() as connection,
    ):
        delivery.turn(device_report(device=ODD_NAME))
        wait_until(lambda: connection.scalars(select(schema.devices.c.device)).all() == [ODD_NAME])


def test_secrets_are_private_and_a_clock_in_1970_accepts_the_certificate(tmp_path):
    make(tmp_path, "gate")
    out = tmp_path / "out"
    assert not any(file.stat().st_mode & 0o077 for file in [out, *out.rglob("*.toml"), out / "broker/broker.key"])
    password = urlsplit(read_toml(out / "devices/gate.toml")["mqtt"]).password
    assert password not in (out / "broker/devices.passwords").read_text()
    certificate = out / "broker/broker.crt"
    subprocess.run(["openssl", "verify", "-attime", "60", "-CAfile", certificate, certificate], check=True)


@pytest.mark.parametrize("names", ["\n", "gate\nGate", "van\nvan:signs", "name,site\ngate,north"])
def test_an_unclear_list_changes_nothing(tmp_path, names):
    assert make(tmp_path, names).stderr.count("\n") == 1
    assert not (tmp_path / "out").exists()
