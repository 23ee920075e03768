"""Runs a device at its defaults over TLS to a collector, and scales what crosses its link to a day. Linux only."""

import argparse
import socket
import struct
import sys
import time
from pathlib import Path

import fleet_rig as rig
from make_credentials import make_certificate

HEADER_BYTES = 52
"""IPv4, and TCP with timestamps."""


def traffic(connection: socket.socket) -> tuple[int, int]:
    """Bytes from and to the device, with headers, from the kernel's `tcp_info`."""
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 144)
    to_device, from_device, packets_to, packets_from = struct.unpack_from("QQII", info, 120)
    return from_device + HEADER_BYTES * packets_from, to_device + HEADER_BYTES * packets_to


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("recording", type=Path, help="played in a loop")
    parser.add_argument("--minutes", type=int, default=10)
    arguments = parser.parse_args()
    with rig.scratch("sqlite") as (folder, database):
        make_certificate(folder, "127.0.0.1")
        link = rig.Link(secure := rig.free_port())
        settings = f"allow_anonymous true\nlistener {secure} 127.0.0.1\ncertfile {folder}/broker.crt\n"
        device = ["run", arguments.bundle, arguments.recording, "--loop", "--id", "camera-1234", "--site", "north"]
        device += ["--state", folder, "--mqtt", f"mqtts://127.0.0.1:{link.port}", "--mqtt-ca", folder / "broker.crt"]
        with (
            rig.mosquitto(settings=f"{settings}keyfile {folder}/broker.key") as port,
            rig.collector("--mqtt", f"mqtt://127.0.0.1:{port}", "--db", database),
            rig.running(sys.executable, "-m", "sightcheck", *device),
        ):
            while not link.clients:
                time.sleep(1)
            time.sleep(30)
            before = traffic(link.clients[0])
            time.sleep(60 * arguments.minutes)
            after = traffic(link.clients[0])
    sent, received = ((end - start) * 1440 / arguments.minutes / 1e6 for start, end in zip(before, after, strict=True))
    print(f"A day: {sent:.2f} MB sent, {received:.2f} MB received. Starting: {sum(before) / 1e3:.1f} kB.")


if __name__ == "__main__":
    main()
