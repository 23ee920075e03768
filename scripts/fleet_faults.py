"""Kills devices, mosquitto and the collector at seeded moments, cuts the link, and then accounts for every report.

Each device runs the demo's detector on a looped video. It reports at each frame, and retries sooner than by default.
"""

import argparse
import json
import queue
import random
import shutil
import sys
import time
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import fleet_rig as rig
from sqlalchemy import func, select

from sightcheck import api
from sightcheck.demo import data_files, scenes
from sightcheck.fleet import schema
from sightcheck.fleet.database import open_database
from sightcheck.runtime.delivery import resend, uplink
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.delivery.route import deliver
from sightcheck.runtime.messages.protocol import topic
from sightcheck.runtime.messages.report import DeviceReport
from sightcheck.runtime.net import mqtt

# isort: split
from videos import film  # fleet_rig has put tests/support on the path

DEVICES = ["gate-1", "van/2"]
DRAIN_SECONDS = 120.0
RATE, VIDEO_FRAMES, LABELLED_IMAGES = 25, 250, 150


def prepare(folder: Path, bundle: Path | None) -> None:
    """Writes what the devices run on."""
    film(folder / "video.avi", [scene.image for scene in scenes.video(VIDEO_FRAMES)], RATE)
    if bundle:
        shutil.copytree(bundle, folder / "bundle")
    else:
        data = scenes.write_labelled(folder / "data", scenes.stills(LABELLED_IMAGES))
        api.export(data_files.DETECTOR, data, folder / "bundle", effort=0.05)
    api.Monitor(folder / "bundle")  # or each device might be killed before it has compiled its kernels


def be_device(name: str, url: str, folder: Path, drain: bool) -> None:
    """Logs each report when `run --json` would print it."""
    mqtt.LONGEST_RETRY_SECONDS = resend.LONGEST_PAUSE_SECONDS = resend.ACK_SECONDS = 1.0
    uplink.FLUSH_SECONDS = DRAIN_SECONDS
    options: dict[str, Any] = {"mqtt": url, "id": name, "state": folder}
    with (folder / f"{uuid.uuid4().hex}.printed").open("w", buffering=1) as log:

        def on_report(report: DeviceReport) -> None:
            print(report.model_dump_json(), file=log)

        if drain:
            with deliver(ReportOptions(**options), on_report):
                return
        api.run(folder / "bundle", folder / "video.avi", loop=True, report_every=0.02, on_report=on_report, **options)


def await_acknowledgement(port: int, device: str | None) -> None:
    with rig.subscriber(port, topic(device, "ack") if device else "sightcheck/+/ack") as receive:
        for _ in range(5):  # a busy machine may need several rounds of the subscriber's patience
            with suppress(queue.Empty):
                receive()
                return
    sys.exit("No report is being acknowledged.")


def inflict(kills: int, seed: int, folder: Path, database: str) -> Counter[str]:
    port, chance = rig.free_port(), random.Random(seed)
    link = rig.Link(port)
    url = f"mqtt://127.0.0.1:{link.port}"
    parts: dict[str, Callable[[], AbstractContextManager[object]]] = {
        "broker": partial(rig.mosquitto, port),
        "collector": partial(rig.collector, "--mqtt", f"mqtt://127.0.0.1:{port}", "--db", database),
    }
    for name in DEVICES:
        parts[name] = partial(rig.running, sys.executable, __file__, "--device", name, url, folder)
    victims = list(islice(cycle(parts), kills))
    faults = victims + ["link"] * max(1, kills // 5)
    chance.shuffle(faults)

    with ExitStack() as everything:
        alive = {name: everything.enter_context(ExitStack()) for name in parts}
        for name, start in parts.items():
            alive[name].enter_context(start())
        for number, fault in enumerate(faults):
            # Most faults strike while reports flow. The others may strike a part that is still starting.
            if number % 3 != 2:
                await_acknowledgement(port, fault if fault in DEVICES else None)
            time.sleep(chance.uniform(0, 0.5))
            if fault == "link":
                link.cut = True
                time.sleep(chance.uniform(0.2, 2))
                link.cut = False
            else:
                alive[fault].close()  # with SIGKILL
                time.sleep(chance.uniform(0, 0.5))
                alive[fault].enter_context(parts[fault]())

        deadline = time.monotonic() + DRAIN_SECONDS
        for name in DEVICES:
            alive[name].close()
            while rig.left_in_outbox(folder, name) and time.monotonic() < deadline:
                be_device(name, url, folder, drain=True)
    return Counter(faults)


def account(folder: Path, database: str) -> dict[str, int]:
    # A device can die in the middle of a line.
    printed = {line for log in folder.glob("*.printed") for line in log.read_text().split("\n")[:-1]}
    with open_database(database) as engine, engine.connect() as connection:
        rows, distinct, _ = rig.stored(engine)
        figures = schema.hour_figures.c
        frames = connection.scalar(select(func.sum(schema.hours.c.frames))) or 0
        boxes = connection.scalar(select(func.sum(figures.denominator)).where(figures.figure == "precision")) or 0
        reports = connection.execute(select(schema.reports).order_by("sequence")).all()
    tallies = [DeviceReport.model_validate_json(report.body).since_last for report in reports]
    reported = sum(each.frames for each in tallies), sum(each.sums["precision"][1] for each in tallies)
    # These also cover reports that were stored but not yet printed when their device died.
    last_of_boot = {report.boot: report.sequence for report in reports}
    return {
        "printed": len(printed),
        "stored": rows,
        "boxes": round(boxes),
        "lost": len(printed - {report.body for report in reports}),
        "gaps": sum(last_of_boot.values()) - distinct,
        "doubled": rows - distinct,
        "miscounted": round(abs(int(frames) - reported[0]) + abs(boxes - reported[1])),
        "undelivered": sum(rig.left_in_outbox(folder, name) for name in DEVICES),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--bundle", type=Path, help="one of the demo's detector, which saves exporting it")
    parser.add_argument("--device", nargs=3, help=argparse.SUPPRESS)
    rig.add_database_option(parser)
    arguments = parser.parse_args()
    if arguments.device:
        name, url, folder = arguments.device
        return be_device(name, url, Path(folder), drain=False)
    with rig.scratch(arguments.db) as (folder, database):
        prepare(folder, arguments.bundle)
        faults = inflict(arguments.kills, arguments.seed, folder, database)
        result = account(folder, database)
    print(json.dumps({"faults": faults} | result))
    sys.exit(any(bool(count) != (name in ("printed", "stored", "boxes")) for name, count in result.items()))


if __name__ == "__main__":
    main()
