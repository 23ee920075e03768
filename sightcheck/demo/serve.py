"""A small simulated fleet in one process: broker, collector and devices, with all their files in a scratch folder."""

import logging
import socket
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from sightcheck import api
from sightcheck.demo import data_files, scenes
from sightcheck.demo.data_files import Bytes
from sightcheck.demo.show import OVERLAP, WINDOW, Condition, dusk, fog


def cover(image: Bytes) -> Bytes:
    """Cardboard over the left of the lens."""
    edge = int(0.6 * image.shape[1])
    return np.hstack([(image[:, :edge] // 32 + (70, 105, 140)).astype(np.uint8), image[:, edge:]])


class SimulatedCamera(NamedTuple):
    site: str
    conditions: list[Condition]
    """It goes through these, a window each."""
    is_upgraded: bool = True
    """If not, it runs the earlier model, with the later one as its candidate, and sends frames to be labelled."""
    leaves: bool = False
    """It plays its frames once, and falls silent."""


CLEAR, DUSK, FOG = np.asarray, dusk(0.6), fog(0.55)
DEVICES = {
    "belt-1": SimulatedCamera("warehouse", [CLEAR]),
    "belt-2": SimulatedCamera("warehouse", [CLEAR], is_upgraded=False),
    "belt-3": SimulatedCamera("warehouse", [cover]),
    "dock-1": SimulatedCamera("yard", [FOG]),
    "dock-2": SimulatedCamera("yard", [DUSK]),
    "gate": SimulatedCamera("yard", [CLEAR, CLEAR, DUSK, FOG, FOG, FOG, CLEAR, CLEAR]),
    "van": SimulatedCamera("road", [CLEAR], leaves=True),
}
EARLIER_IMAGES, EARLIER_EFFORT, EARLIER_THRESHOLD = 100, 0.1, 0.8
"""The earlier model is the same detector, exported in haste with too high a threshold."""
AUDIT_BUDGET = 3000
"""Its first frames are drawn within half a minute."""
SECONDS_CLEAR, SECONDS_COVERED = 45, 90
"""Enough to learn a view, and to find it lost."""


def serve_fleet(bundle: Path, scratch: Path, port: int, stop: threading.Event) -> None:
    logging.getLogger("sightcheck").setLevel(logging.WARNING)
    earlier = _export_earlier(scratch)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        broker_port = probe.getsockname()[1]
    devices_ended = threading.Event()
    runs: list[Future[None]] = []

    def run_device(name: str) -> None:
        try:
            _run_device(bundle, earlier, scratch, name, f"mqtt://127.0.0.1:{broker_port}", stop)
        except Exception:
            stop.set()
            raise

    def end_after_devices() -> None:
        wait(runs)
        devices_ended.set()  # only now, so that the collector takes their last reports

    def start_devices(address: str) -> None:
        runs.extend(pool.submit(run_device, name) for name in DEVICES)
        pool.submit(end_after_devices)
        print(f"The dashboard of {len(DEVICES)} simulated devices is at {address} until you press Ctrl-C.", flush=True)

    with ThreadPoolExecutor(len(DEVICES) + 1) as pool:
        try:
            db = f"sqlite:///{scratch}/fleet.sqlite"
            api.collect(
                stop=devices_ended, broker_port=broker_port, db=db, port=port, alert_wait=5, on_serving=start_devices
            )
        finally:
            stop.set()
    for run in runs:
        run.result()


def _export_earlier(scratch: Path) -> Path:
    data = scenes.write_labelled(scratch / "fewer", scenes.stills(EARLIER_IMAGES))
    options: dict[str, Any] = {"threshold": EARLIER_THRESHOLD, "overlap": OVERLAP, "effort": EARLIER_EFFORT}
    api.export(data_files.DETECTOR, data, scratch / "earlier", name="earlier", **options)
    return scratch / "earlier"


def _record_covering(path: Path, seed: int) -> Path:
    """A recording plays faster than it was filmed, so nobody waits the minutes that a lost view takes."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 1, (scenes.WIDTH, scenes.HEIGHT))
    for second, scene in enumerate(scenes.video(SECONDS_CLEAR + SECONDS_COVERED, seed)):
        writer.write(scene.image if second < SECONDS_CLEAR else cover(scene.image))
    writer.release()
    return path


def _run_device(bundle: Path, earlier: Path, scratch: Path, name: str, mqtt: str, stop: threading.Event) -> None:
    (site, conditions, is_upgraded, leaves), seed = DEVICES[name], list(DEVICES).index(name)
    (folder := scratch / name).mkdir()
    files: dict[Condition, list[Bytes]] = {condition: [] for condition in conditions}
    for scene in scenes.video(WINDOW, seed):
        for condition, encoded in files.items():
            encoded.append(cv2.imencode(".jpg", condition(scene.image))[1])
    for index, file in enumerate(chain.from_iterable(files[condition] for condition in conditions)):
        file.tofile(folder / f"{index}.jpg")
    options: dict[str, Any] = {"id": name, "site": site, "mqtt": mqtt, "state": scratch, "stop": stop}
    options |= {"report_every": 2, "max_silence": 20, "send_pictures": True}
    if cover in conditions:
        api.run(bundle, _record_covering(scratch / f"{name}.avi", seed), **options)
    if not is_upgraded:
        options |= {"candidate": bundle, "audit_budget": AUDIT_BUDGET}
    api.run(bundle if is_upgraded else earlier, folder, loop=not leaves, **options)
