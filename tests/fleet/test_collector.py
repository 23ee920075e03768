import json
import sys
import threading
import time
from contextlib import contextmanager

import pytest
from arrivals import arrival
from broker import mosquitto, subscriber
from processes import free_port, is_listening, running, wait_until
from reports import device_report
from sqlalchemy import func, select

from sightcheck import api
from sightcheck.fleet import collector as collector_module
from sightcheck.fleet import schema
from sightcheck.fleet.collector import Collector, prune
from sightcheck.fleet.database import open_database
from sightcheck.fleet.options import CollectOptions
from sightcheck.fleet.store import store
from sightcheck.runtime.common.state_folder import default_state_folder
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.delivery.outbox import outbox_path
from sightcheck.runtime.delivery.outbox_file import OutboxFile
from sightcheck.runtime.delivery.route import deliver
from sightcheck.runtime.messages.protocol import HEARTBEAT_TOPIC
from sightcheck.runtime.net import mqtt

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("patient_delivery")]


@contextmanager
def collecting(engine, port, group=None, keep_days=1):
    options = CollectOptions(mqtt=f"mqtt://127.0.0.1:{port}", group=group, keep_days=keep_days)
    collector, stop = Collector(engine, options), threading.Event()
    thread = threading.Thread(target=collector.run, args=[stop])
    thread.start()
    try:
        wait_until(lambda: collector.hearing)
        yield collector
    finally:
        stop.set()
        thread.join()


@contextmanager
def device(port=None):
    options = ReportOptions(mqtt=port and f"mqtt://127.0.0.1:{port}", state=default_state_folder(), id="gate-3")
    with deliver(options, lambda report: None) as delivery:
        yield delivery.turn


def count(engine, table=schema.reports):
    with engine.connect() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def left_in_outbox():
    file = OutboxFile(outbox_path(default_state_folder(), "gate-3"))
    file.close()
    return file.count


def test_two_collectors_share_a_backlog_and_a_poison_report_leaves_the_outbox_too(engine):
    with device() as send:
        for number in range(1500):
            send(device_report(sequence=number))
        send(device_report(sequence=1500, source="x" * 70_000))
    with mosquitto() as port, collecting(engine, port, "all"), collecting(engine, port, "all"), device(port):
        wait_until(lambda: count(engine) == 1500)
    assert (left_in_outbox(), count(engine, schema.set_aside)) == (0, 1)
    with engine.connect() as connection:
        assert connection.scalar(select(func.sum(schema.hours.c.frames))) == 1500 * 30


def test_a_deleted_report_is_still_known_and_its_sums_stay(engine):
    old, recent = (arrival(1.7e9, 1.7e9, sequence=1), arrival(1.7e9, time.time(), sequence=2))
    store(engine, [old, recent])
    with mosquitto() as port, collecting(engine, port):
        wait_until(lambda: count(engine) == 1)
    assert prune(engine, time.time() - 3600) == 0
    assert store(engine, [old]) == {old.topic: {"9f2c": [(1, 1)]}}
    with engine.connect() as connection:
        assert connection.scalars(select(schema.reports.c.sequence)).all() == [2]
        assert connection.scalars(select(schema.hours.c.frames)).all() == [60]


def test_the_heartbeat_stops_while_the_database_is_down_and_nothing_is_lost(postgres_server, monkeypatch):
    monkeypatch.setattr(collector_module, "LONGEST_RETRY_SECONDS", 0.2)
    monkeypatch.setattr(mqtt, "LONGEST_RETRY_SECONDS", 0.2)
    with (
        open_database(postgres_server.new_database()) as engine,
        mosquitto() as port,
        subscriber(port, HEARTBEAT_TOPIC) as receive,
        collecting(engine, port) as collector,
        device(port) as send,
    ):
        assert receive().payload == b"alive"
        postgres_server.stop()
        try:
            send(device_report(sequence=1))
            assert (receive().payload, collector.hearing) == (b"", False)
            send(device_report(sequence=2))
        finally:
            postgres_server.start()
        assert receive().payload == b"alive"
        wait_until(lambda: count(engine) == 2)


def test_the_command_brings_its_own_broker_and_database_and_loads_no_model_library(tmp_path):
    port, loaded = free_port(), tmp_path / "modules.json"
    script = (
        "import atexit, json, sys, sightcheck.cli\n"
        f"atexit.register(lambda: json.dump(list(sys.modules), open({str(loaded)!r}, 'w')))\n"
        "sightcheck.cli.main()"
    )
    command = [sys.executable, "-c", script, "collect", "--broker-port", port, "--port", 0]
    with running(*command) as process, open_database() as engine:
        with device() as send:
            for number in range(300):
                send(device_report(sequence=number))
        wait_until(lambda: is_listening(port))  # or the device's pauses would grow while a slow machine starts it
        with device(port):
            wait_until(lambda: count(engine) == 300)
        with pytest.raises(api.SightcheckError, match="--broker-port"):
            api.collect(broker_port=port)
        process.terminate()
        assert process.wait() == 0
    assert left_in_outbox() == 0
    assert not {"numba", "onnxruntime", "cv2"} & set(json.loads(loaded.read_text()))


@pytest.mark.parametrize(
    "options",
    [{"group": "a"}, {"group": "a/b", "mqtt": "mqtt://127.0.0.1"}]
    + [{name: -1} for name in ("keep_days", "keep_images_days", "broker_port", "alert_wait")],
)
def test_bad_options_are_refused(options):
    with pytest.raises(api.SightcheckError, match="--" + next(iter(options)).replace("_", "-")):
        api.collect(**{"broker_port": free_port()} | options)
