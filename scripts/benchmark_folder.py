"""Measures `run --once` on a folder of many images: the first run, and a waking with twenty new ones."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

from sightcheck.demo import data_files


def add_photos(folder: Path, first: int, count: int) -> None:
    images = [cv2.imencode(".jpg", image)[1].tobytes() for image in data_files.read_split("stream")[0][:count]]
    for number in range(first, first + count):
        path = folder / f"{100 + number // 9999}MEDIA/IMG_{number % 9999:04}.JPG"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(images[number % len(images)])
        os.utime(path, (time.time() - 2,) * 2)


def wake(label: str, bundle: Path, folder: Path) -> None:
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    arguments = ["run", str(bundle), str(folder / "photos"), "--once", "--state", str(folder / "state")]
    subprocess.run([sys.executable, "-m", "sightcheck", *arguments], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    size = sum(path.stat().st_size for path in folder.glob("state/*.state"))
    print(f"{label}: {time.monotonic() - began:.1f} s, {cpu:.1f} s of CPU, {size / 1e6:.1f} MB of state", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--files", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, count = Path(scratch), 0
        for label, new in ("20 photos", 20), ("20 more", 20), ("the backlog", arguments.files), ("20 more", 20):
            add_photos(folder / "photos", count, new)
            wake(f"{label}, beside {count:,} scored", arguments.bundle, folder)
            count += new


if __name__ == "__main__":
    main()
