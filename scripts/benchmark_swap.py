"""Swaps a bundle many times under a running device, and prints the gaps between frames and what the process holds."""

import argparse
import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from sightcheck.runtime.bundle.manifest import MANIFEST_FILE, read_manifest

QUIET_SECONDS = 5


def renamed(bundle: Path, folder: Path) -> Path:
    shutil.copytree(bundle, folder)
    manifest = read_manifest(bundle).model_copy(update={"model": folder.name})
    (folder / MANIFEST_FILE).write_text(manifest.model_dump_json())
    return folder


def measure(bundle: Path, recording: Path, swaps: int, scratch: Path) -> None:
    copies, link, log = [renamed(bundle, scratch / name) for name in "ab"], scratch / "link", scratch / "frames"
    link.symlink_to(copies[0])
    command = [sys.executable, "-m", "sightcheck", "run", str(link), str(recording), "--loop", "--frames", str(log)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as device:
        assert device.stdout
        try:
            while not (log.exists() and log.stat().st_size) and device.poll() is None:
                time.sleep(0.1)
            time.sleep(QUIET_SECONDS)
            process, marks = psutil.Process(device.pid), [time.monotonic()]
            for number in range(1, swaps + 1):
                (scratch / "next").symlink_to(copies[number % 2])
                (scratch / "next").replace(link)
                device.send_signal(signal.SIGHUP)
                next(line for line in device.stdout if line.startswith("Now running"))
                time.sleep(0.3)
                marks.append(time.monotonic())
                if number in (1, swaps) or number % 10 == 0:
                    held = process.memory_info().rss / 2**20, process.num_threads(), process.num_fds()
                    print("After swap {}: {:.0f} MB, {} threads, {} files".format(number, *held))
        finally:
            device.terminate()
            device.communicate()
    times = np.array([json.loads(line)["time"] for line in log.read_text().splitlines()])
    gaps, stretches = np.diff(times) * 1000, np.searchsorted(marks, times[1:])
    longest = [gaps[stretches == number].max() for number in range(swaps + 1)]
    print(f"Longest gap between frames: {longest[0]:.0f} ms before any swap.")
    print(f"During a swap: {np.median(longest[1:]):.0f} ms in the median, {max(longest[1:]):.0f} ms at worst.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--swaps", type=int, default=50)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(arguments.bundle, arguments.recording, arguments.swaps, Path(folder))
