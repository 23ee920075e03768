"""A small simulated fleet in one process: broker, collector and devices, with all their files in a scratch folder."""

import logging
import socket
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from sightcheck import api
from sightcheck.demo import scenes
from sightcheck.demo.data_files import Bytes
from sightcheck.demo.show import WINDOW, Condition, defocus, dusk, fog

CLEAR, DUSK, FOG = np.asarray, dusk(0.6), fog(0.55)
DEVICES: dict[str, tuple[str, list[Condition]]] = {
    "belt-1": ("warehouse", [CLEAR]),
    "belt-2": ("warehouse", [CLEAR]),
    "belt-3": ("warehouse", [defocus(3.5)]),
    "dock-1": ("yard", [FOG]),
    "dock-2": ("yard", [DUSK]),
    "gate": ("yard", [CLEAR, CLEAR, DUSK, FOG, FOG, FOG, CLEAR, CLEAR]),
    "van": ("road", [CLEAR]),
}
"""Each one's site, and the conditions that it goes through, a window each."""
LEAVES = "van"
"""This one plays its frames once and then falls silent."""


def serve_fleet(bundle: Path, scratch: Path, port: int, stop: threading.Event) -> None:
    logging.getLogger("sightcheck").setLevel(logging.WARNING)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        broker_port = probe.getsockname()[1]
    devices_ended = threading.Event()
    runs: list[Future[None]] = []

    def run_device(name: str) -> None:
        try:
            _run_device(bundle, scratch, name, f"mqtt://127.0.0.1:{broker_port}", stop)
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


def _run_device(bundle: Path, scratch: Path, name: str, mqtt: str, stop: threading.Event) -> None:
    site, conditions = DEVICES[name]
    (folder := scratch / name).mkdir()
    files: dict[Condition, list[Bytes]] = {condition: [] for condition in conditions}
    for scene in scenes.video(WINDOW, seed=list(DEVICES).index(name)):
        for condition, encoded in files.items():
            encoded.append(cv2.imencode(".jpg", condition(scene.image))[1])
    for index, file in enumerate(chain.from_iterable(files[condition] for condition in conditions)):
        file.tofile(folder / f"{index}.jpg")
    api.run(
        bundle,
        folder,
        stop=stop,
        id=name,
        site=site,
        mqtt=mqtt,
        state=scratch,
        report_every=2,
        max_silence=20,
        loop=name != LEAVES,
    )
