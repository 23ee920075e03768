"""Sends a simulated fleet's reports, one a message, through mosquitto to `sightcheck collect`, and times its CPU."""

import argparse
import json
import sys
import time
import uuid
from contextlib import ExitStack
from itertools import islice

import fleet_rig as rig
import psutil
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from sightcheck.fleet.database import open_database
from sightcheck.runtime.messages.protocol import Wait, stamp, topic

WINDOW = 900
"""Unacknowledged reports at one time, which a default mosquitto can queue."""
RESEND_SECONDS = 10.0

Messages = dict[tuple[str, int], bytes]


def send(port: int, messages: Messages, repeat_every: int) -> int:
    """Plays all devices over one connection, until each report is acknowledged. Returns the messages sent."""
    pending, in_flight, sent = iter(messages), set[tuple[str, int]](), 0

    def acknowledged(_client: Client, _data: object, message: MQTTMessage) -> None:
        device = message.topic.split("/")[1]
        for ranges in json.loads(message.payload).values():
            in_flight.difference_update((device, number) for first, last in ranges for number in range(first, last + 1))

    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = acknowledged
    client.connect("127.0.0.1", port)
    client.subscribe("sightcheck/+/ack")
    progress = time.monotonic()
    while (due := list(islice(pending, WINDOW - len(in_flight)))) or in_flight:
        if not due and time.monotonic() > progress + RESEND_SECONDS:
            due = list(in_flight)
        for key in due:
            in_flight.add(key)
            for _ in range(2 if repeat_every and sent % repeat_every == 0 else 1):
                client.publish(topic(key[0], "report"), messages[key])
                sent, progress = sent + 1, time.monotonic()
        if client.loop(0.1):
            sys.exit("mosquitto hung up")
    client.disconnect()
    return sent


def cpu_seconds() -> dict[str, float]:
    """Of the processes that this script started."""
    totals = dict.fromkeys(["collectors", "mosquitto", "postgres"], 0.0)
    for process in psutil.Process().children(recursive=True):
        totals[process.name() if process.name() in totals else "collectors"] += sum(process.cpu_times()[:4])
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=10_000)
    parser.add_argument("--reports", type=int, default=10, help="from each device")
    parser.add_argument("--collectors", type=int, default=1)
    parser.add_argument("--repeat-every", type=int, default=0, help="send every Nth message twice")
    rig.add_database_option(parser)
    arguments = parser.parse_args()

    boots, messages = {f"camera-{number}": uuid.uuid4().hex for number in range(arguments.devices)}, Messages()
    for sequence in range(1, arguments.reports + 1):
        for device, boot in boots.items():
            report = rig.simulated_report(device, boot, sequence)
            messages[device, sequence] = stamp(report.model_dump_json().encode(), Wait(0.05, True))

    with rig.scratch(arguments.db) as (_, database), rig.mosquitto() as port, ExitStack() as collectors:
        group = ["--group", "all"] if arguments.collectors > 1 else []
        with rig.subscriber(port) as receive:
            for _ in range(arguments.collectors):
                collectors.enter_context(rig.collector("--mqtt", f"mqtt://127.0.0.1:{port}", "--db", database, *group))
                receive()  # its heartbeat
        before, start = cpu_seconds(), time.monotonic()
        sent = send(port, messages, arguments.repeat_every)
        seconds, after = time.monotonic() - start, cpu_seconds()
        collectors.close()
        with open_database(database) as engine, engine.connect() as connection:
            counts = rig.stored(engine)
            size_query = "SELECT pg_database_size(current_database())"
            if engine.name == "sqlite":
                size_query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            size = connection.exec_driver_sql(size_query).scalar_one()

    print(f"{sent:,} messages of {len(next(iter(messages.values())))} bytes in {seconds:.1f} s.")
    print("{:,} rows, {:,} distinct, {:,} in the hourly sums.".format(*counts), f"{size // counts[0]} bytes each.")
    for name in before:
        if used := after[name] - before[name]:
            print(f"{name}: {len(messages) / used:,.0f} reports a second of CPU time")
    sys.exit(set(counts) != {len(messages)})


if __name__ == "__main__":
    main()
