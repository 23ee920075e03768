"""Measures what still frames save, and what they miss, on simulated fixed cameras with real encoders."""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, islice, product
from pathlib import Path

import cv2
import numpy as np

from sightcheck import api
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.scheduler import Scheduler
from sightcheck.runtime.common.box_matching import match_boxes
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.image_files import image_of
from sightcheck.runtime.frames.recording import Recording
from sightcheck.runtime.frames.resize import Framing
from sightcheck.runtime.frames.stillness import Stillness
from sightcheck.runtime.session.camera_session import CameraModel
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.session.options import ModelOptions
from sightcheck.runtime.stats.window_limits import WindowLimits

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from still_cameras import ENCODERS, EVENTS, RATE, Light, patch, photograph, received

LIGHTS = {"day": Light(1, 2), "night": Light(0.35, 3)}
CAMERA, MODEL, SPEED = (640, 480), (416, 312), 0.5
SLOW = patch(24, 30, SPEED)
QUIET, LEARNING, SLOW_FRAMES = 6 * RATE, 2 * RATE, 4 * RATE
CYCLE_SECONDS = 10


def images(source: Path) -> Iterator[Array]:
    return (image for frame in Recording(source) if (image := image_of(frame.image)) is not None)


def events(arguments: argparse.Namespace) -> None:
    """Each camera is quiet, then shows each event for three frames, and then a slow mover."""
    rng, scenes = np.random.default_rng(0), images(arguments.scenes)
    for name, light in LIGHTS.items():
        shares, lags, missed = [], [], Counter[str]()
        for encoder, _ in product(ENCODERS, range(arguments.cameras)):
            scene = cv2.resize(next(scenes), CAMERA).astype(np.float32)
            places = [(int(top), int(left)) for top, left in rng.integers(0, (400, 540), (len(EVENTS) + 1, 2))]
            shown = (
                [event(scene, place, 0)] * 3 + [scene] * 7
                for event, place in zip(EVENTS.values(), places[1:], strict=True)
            )
            views = chain([scene] * QUIET, *shown, (SLOW(scene, places[0], age) for age in range(SLOW_FRAMES)))
            stillness, small, found = Stillness(), np.zeros((*MODEL[::-1], 3), np.uint8), []
            for number, picture in enumerate(received((photograph(view, light) for view in views), encoder)):
                Framing("letterbox").fit_into(small, picture)
                found.append(stillness.is_still(small, Frame(None, number / RATE, ""), picture.shape))
            shares.append(np.mean(found[LEARNING:QUIET]))
            missed.update(event for event, is_still in zip(EVENTS, found[QUIET::10], strict=False) if is_still)
            lags.append(SPEED * (np.diff(np.flatnonzero(np.logical_not([0, *found[-SLOW_FRAMES:], 0]))).max() - 1))
            print(f"  {name}, {encoder}: {shares[-1]:.0%} still, the mover {lags[-1]} pixels behind", flush=True)
        print(f"{name}: {np.mean(shares):.0%} of quiet frames still; of {len(shares) * len(EVENTS)} events,", end=" ")
        print(f"{missed.total()} not inferred at once {dict(missed)}; the mover at most {max(lags)} pixels behind")


def mostly_still(footage: Path, rate: int, cycles: int, first: int) -> Iterator[tuple[int, Array]]:
    """Each frame's number in the footage, which plays for a tenth of each cycle and then stands, with fresh noise."""
    played = enumerate(islice(images(footage), first, None), first)
    for _ in range(cycles):
        scenes = [(number, image.astype(np.float32)) for number, image in islice(played, CYCLE_SECONDS * rate // 10)]
        for number, scene in scenes + scenes[-1:] * (9 * len(scenes)):
            yield number, photograph(scene, LIGHTS["day"])


def film(path: Path, frames: Iterator[tuple[int, Array]], rate: int) -> list[int]:
    numbers, first = [], next(frames)
    source = "-f rawvideo -pix_fmt bgr24 -s {1}x{0} -r {rate} -i -".format(*first[1].shape, rate=rate)
    encoder = f"-c:v libx264 -preset veryfast -tune zerolatency -crf 23 -g {2 * rate} -pix_fmt yuv420p"
    with subprocess.Popen([*f"ffmpeg -v error {source} {encoder}".split(), path], stdin=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdin
        for number, image in chain([first], frames):
            numbers.append(number)
            ffmpeg.stdin.write(image.tobytes())
    return numbers


def cpu_seconds(bundle: Path, clip: Path, every_frame: bool, seconds: float) -> tuple[float, float]:
    """Of a whole `run` for each frame, once started, and the share of its frames that were still."""
    stop, marks, counts = threading.Event(), list[tuple[float, float]](), Counter[str]()

    def note(report: api.DeviceReport) -> None:
        if marks and not stop.is_set():
            counts.update(frames=report.since_last.frames, still=report.since_last.still)
        if report.since_last.frames and not stop.is_set():
            marks.append((time.monotonic(), time.process_time()))
            if marks[-1][0] - marks[0][0] > seconds - 0.5:
                stop.set()

    api.run(bundle, clip, loop=True, every_frame=every_frame, state=None, report_every=2, on_report=note, stop=stop)
    return (marks[-1][1] - marks[0][1]) / counts["frames"], counts["still"] / counts["frames"]


def cost(arguments: argparse.Namespace) -> None:
    """The CPU time of `run --loop`, with `--every-frame` and without."""
    with tempfile.TemporaryDirectory() as folder:
        clip, rate, cycles = Path(folder, "clip.mp4"), arguments.rate, arguments.cycles
        film(clip, mostly_still(arguments.footage, rate, cycles, arguments.first), rate)
        (every, _), (ours, share) = (
            cpu_seconds(arguments.bundle, clip, each, cycles * CYCLE_SECONDS) for each in (True, False)
        )
    print(f"{1000 * every:.1f} ms a frame, and {1000 * ours:.1f} ms with {share:.0%} still: {ours / every:.2f}")


def quality(arguments: argparse.Namespace) -> None:
    """A detector's true and estimated F1, with every frame inferred and with still frames."""
    model, labels = LoadedModel.open(arguments.bundle, ModelOptions(), Cores()), json.loads(arguments.boxes.read_text())
    classes, scheduler = model.bundle.manifest.classes, Scheduler(model.backend, 1)
    sums = defaultdict[str, Counter[str]](Counter)
    cameras = {
        name: CameraModel.new(model, WindowLimits(30_000), "").on(model.backend, scheduler, stillness)
        for name, stillness in {"every frame": None, "still frames": Stillness()}.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        clip, rate = Path(folder, "clip.mp4"), arguments.rate
        numbers = film(clip, mostly_still(arguments.footage, rate, arguments.cycles, arguments.first), rate)
        for number, frame in zip(numbers, Recording(clip), strict=True):
            truth = np.array([[*row[1:5], classes.index(row[0]), row[5]] for row in labels[number]]).reshape(-1, 6)
            for name, camera in cameras.items():
                (result,) = camera.stream.observe(camera.batch.infer([frame]))
                boxes = result.boxes
                assert boxes is not None
                matches = match_boxes(np.column_stack([boxes.corners, boxes.class_indices, boxes.confidence]), truth)
                sums[name].update(right=matches.right.sum(), both=matches.counted.sum() + (truth[:, 5] == 0).sum())
    for name, camera in cameras.items():
        report = camera.stream.report()
        accuracy, tally = report.accuracy, report.since_last
        print(
            f"{name}: F1 {2 * sums[name]['right'] / sums[name]['both']:.2%}, estimated at {accuracy.estimate:.2%} "
            f"({accuracy.low:.1%} to {accuracy.high:.1%}); {tally.still} of {tally.frames} frames still"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for command in events, cost, quality:
        own = commands.add_parser(command.__name__, description=command.__doc__)
        own.set_defaults(command=command)
        if command is events:
            own.add_argument("scenes", type=Path, help="a folder of photos, one for each camera")
            own.add_argument("--cameras", type=int, default=2, help="for each light and encoder")
            continue
        own.add_argument("bundle", type=Path)
        own.add_argument("footage", type=Path, help="a fixed camera's video")
        own.add_argument("--rate", type=int, default=RATE, help="frames a second")
        own.add_argument("--cycles", type=int, default=2, help="of ten seconds")
        own.add_argument("--first", type=int, default=0, help="the footage's first frame to use")
        if command is quality:
            own.add_argument("boxes", type=Path, help="JSON: each frame's [class, left, top, right, bottom, ignored]")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)  # as the commands do
    arguments.command(arguments)


if __name__ == "__main__":
    main()
