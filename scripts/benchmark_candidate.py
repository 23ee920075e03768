"""What a candidate at its default share costs the running model: `run` on a recording, with and without it in turn.

A recording keeps every core busy, which is the worst case. Times run from the first report to the last.
"""

import argparse
import time
from pathlib import Path
from statistics import median

from sightcheck import api


def timed(bundle: Path, sources: list[Path], candidate: Path | None) -> tuple[float, float, float]:
    """Frames a second, frames a second of CPU time, and the share of frames that were compared."""
    marks: list[tuple[float, float, api.DeviceReport]] = []

    def note(report: api.DeviceReport) -> None:
        marks.append((time.perf_counter(), time.process_time(), report))

    api.run(bundle, *sources, candidate=candidate, report_every=1, on_report=note)
    frames, (began, used, first), (ended, spent, last) = (
        [mark[2].since_last.frames for mark in marks],
        *marks[:: len(marks) - 1],
    )
    timed_frames, compared = sum(frames) - first.since_last.frames, last.candidate.frames if last.candidate else 0
    return timed_frames / (ended - began), timed_frames / (spent - used), compared / sum(frames)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("candidate", type=Path)
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    rounds = [
        [timed(given.bundle, given.sources, each) for each in (None, given.candidate)] for _ in range(given.rounds)
    ]
    for column, clock in enumerate(("the clock", "CPU time")):
        costs = [1 - beside[column] / alone[column] for alone, beside in rounds]
        rate = median(alone[column] for alone, _ in rounds)
        print(
            f"By {clock}: {rate:.0f} frames a second, less {median(costs):.1%} ({min(costs):.1%} to {max(costs):.1%})"
        )
    print(f"Frames compared: {median(beside[2] for _, beside in rounds):.1%}")


if __name__ == "__main__":
    main()
