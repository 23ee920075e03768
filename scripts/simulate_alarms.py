"""Measures the live alarm in simulation: false alarms and trouble in a clean day, and the delay after a 15-point drop.

Each scene is one labelled image, held for a while with sensor noise and a slight shake. The model and oracle are real.
"""

import argparse
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from sightcheck.export.classification.dataset import read_dataset
from sightcheck.export.classification.inference import MAX_KEPT_IMAGES
from sightcheck.export.fitting.edits import Pixels, reframe, to_image, to_pixels
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.bundle.open_backend import open_backend
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.messages.report import Trouble
from sightcheck.runtime.oracle.assessment import choose_floor
from sightcheck.runtime.oracle.monitored_stream import MonitoredStream
from sightcheck.runtime.stats.window_limits import WindowLimits

RATE, VIEWS, HORIZON, DROP = 30, 10, 150, 0.15
Fault = Callable[[Pixels, float, np.random.Generator], Pixels]


def smear(pixels: Pixels, severity: float, _: np.random.Generator) -> Pixels:
    return cv2.GaussianBlur(pixels, (0, 1), 1e-3 + severity * len(pixels) / 6)


def dusk(pixels: Pixels, severity: float, rng: np.random.Generator) -> Pixels:
    return np.asarray(pixels * (1 - 0.9 * severity) + rng.normal(0, 0.05 * severity, pixels.shape), np.float32)


def spots(pixels: Pixels, severity: float, rng: np.random.Generator) -> Pixels:
    spotted = pixels.copy()
    for x, y in rng.random((5, 2)) * pixels.shape[1::-1]:
        cv2.circle(spotted, (int(16 * x), int(16 * y)), int(6 * severity * len(pixels)), (0.4,) * 3, -1, cv2.LINE_8, 4)
    return spotted


FAULTS: list[Fault] = [smear, dusk, spots]


class Camera:
    def __init__(self, bundle: Path, data: Path) -> None:
        self.bundle, self.rng = load_bundle(bundle), np.random.default_rng(0)
        backend = open_backend(self.bundle, "cpu", Cores())
        dataset = read_dataset(data, self.bundle.manifest.classes)
        examples = dataset.thinned(MAX_KEPT_IMAGES).examples(self.bundle.manifest.preprocessing)
        self.images, self.labels = map(np.array, zip(*examples.values(), strict=True))
        self.batch = Batch(backend, VIEWS, prepared=True)

    def new_stream(self) -> MonitoredStream:
        return MonitoredStream(self.bundle, "cpu", WindowLimits())

    def film(self, row: int, fault: Fault = smear, severity: float = 0) -> float:
        """Put some views of one scene in the batch. Returns the share that the model gets right."""
        scene = fault(to_pixels(self.images[row]), severity, self.rng)
        views = [reframe(scene, 0, 1, *self.rng.normal(0, 0.005, 2)) for _ in range(VIEWS)]
        self.batch.infer(Frame(to_image(view + self.rng.normal(0, 2 / 255, view.shape)), 0, "") for view in views)
        return float(np.mean(self.batch.outputs.logits.argmax(1) == self.labels[row]))

    def show(self, stream: MonitoredStream) -> None:
        """The batch's views once more, as the stream's next frames."""
        batch, first = self.batch, stream.counters.of_all_models().frames
        batch.frames = [replace(frame, time=(first + row) / RATE) for row, frame in enumerate(batch.frames)]
        batch.taken = [each._replace(frame=frame) for each, frame in zip(batch.taken, batch.frames, strict=True)]
        stream.observe(batch)
        stream.update(batch.frames[-1].time)

    def accuracy(self, fault: Fault, severity: float) -> float:
        return float(np.mean([self.film(row, fault, severity) for row in self.rng.permutation(len(self.labels))[:900]]))

    def scenes_until(self, alarm: bool, stream: MonitoredStream, fault: Fault, severity: float, limit: int) -> float:
        for scene in range(1, limit + 1):
            self.film(int(self.rng.integers(len(self.labels))), fault, severity)
            self.show(stream)
            if stream.assessor.last_status.alarm == alarm:
                return scene
        return np.inf


def clean_day(camera: Camera, hours: float, classes: int) -> str:
    chosen = camera.rng.choice(np.unique(camera.labels), classes, replace=False)
    rows, floor = np.flatnonzero(np.isin(camera.labels, chosen)), choose_floor(camera.bundle.manifest.measured)
    stream, truths, recent = camera.new_stream(), [], deque[float](maxlen=HORIZON)
    raised, alarms, false_alarms = False, 0, 0
    troubles: set[Trouble | None] = set()
    while stream.counters.of_all_models().frames < hours * 3600 * RATE:
        truths.append(camera.film(camera.rng.choice(rows)))
        recent.append(truths[-1])
        for _ in range(round(RATE * 60 ** camera.rng.random() / VIEWS)):  # from a second to a minute
            camera.show(stream)
            earlier, raised = raised, stream.assessor.last_status.alarm
            troubles |= {stream.trouble.worst}
            alarms += raised > earlier
            false_alarms += raised > earlier and bool(np.mean(recent) > floor)
    return (
        f"{len(rows)} images of {classes} classes, {len(truths)} scenes, accuracy {np.mean(truths):.1%}, "
        f"floor {floor:.1%}: {alarms} alarms, {false_alarms} false; "
        f"trouble: {[each.cause for each in troubles if each] or 'none'}"
    )


def drop_trials(camera: Camera, fault: Fault, trials: int) -> str:
    target, low, high = camera.bundle.manifest.measured.accuracy - DROP, 0.0, 1.0
    for _ in range(7):
        severity = (low + high) / 2
        low, high = (severity, high) if camera.accuracy(fault, severity) > target else (low, severity)
    delays, recoveries = [], []
    for _ in range(trials):
        stream = camera.new_stream()
        camera.scenes_until(True, stream, fault, 0, HORIZON)
        delays.append(camera.scenes_until(True, stream, fault, severity, HORIZON))
        if delays[-1] <= HORIZON:
            recoveries.append(camera.scenes_until(False, stream, fault, 0, 3 * HORIZON))
    return (
        f"{fault.__name__}: accuracy {camera.accuracy(fault, severity):.1%}, alarm in {len(recoveries)} of {trials} "
        f"trials, median delay {np.median(delays):.0f} scenes, cleared within {max(recoveries, default=np.nan):.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("data", type=Path, help="a folder of images for each class, not used in export")
    parser.add_argument("--days", type=int, default=3, help="each has its own few classes")
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--classes", type=int, default=4)
    parser.add_argument("--trials", type=int, default=40)
    arguments = parser.parse_args()
    camera = Camera(arguments.bundle, arguments.data)
    for _ in range(arguments.days):
        print(clean_day(camera, arguments.hours, arguments.classes), flush=True)
    for fault in FAULTS:
        print(drop_trials(camera, fault, arguments.trials), flush=True)


if __name__ == "__main__":
    main()
