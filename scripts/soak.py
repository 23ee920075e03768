"""Runs a detector under recurring faults, and fails unless it names each, recovers, loses no report and stays flat.

python scripts/soak.py NEW_FOLDER --minutes 60
"""

import argparse
import csv
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from soak_rig import SIDES, Rig
from sqlalchemy import select

from sightcheck.fleet.database import open_database
from sightcheck.fleet.schema import reports
from sightcheck.runtime.messages.protocol import CAMERA_FAULTS

PROMISED_SECONDS, PATIENCE_SECONDS, COMPILING_SECONDS = 10, 60, 300
FROZEN_SECONDS = 20
"""Key frames repeat only once the encoder has settled. This is the longest that `simulate_freezes.py` finds."""
LEAST_ROUNDS = 3


class Usage(NamedTuple):
    megabytes: float
    threads: float
    handles: float


ALLOWED_GROWTH = Usage(megabytes=5, threads=0.5, handles=0.5)


def usage_of(process: int) -> Usage:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
    handles = len(list(Path(f"/proc/{process}/fd").iterdir()))
    return Usage(round(int(fields["VmRSS"].split()[0]) / 1024, 1), int(fields["Threads"]), handles)


def middle(usages: Sequence[Usage]) -> Usage:
    return Usage(*map(median, zip(*usages, strict=True)))


def growth_failures(rounds: Sequence[Usage]) -> list[str]:
    """Sets the last third of the rounds against the first. The very first round, which loads things, is left out."""
    if len(rounds) < LEAST_ROUNDS:
        return [f"{len(rounds)} rounds are too few to judge growth by"]
    third = max(1, (len(rounds) - 1) // 3)
    figures = list(zip(Usage._fields, middle(rounds[1 : 1 + third]), middle(rounds[-third:]), strict=True))
    print("From the first third to the last:", ", ".join(f"{name} {a:g} to {b:g}" for name, a, b in figures))
    return [
        f"{name} grew from {early:g} to {late:g}"
        for (name, early, late), allowed in zip(figures, ALLOWED_GROWTH, strict=True)
        if late - early > allowed
    ]


class Soak:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self.failures: list[str] = []
        self.delays: dict[str, list[float]] = defaultdict(list)

    def expect(
        self, what: str, holds: Callable[[Any], object], within: float = PROMISED_SECONDS, began: float | None = None
    ) -> None:
        began, patience = began or time.monotonic(), max(within, PATIENCE_SECONDS)
        while not holds(status := self._rig.status()) and time.monotonic() - began < patience:
            time.sleep(0.2)
        self.delays[what].append(delay := time.monotonic() - began)
        if delay > within or not holds(status):
            self.failures.append(f"{what}: took {delay:.1f} s" if holds(status) else f"{what}: never, in {status}")

    def expect_camera(self, what: str, wanted: str) -> None:
        within = FROZEN_SECONDS if wanted == "frozen" else PROMISED_SECONDS
        self.expect(what, lambda status: status["camera"] and status["camera"]["status"] == wanted, within)

    def expect_inference(self, what: str) -> None:
        """In two reports' worth of frames from now."""
        sequence = self._rig.status()["sequence"]
        self.expect(what, lambda status: status["sequence"] > sequence + 1 and status["since_last"]["frames"])

    def boot(self) -> None:
        """The first and the last delay count from the start of the device's process."""
        rig = self._rig
        self.expect(
            "absent at boot", lambda status: (status["trouble"] or {}).get("cause") == "absent", began=rig.began
        )
        rig.plug_in()
        self.expect_camera("camera returns", "live")
        self.expect(
            "first boxes", lambda status: (status["detection"] or {}).get("boxes"), COMPILING_SECONDS, rig.began
        )

    def round(self, number: int) -> Usage:
        self._camera_faults()
        self._device_faults()
        self._swap("first" if number % 2 else "second")
        self.expect(
            "estimate returns", lambda status: status["shift"]["status"] != "warming" and status["accuracy"]["estimate"]
        )
        return middle([usage_of(self._rig.run.pid) for _ in _ticks(9, 0.3)])

    def _camera_faults(self) -> None:
        rig = self._rig
        rig.unplug()
        self.expect_camera("unplugged", "stalled")
        rig.plug_in()
        self.expect_camera("camera returns", "live")
        for scene in "stalled", "frozen":
            self.expect_inference("inference resumes")
            with self._scene(scene):
                self.expect_camera(scene, scene)
                time.sleep(2)
            self.expect_camera("camera returns", "live")
        rig.unplug()
        rig.side = sum(SIDES) - rig.side
        rig.plug_in()
        self.expect("resized", lambda status: status["camera"]["size"] == [rig.side] * 2)

    def _device_faults(self) -> None:
        rig = self._rig
        with self._scene("poison"):
            self.expect("NaN outputs", lambda status: status["broken"].get("output", 0) > 10)
        rig.stop_broker()
        self.expect_inference("inference without a broker")
        rig.fill_disk()
        self.expect_inference("inference on a full disk")
        rig.start_broker()
        self.expect_inference("inference on a full disk")
        rig.free_disk()
        for years in 20, -50, 0:
            self._jump(years)

    def _jump(self, years: int) -> None:
        self._rig.clock.set(round(365.25 * years))
        year = datetime.now().year + years
        self.expect("clock jumps", lambda status: abs(int(status["time"][:4]) - year) <= 1)
        self.expect_inference("inference after a jump")

    def _swap(self, name: str) -> None:
        old = self._rig.status()["model"]
        self._rig.deploy("damaged")
        self.expect("bad bundle refused", lambda status: status["refused"] and status["model"] == old)
        self._rig.deploy(name)
        self.expect("good bundle swapped in", lambda status: status["model"].startswith(name), PATIENCE_SECONDS)

    @contextmanager
    def _scene(self, scene: Any) -> Iterator[None]:
        self._rig.camera.scene = scene
        yield
        self._rig.camera.scene = "moving"

    def end(self) -> None:
        """Every report must have reached the collector once, and none from a dead camera may hold an estimate."""
        rig = self._rig
        with open_database(rig.database) as engine:

            def stored() -> Sequence[Any]:
                with engine.connect() as connection:
                    return connection.execute(select(reports).order_by(reports.c.sequence)).all()

            self.expect("backlog delivered", lambda status: len(stored()) >= status["sequence"], PATIENCE_SECONDS)
            made = rig.status()["sequence"]
            rig.run.terminate()
            code, rows = rig.run.wait(PATIENCE_SECONDS), stored()
        dead = [row for row in rows if any(f'"status":"{fault}"' in row.body for fault in CAMERA_FAULTS)]
        print(f"The collector has {len(rows):,} reports, {len(dead):,} of them from a dead camera.")
        checks = {
            f"the run ended with {code}": code == 0,
            "a report is lost or repeated": [row.sequence for row in rows] == list(range(1, max(len(rows), made) + 1)),
            "a dead camera has an estimate": dead and all(row.estimate is None for row in dead),
            "a report is dated by a false clock": all(abs(row.time - row.received) < 600 for row in rows),
            "the run logged a traceback": "Traceback" not in (rig.folder / "run.log").read_text(),
        }
        self.failures += [failure for failure, passed in checks.items() if not passed]


def _ticks(count: int, seconds: float) -> Iterator[None]:
    for _ in range(count):
        time.sleep(seconds)
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new one, for usage.csv, run.log and the collector's database")
    parser.add_argument("--minutes", type=float, default=60, help=f"it goes on for at least {LEAST_ROUNDS} rounds")
    options, rounds = parser.parse_args(), list[Usage]()
    options.folder.mkdir(parents=True)
    with Rig(options.folder.resolve()) as rig, (options.folder / "usage.csv").open("w", buffering=1) as file:
        rig.start()
        soak, began, table = Soak(rig), time.monotonic(), csv.writer(file)
        table.writerow(["seconds", *Usage._fields])
        try:
            soak.boot()
            while time.monotonic() - began < 60 * options.minutes or len(rounds) < LEAST_ROUNDS:
                rounds.append(soak.round(len(rounds)))
                table.writerow([seconds := round(time.monotonic() - began), *rounds[-1]])
                print(f"{seconds} s: {rounds[-1]}, {len(soak.failures)} failures", flush=True)
            soak.end()
        except OSError as error:
            soak.failures.append(f"the run has stopped answering ({error})")
    for what, delays in soak.delays.items():
        print(f"{what:28} {len(delays):4} times, median {median(delays):4.1f} s, longest {max(delays):4.1f} s")
    failures = soak.failures + growth_failures(rounds)
    print(*failures, "FAILED" if failures else "PASSED", sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
