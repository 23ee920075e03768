"""What the soak runs: a detector on a small disk with a false clock, its camera, a broker and a collector."""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fleet_rig import collector, free_port, mosquitto

from sightcheck import api
from sightcheck.demo import data_files, scenes

# isort: split
from cameras import Camera, mediamtx  # fleet_rig has put tests/support on the path
from faults import LIBFAKETIME, FalseClock, can_mount, fill, on_small_disk, seen_by, write_fragile_model
from processes import is_listening

SIDES = scenes.HEIGHT, 256
FILM_FRAMES, LABELLED_IMAGES = 600, 150


class Rig(ExitStack):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        if not (shutil.which("mediamtx") and shutil.which("ffmpeg") and LIBFAKETIME and can_mount()):
            sys.exit("The soak needs mediamtx, ffmpeg, libfaketime, and user and mount namespaces.")
        self.folder, self.database = folder, f"sqlite:///{folder}/fleet.sqlite"
        self.clock = FalseClock(folder / "clock")
        self._port, self._broker_port = free_port(), free_port()
        self._camera, self._broker = ExitStack(), ExitStack()
        self.side = SIDES[0]
        self._film = [scene.image[:, : scenes.HEIGHT] for scene in scenes.video(FILM_FRAMES)]

    def start(self) -> None:
        """No kernel is compiled yet, and the camera is not plugged in."""
        self._export()
        self.deploy("first")
        self._url = f"{self.enter_context(mediamtx(self.folder))}/camera"
        self.enter_context(self._camera)
        self.enter_context(self._broker)
        self.start_broker()
        mqtt = "--mqtt", f"mqtt://127.0.0.1:{self._broker_port}"
        self.enter_context(collector(*mqtt, "--db", self.database))
        (disk := self.folder / "disk").mkdir()
        options = f"--id soak --json --report-every 2 --port {self._port} --state state --frames frames.jsonl"
        options += " --overlays overlays --overlay-every 1 --overlay-limit 50 --audit-budget 2000"
        options += " --publish-results --send-pictures"
        command = [sys.executable, "-m", "sightcheck", "run", f"{self.folder}/bundle", self._url, *mqtt]
        self.began = time.monotonic()
        self.run = self.enter_context(
            subprocess.Popen(
                [*on_small_disk(disk, 48), *command, *options.split()],
                env=os.environ | self.clock.environment | {"NUMBA_CACHE_DIR": f"{self.folder}/kernels"},
                stderr=self.enter_context((self.folder / "run.log").open("w")),
            )
        )
        self.callback(self.run.kill)
        self._disk = seen_by(self.run, disk)
        while self.run.poll() is None and not is_listening(self._port):
            time.sleep(0.05)

    def _export(self) -> None:
        data = scenes.write_labelled(self.folder / "data", scenes.stills(LABELLED_IMAGES))
        for name in "first", "second":
            model = write_fragile_model(self.folder / f"{name}.onnx", data_files.DETECTOR)
            api.export(model, data, self.folder / name, effort=0.05)
        shutil.rmtree(data)
        os.truncate(shutil.copytree(self.folder / "first", self.folder / "damaged") / "model.onnx", 1000)

    def status(self) -> Any:
        with urllib.request.urlopen(f"http://127.0.0.1:{self._port}/status", timeout=10) as answer:
            return json.load(answer)

    def deploy(self, name: str) -> None:
        (link := self.folder / "next").symlink_to(name)
        link.replace(self.folder / "bundle")

    def plug_in(self) -> None:
        self.camera = self._camera.enter_context(Camera(self._url, self.side, images=self._film))

    def unplug(self) -> None:
        self._camera.close()

    def start_broker(self) -> None:
        self._broker.enter_context(mosquitto(self._broker_port))

    def stop_broker(self) -> None:
        self._broker.close()

    def fill_disk(self) -> None:
        fill(self._disk)

    def free_disk(self) -> None:
        (self._disk / "filler").unlink()
