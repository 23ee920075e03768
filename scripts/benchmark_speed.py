"""Times `sightcheck run` beside an unmonitored loop on the same video, as whole commands in alternating rounds."""

import argparse
import shlex
import statistics
import subprocess
import sys
import time


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    parser.add_argument("video")
    parser.add_argument("--plain", type=shlex.split, required=True, help="a command to which videos are appended")
    parser.add_argument("--options", type=shlex.split, default=[], help="further options of `run`")
    parser.add_argument("--plays", type=int, nargs="+", default=[1, 10], help="how often each command reads the video")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    commands = arguments.plain, [sys.executable, "-m", "sightcheck", "run", *arguments.options, arguments.bundle]
    for command in commands:  # fills the file and kernel caches
        seconds([*command, arguments.video])
    print("plays  plain (s)  monitored (s)  speed ratio (lowest to highest round)")
    for plays in arguments.plays:
        videos = [arguments.video] * plays
        rounds = [[seconds(command + videos) for command in commands] for _ in range(arguments.rounds)]
        plain, monitored = map(statistics.median, zip(*rounds, strict=True))
        ratios = [first / second for first, second in rounds]
        print(
            f"{plays:5}{plain:11.2f}{monitored:15.2f}{plain / monitored:13.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
