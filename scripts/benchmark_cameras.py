"""Many cameras' frames a second in one `run`, against those of one recording of the same video on the same cores.

The cameras replay the video with `--loop --every-frame`. Together they offer `--load` times the recording's rate.
"""

import argparse
import resource
import subprocess
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import cv2

from sightcheck import api

SETTLING_SECONDS = 2.0


class Pace(NamedTuple):
    scored: float
    dropped: float
    slowest: float
    """All three are frames a second. The last is that of the camera with the fewest."""
    cores: float


def pace(bundle: Path, sources: list[Path], seconds: float, **options: Any) -> Pace:
    """Each device is timed between two of its own reports."""
    stop, began, ended = threading.Event(), dict[str, float](), dict[str, float]()
    scored, dropped, clocks = Counter[str](), Counter[str](), list[tuple[float, float]]()

    def note(report: api.DeviceReport) -> None:
        now, name, tally = time.monotonic(), report.device, report.since_last
        if stop.is_set() or not (clocks or tally.frames):
            return
        clocks.append((now, time.process_time()))
        if now < clocks[0][0] + SETTLING_SECONDS or name not in began:
            began[name] = now
            return
        ended[name] = now
        scored[name] += tally.frames
        dropped[name] += tally.dropped
        if now > clocks[0][0] + SETTLING_SECONDS + seconds:
            stop.set()

    api.run(bundle, *sources, state=None, on_report=note, stop=stop, **options)
    rates = [[counts[name] / (ended[name] - began[name]) for name in ended] for counts in (scored, dropped)]
    cores = (clocks[-1][1] - clocks[0][1]) / (clocks[-1][0] - clocks[0][0])
    return Pace(sum(rates[0]), sum(rates[1]), min(rates[0]), cores)


def retimed(video: Path, rate: float, folder: Path) -> Path:
    """The same packets at another rate."""
    raw, clip = folder / "raw.h264", folder / "clip.mp4"
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", video, "-c", "copy", raw], check=True)
    subprocess.run(["ffmpeg", "-v", "fatal", "-y", "-r", f"{rate:.2f}", "-i", raw, "-c", "copy", clip], check=True)
    return clip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("video", type=Path, help="H.264 without B frames, as a camera sends")
    parser.add_argument("--cameras", type=int, default=8)
    parser.add_argument("--load", type=float, nargs="+", default=[1.2])
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--device")
    options = parser.parse_args()
    cv2.setNumThreads(1)  # as the commands do
    bundle, seconds, device = options.bundle, options.seconds, options.device
    recording = pace(bundle, [options.video] * 500, seconds, report_every=10, device=device)
    print(f"One recording: {recording.scored:.1f} frames a second on {recording.cores:.2f} cores")
    for load in options.load:
        with tempfile.TemporaryDirectory() as folder:
            clip = retimed(options.video, rate := load * recording.scored / options.cameras, Path(folder))
            live = pace(
                bundle, [clip] * options.cameras, seconds, report_every=2, loop=True, every_frame=True, device=device
            )
        print(
            f"{options.cameras} cameras at {rate:.1f}: {live.scored:.1f} scored and {live.dropped:.1f} dropped, "
            f"on {live.cores:.2f} cores, {live.scored / recording.scored:.2f} of the recording; the slowest camera "
            f"{live.slowest:.1f}; peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB"
        )


if __name__ == "__main__":
    main()
