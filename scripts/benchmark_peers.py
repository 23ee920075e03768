"""Times `run` beside unmonitored loops, as whole commands on one video. Linux only. Run it on a quiet machine."""

import argparse
import shlex
import subprocess
import sys
import time

import numpy as np


def finish(command: list[str]) -> tuple[float, float]:
    """Seconds, and peak resident megabytes."""
    start = time.perf_counter()
    # GNU time, because a child's own peak starts from that of this process.
    done = subprocess.run(["/usr/bin/time", "-f", "%M", *command], check=True, capture_output=True, text=True)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6


def throughput(commands: dict[str, list[str]], video: str, plays: int, rounds: int) -> None:
    """The commands take turns, so that a change in the machine's speed falls on all alike."""
    for command in commands.values():  # fills the file and kernel caches
        finish([*command, video])
    short, long = (
        np.array([[finish(command + [video] * count) for command in commands.values()] for _ in range(rounds)])
        for count in (1, plays)
    )
    rows = {"1 play": short[..., 0], f"{plays} plays": long[..., 0], "once started": long[..., 0] - short[..., 0]}
    for label, seconds in rows.items():
        for name, own in zip(commands, seconds.T, strict=True):
            ratios = seconds[:, 0] / own
            spread = f"{np.median(ratios):.2f} times the peer ({ratios.min():.2f} to {ratios.max():.2f})"
            print(f"{label}, {name}: {np.median(own):.2f} s, {spread}")
    for name, peak in zip(commands, long[..., 1].max(0), strict=True):
        print(f"peak resident memory, {name}: {peak:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    parser.add_argument(
        "--peer",
        nargs="+",
        action="append",
        required=True,
        metavar=("COMMAND", "BUNDLE"),
        help="a loop to which videos are appended, and the bundles to compare with it, each with any options of `run`",
    )
    parser.add_argument("--plays", type=int, default=10, help="how often the long commands read the video")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for peer, *bundles in arguments.peer:
        ours = {bundle: [sys.executable, "-m", "sightcheck", "run", *shlex.split(bundle)] for bundle in bundles}
        print(peer, flush=True)
        throughput({"peer": shlex.split(peer)} | ours, arguments.video, arguments.plays, arguments.rounds)


if __name__ == "__main__":
    main()
