import json
import logging
import signal
import sys
import threading
from contextlib import contextmanager

import pytest
from broker import mosquitto, subscriber
from paho.mqtt.publish import single
from processes import free_port, running, wait_until
from reports import device_report

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.delivery import outbox, uplink
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.delivery.route import deliver
from sightcheck.runtime.messages.protocol import HEARTBEAT_TOPIC, unstamp
from sightcheck.runtime.net import mqtt
from sightcheck.runtime.net.options import BrokerOptions

pytestmark = [pytest.mark.slow, pytest.mark.needs("mosquitto"), pytest.mark.usefixtures("patient_delivery")]

REPORTS, ACK = "sightcheck/gate/report", "sightcheck/gate/ack"


@pytest.fixture(autouse=True)
def threads_end(caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(mqtt, "LONGEST_RETRY_SECONDS", 0.2)
    others = set(threading.enumerate())
    yield
    wait_until(lambda: not any("mqtt" in thread.name for thread in set(threading.enumerate()) - others))


@contextmanager
def device(port, name="gate"):
    """Yields a function that makes the reports with the given numbers."""
    with deliver(ReportOptions(mqtt=f"mqtt://127.0.0.1:{port}", id=name), lambda report: None) as delivery:
        yield lambda *numbers, boot="new": [delivery.turn(device_report(boot=boot, sequence=n)) for n in numbers]


def say(port, topic, payload, retain=False):
    single(topic, payload, qos=1, retain=retain, hostname="127.0.0.1", port=port)


def sequence(message):
    return json.loads(message.payload)["sequence"]


def test_without_a_collector_each_report_is_published_once_between_online_and_offline(caplog):
    root = "sightcheck/gate%2F3%20%2B%23"
    with mosquitto() as port:
        with subscriber(port) as receive:
            for numbers in range(30), range(30, 32):
                with device(port, "gate/3 +#") as make:
                    make(*numbers)
                online, *reports, offline = (receive() for _ in range(len(numbers) + 2))
                assert (online.topic, online.payload, offline.payload) == (f"{root}/online", b"online", b"offline")
                assert [(report.topic, report.qos, report.payload.decode()) for report in reports] == [
                    (f"{root}/report", 1, device_report(boot="new", sequence=n).model_dump_json()) for n in numbers
                ]
        # Retained messages come in the order of the filters, so a retained report would be first.
        with subscriber(port, f"{root}/report", f"{root}/online") as receive:
            retained = receive()
        assert (retained.payload, retained.retain, retained.qos) == (b"offline", True, 1)
    assert caplog.text.count("WARNING") == caplog.text.count("No collector listens") == 2


def test_a_killed_device_goes_offline():
    script = "import signal, sys, sightcheck.runtime.delivery.route as d\n"
    script += "with d.deliver(d.ReportOptions(mqtt=sys.argv[1], id='a'), print): signal.pause()"
    with mosquitto() as port:
        with subscriber(port) as receive, running(sys.executable, "-c", script, f"mqtt://127.0.0.1:{port}") as process:
            assert receive().payload == b"online"
            process.send_signal(signal.SIGKILL)
            assert receive().payload == b"offline"
        with subscriber(port) as receive:
            assert receive().payload == b"offline"


def test_a_plain_subscriber_gets_the_newest_reports_of_an_outage(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "MAX_IN_MEMORY", 3)
    port, allowed, connect = free_port(), threading.Event(), mqtt.Broker._connect
    monkeypatch.setattr(mqtt.Broker, "_connect", lambda *arguments: allowed.wait() and connect(*arguments))
    with outbox.Outbox(tmp_path / "outbox", 100) as kept:
        with uplink.Uplink(mqtt.Broker(BrokerOptions(mqtt=f"mqtt://127.0.0.1:{port}")), "gate", kept):
            with mosquitto(port), subscriber(port) as receive:
                allowed.set()
                assert receive().payload == b"online"
                allowed.clear()
            wait_until(lambda: "was lost" in caplog.text)
            for number in range(10):
                kept.add(device_report(sequence=number))
            kept.finish()
            with mosquitto(port), subscriber(port, REPORTS) as receive:
                allowed.set()
                assert [sequence(receive()) for _ in range(3)] == [7, 8, 9]
            monkeypatch.setattr(uplink, "FLUSH_SECONDS", 0)
        assert kept.waiting() == 10


def test_a_heartbeat_brings_the_backlog_newest_first_and_only_acknowledgements_end_it(monkeypatch, caplog):
    monkeypatch.setattr(uplink, "FLUSH_SECONDS", 0.3)
    port = free_port()
    with device(port) as make:
        make(1, 2, 3, 4, boot="old")
    assert f"wait in the outbox for a collector at mqtt://127.0.0.1:{port}: 4." in caplog.text

    with mosquitto(port), subscriber(port, REPORTS) as receive:
        say(port, HEARTBEAT_TOPIC, "alive", retain=True)
        with device(port) as make:
            body, wait = unstamp(receive().payload)
            assert (body.decode(), wait.exact) == (device_report(boot="old", sequence=4).model_dump_json(), False)
            for junk in "[", '{"old": [[1]]}', '{"old": [[0, 1e30]]}', '{"other": [[1, 9]]}':
                say(port, ACK, junk)
            make(7)
            current = receive()
            assert (sequence(current), unstamp(current.payload)[1].exact) == (7, True)
            say(port, ACK, '{"old": [[1, 1], [4, 4]], "new": [[7, 7]]}')
            assert [sequence(receive()), sequence(receive())] == [3, 2]
        assert f"{port}: 2." in caplog.text


@pytest.mark.parametrize(("name", "site"), [("", None), ("x" * 201, None), ("\udcff", None), ("gate", "a\0")])
def test_names_that_a_collector_would_refuse_are_refused_at_once(tmp_path, name, site):
    with (
        pytest.raises(SightcheckError, match=r"--id|--site"),
        deliver(ReportOptions(state=tmp_path, id=name, site=site), print),
    ):
        pass
