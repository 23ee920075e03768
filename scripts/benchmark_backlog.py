"""Fills a device's outbox with simulated reports, and drains it through a default mosquitto to a collector."""

import argparse
import sys
import time
import uuid

import fleet_rig as rig

from sightcheck.fleet.database import open_database
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.delivery.outbox import Outbox, outbox_path
from sightcheck.runtime.delivery.uplink import Uplink
from sightcheck.runtime.net.mqtt import Broker
from sightcheck.runtime.net.options import BrokerOptions

PATIENCE_SECONDS = 900


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=int, default=100_000)
    rig.add_database_option(parser)
    arguments = parser.parse_args()
    with rig.scratch(arguments.db) as (folder, database), rig.mosquitto() as port:
        path, url, boot = outbox_path(folder, "van"), f"mqtt://127.0.0.1:{port}", uuid.uuid4().hex
        with Outbox(path, ReportOptions.outbox_size) as outbox:
            for sequence in range(arguments.reports):
                outbox.add(rig.simulated_report("van", boot, sequence))
                list(outbox.safe())
        print(f"The outbox holds {arguments.reports:,} reports in {path.stat().st_size / 1e6:.0f} MB.")

        with rig.collector("--mqtt", url, "--db", database), Outbox(path, ReportOptions.outbox_size) as outbox:
            with rig.subscriber(port) as receive:
                receive()  # the collector's heartbeat
            start = time.monotonic()
            with Uplink(Broker(BrokerOptions(mqtt=url)), "van", outbox):
                while outbox.waiting() and time.monotonic() < start + PATIENCE_SECONDS:
                    time.sleep(0.1)
                seconds = time.monotonic() - start
        with open_database(database) as engine:
            counts = rig.stored(engine)
    print("Drained in {:.0f} s: {:,} rows, {:,} distinct, {:,} in the hourly sums.".format(seconds, *counts))
    sys.exit(set(counts) != {arguments.reports})


if __name__ == "__main__":
    main()
