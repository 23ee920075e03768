"""Times the start, a live camera and the interfaces, and follows memory. Run it on quiet Linux."""

import argparse
import json
import os
import shlex
import socket
import statistics
import subprocess
import sys
import time
import timeit
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from benchmark_oracle import pictures

from sightcheck.api import Monitor

RUN = [sys.executable, "-m", "sightcheck", "run"]


@contextmanager
def running(command: list[str]) -> Iterator[tuple[int, Iterator[str]]]:
    """The process id, and the lines of its reports and frames as they come."""
    command = [*command, "--json", "--frames", "/dev/stdout"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        assert process.stdout
        try:
            yield process.pid, process.stdout
        finally:
            process.terminate()
            process.communicate()


def first_result(command: list[str]) -> float:
    start = time.perf_counter()
    with running(command) as (_, lines):
        next(lines)
        return time.perf_counter() - start


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def live(command: list[str], frames: int) -> str:
    """From a decoded frame's arrival until its line is read here. Both processes see one monotonic clock."""
    with running([*command, "--loop"]) as (pid, lines):
        results = (line for line in map(json.loads, lines) if "probability" in line)
        next(results)
        start, used = time.monotonic(), cpu_seconds(pid)
        delays = [time.monotonic() - result["time"] for result in islice(results, frames)]
        seconds, used = time.monotonic() - start, cpu_seconds(pid) - used
    median, tail = 1e3 * np.quantile(delays, [0.5, 0.99])
    pace = f"{frames / seconds:.1f} frames a second, {used / seconds:.1%} of a core"
    return f"median {median:.1f} ms, 99th percentile {tail:.1f} ms, {pace}"


def idle(command: list[str], seconds: float) -> float:
    """The share of a core that a run uses while its camera is silent."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        camera = f"rtsp://127.0.0.1:{silent.getsockname()[1]}/live"
        with running([*command, camera]) as (pid, lines), silent.accept()[0]:
            next(lines)  # that the camera is absent, by when the model has loaded
            used = cpu_seconds(pid)
            time.sleep(seconds)
            return (cpu_seconds(pid) - used) / seconds


def interfaces(bundle: Path, command: list[str], video: str) -> str:
    """The API on 4K frames, and REST while a camera runs."""
    frame = np.asarray(cv2.resize(pictures(Path(video))[0], (3840, 2160)), np.uint8)
    calls: dict[str, Callable[[], object]] = {}
    for order, monitor in ("BGR", Monitor(bundle)), ("RGB", Monitor(bundle, rgb=True)):
        calls[f"observe, 4K {order}"] = partial(monitor.observe, frame)
    times = {
        name: timeit.repeat(call, number=1, repeat=50) for name, call in (calls | {"report": monitor.report}).items()
    }
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with running([*command, video, "--loop", "--port", str(port)]) as (_, lines):
        next(lines)
        for route in "/status", "/metrics":
            times[route] = timeit.repeat(partial(fetch, f"http://127.0.0.1:{port}{route}"), number=1, repeat=50)
    return "; ".join(f"{name} {1e3 * np.median(seconds):.1f} ms" for name, seconds in times.items())


def fetch(url: str) -> None:
    with urllib.request.urlopen(url) as response:
        response.read()


def resident_over(bundle: Path, source: Path, frames: int) -> list[float]:
    """Megabytes after each tenth of the frames."""
    monitor, images, sizes = Monitor(bundle), cycle(pictures(source)), []
    for _ in range(10):
        for count, image in enumerate(islice(images, frames // 10)):
            monitor.observe(image)
            if count % 1000 == 0:
                monitor.report()
        sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6)
    return sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", nargs="+", help="large models")
    parser.add_argument("--video", required=True)
    parser.add_argument("--small", type=Path, required=True, help="a small model's bundle")
    parser.add_argument("--small-source", type=Path, required=True, help="a folder of its images")
    parser.add_argument("--options", type=shlex.split, default=[], help="further options of `run`")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--live-frames", type=int, default=500)
    parser.add_argument("--memory-frames", type=int, default=1_000_000)
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    run, video, small = [*RUN, *arguments.options], arguments.video, (arguments.small, arguments.small_source)
    large = {bundle: [*run, bundle] for bundle in arguments.bundles}
    sizes = resident_over(*small, arguments.memory_frames)
    print(f"resident MB after each tenth of {arguments.memory_frames:,} small frames:", *(f"{s:.1f}" for s in sizes))
    for name, command in large.items():
        seconds = statistics.median(first_result([*command, video]) for _ in range(arguments.rounds))
        print(f"start to first result, {name}: {seconds:.2f} s")
        print(f"live, {name}: {live([*command, video], arguments.live_frames)}")
        print(f"interfaces, {name}: {interfaces(Path(name), command, video)}")
    print(f"live, small: {live([*run, *map(str, small)], arguments.live_frames)}")
    print(f"idle: {idle([*run, str(arguments.small)], 10):.1%} of a core")


if __name__ == "__main__":
    main()
