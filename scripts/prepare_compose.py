"""Fills the volumes of compose.yaml, so that each service sees only its own secrets. A later run keeps them all."""

import argparse
import os
import secrets
import shutil
import sys
import tempfile
from pathlib import Path

import cv2
from make_credentials import make_credentials, read_names

from sightcheck.demo import scenes
from sightcheck.demo.show import WINDOW, export_bundle
from sightcheck.runtime.common.disk import write_whole
from sightcheck.runtime.common.errors import SightcheckError

DEMO_CAMERA = "demo"


def secret(path: Path) -> str:
    if not path.exists():
        write_whole(path, secrets.token_hex(16).encode())
    return path.read_text()


def share_credentials(volumes: Path, host: str, devices: list[str]) -> None:
    private = volumes / "private"
    (listed := private / "devices.txt").write_text("\n".join([DEMO_CAMERA, *devices]), "utf-8")
    make_credentials(read_names(listed), host, made := private / "credentials")
    for file in (made / "broker").iterdir():
        shutil.copy(file, volumes / "broker")
    for service in "collector", "camera":
        shutil.copy(made / "broker/broker.crt", volumes / service)
    shutil.copy(made / f"devices/{DEMO_CAMERA}.toml", volumes / "camera/device.toml")
    database = f"postgresql://sightcheck:{secret(volumes / 'database/password')}@database/sightcheck"
    own = f'db = "{database}"\ntoken = "{secret(private / "token")}"\n'
    write_whole(volumes / "collector/collector.toml", (made / "collector.toml").read_bytes() + own.encode())


def film_demo(camera: Path) -> None:
    (camera / "frames").mkdir(exist_ok=True)
    for index, scene in enumerate(scenes.video(WINDOW)):
        cv2.imencode(".jpg", scene.image)[1].tofile(camera / f"frames/{index}.jpg")
    if not (camera / "bundle").exists():
        with tempfile.TemporaryDirectory(dir=camera) as scratch:
            export_bundle(Path(scratch)).rename(camera / "bundle")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("volumes", type=Path)
    parser.add_argument("--host", required=True, help="the broker's name, as the devices reach it")
    parser.add_argument("--devices", default="", help="the names of further devices, separated by commas")
    arguments = parser.parse_args()
    os.umask(0o077)
    try:
        share_credentials(arguments.volumes, arguments.host, arguments.devices.split(","))
        film_demo(arguments.volumes / "camera")
    except (SightcheckError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
