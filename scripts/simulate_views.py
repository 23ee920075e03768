"""Measures `trouble` on simulated cameras: harms that must page, ordinary life that must not, and what the view costs.

`classifier` films still scenes for a real model and oracle. The other commands take the view alone, as a detector does.
"""

import argparse
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from sightcheck.api import Monitor
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.frames.dwell import SLOWEST_LOOK_SECONDS as LOOK
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.image_files import read_image
from sightcheck.runtime.frames.images import shrunk
from sightcheck.runtime.frames.recording import Recording
from sightcheck.runtime.frames.video_picture import whole
from sightcheck.runtime.frames.view.pattern import Thumbnail
from sightcheck.runtime.frames.view.watch import ViewWatch
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.session.options import ModelOptions
from sightcheck.runtime.stats.window_limits import WindowLimits

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import view_events as events
from view_events import DAY, HOUR, Event, Stage, photograph

BEFORE, AFTER, PATIENCE = 120, 180, 120
"""Seconds before an event and after it, and within which a harm must page."""
Outcomes = Mapping[str, list[str]]
"""For each event, what each of its trials found in time: a cause, `early`, `late` or `quiet`."""


def pictures(source: Path, side: int, every: int = 1) -> list[Array]:
    images = (frame.image for number, frame in enumerate(Recording(source)) if number % every == 0)
    decoded = (read_image(image) if isinstance(image, Path) else whole(image) for image in images if image is not None)
    return [shrunk(image, min(side, max(image.shape))) for image in decoded]


def chosen_events(arguments: argparse.Namespace) -> tuple[dict[str, Event], dict[str, Event]]:
    return (events.HARMS_LEFT_OUT, events.ORDINARY_LEFT_OUT) if arguments.left_out else (events.HARMS, events.ORDINARY)


def outcome(seconds: float, cause: str) -> str:
    return "early" if seconds < 0 else "late" if seconds > PATIENCE else cause


def summarise(harms: Outcomes, ordinary: Outcomes) -> None:
    for name, found in (*harms.items(), *ordinary.items()):
        print(f"  {name}: " + ", ".join(f"{count} {word}" for word, count in Counter(found).most_common()))
    paged = [each not in ("early", "late", "quiet") for found in harms.values() for each in found]
    quiet = [each == "quiet" for found in ordinary.values() for each in found]
    print(f"Harms paged: {sum(paged)} of {len(paged)}. Ordinary events quiet: {sum(quiet)} of {len(quiet)}.")


def classifier(arguments: argparse.Namespace) -> None:
    """A harm counts where it changes most answers, and an ordinary event where it leaves four in five."""
    rng, elsewhere = np.random.default_rng(arguments.seed), pictures(arguments.elsewhere, 256)
    monitor = Monitor(arguments.bundle)
    images = pictures(arguments.images, 256)
    answers = np.array([monitor.observe(image).class_index for image in images])
    truths = np.load(arguments.labels)["labels"] if arguments.labels else answers
    right, (harms, ordinary) = np.flatnonzero(answers == truths), chosen_events(arguments)
    model, found = LoadedModel.open(arguments.bundle, ModelOptions()), defaultdict(list)
    batch = Batch(model.backend, 1)
    for seed, row in enumerate(rng.choice(right, arguments.scenes, replace=False).tolist()):
        others = rng.choice(right[truths[right] != truths[row]], 6)
        for name, event in (harms | ordinary).items():
            stream, result, kept = model.new_stream(WindowLimits()), "quiet", []
            for seconds in np.arange(-BEFORE, AFTER, 1 / arguments.rate).tolist():
                stage, picture = Stage(seconds, seed, [images[each] for each in others], elsewhere), images[row]
                picture = picture if seconds < 0 else event(picture.astype(np.float32), stage)
                (scored,) = stream.observe(batch.infer([Frame(photograph(picture), seconds, "")]))
                is_other = name in events.OTHER_THINGS
                kept += [scored.class_index in (truths[others] if is_other else [truths[row]])] * (seconds > AFTER - 50)
                if result == "quiet" and (trouble := stream.trouble.worst):
                    result = outcome(seconds, trouble.cause)
            if np.mean(kept) < 0.5 if name in harms else np.mean(kept) >= 0.8:
                found[name].append(result)
    summarise(*({name: found[name] for name in kind if found[name]} for kind in (harms, ordinary)))


def film(
    watch: ViewWatch, clip: Sequence[Array], times: Array, event: Callable[[Array, float], Array]
) -> Iterator[float]:
    """Yields each time after its look. The clip loops."""
    for number, seconds in enumerate(times.tolist()):
        picture = event(clip[number * 7 % len(clip)].astype(np.float32), seconds)
        watch.look(Thumbnail.of(photograph(picture)), seconds)
        yield seconds


def clips(arguments: argparse.Namespace) -> Iterator[tuple[str, list[Array]]]:
    """A video is one camera. Each image of a folder is another, on which nothing moves."""
    for source in arguments.sources:
        if source.is_dir():
            stills = pictures(source, arguments.side)
            yield from ((source.name, [each]) for each in stills[:: -(-len(stills) // arguments.scenes)])
        else:
            yield source.name, pictures(source, arguments.side, every=5)


def fixed(arguments: argparse.Namespace) -> None:
    """No model says which harms count, so all do."""
    found, elsewhere, (harms, ordinary) = (
        defaultdict(list),
        pictures(arguments.elsewhere, 256),
        chosen_events(arguments),
    )
    ordinary = {name: event for name, event in ordinary.items() if name not in events.OTHER_THINGS}
    for seed, (_, clip) in enumerate(clips(arguments), arguments.seed):
        for name, event in (harms | ordinary).items():
            watch, stage = ViewWatch(picture_may_change=False), partial(Stage, seed=seed, elsewhere=elsewhere)
            times = film(watch, clip, np.arange(-BEFORE, AFTER, LOOK), partial(_after_start, event, stage))
            found[name].append(next((outcome(each, watch.fault.cause) for each in times if watch.fault.cause), "quiet"))
    summarise(*({name: found[name] for name in kind} for kind in (harms, ordinary)))


def _after_start(event: Event, stage: Callable[[float], Stage], picture: Array, seconds: float) -> Array:
    return picture if seconds < 0 else event(picture, stage(seconds))


def spells(watch: ViewWatch, times: Iterator[float]) -> list[tuple[str, float]]:
    """Each change of the fault's cause, with its hour."""
    changes = [("", 0.0)]
    for seconds in times:
        if watch.fault.cause != changes[-1][0]:
            changes.append((watch.fault.cause, round(seconds / HOUR, 1)))
    return [(cause or "sound", hour) for cause, hour in changes[1:]]


def days(arguments: argparse.Namespace) -> None:
    """With `--faults`, each grows to its full strength over all the days."""
    for seed, (name, clip) in enumerate(clips(arguments), arguments.seed):
        for night in arguments.nights:
            for fault in events.SLOW_FAULTS if arguments.faults else [None]:
                watch, start = ViewWatch(picture_may_change=False), arguments.start * HOUR
                times = np.arange(start, start + arguments.days * DAY, arguments.every)
                event = partial(
                    _after_start,
                    partial(events.worsening, fault, arguments.days * DAY, night),
                    partial(Stage, seed=seed),
                )
                print(
                    name, night, fault or "", spells(watch, film(watch, clip, times, event)) or "no trouble", flush=True
                )


def cost(arguments: argparse.Namespace) -> None:
    """The CPU time of choosing looks, and of all that each one does."""
    model = LoadedModel.open(arguments.bundle, ModelOptions())
    for source in arguments.sources:
        batch, clip = Batch(model.backend, 1), pictures(source, 10_000, every=4)
        for rate in 30, 7, 2:
            stream, spent = model.new_stream(WindowLimits()), [0.0]
            for owner, name in (stream.trouble, "take"), (stream, "_look"):
                setattr(owner, name, partial(_timed, spent, getattr(owner, name)))
            for number in range(frames := 6000):
                stream.observe(batch.infer([Frame(clip[number % len(clip)], number / rate, "")]))
            height, width = clip[0].shape[:2]
            print(
                f"{source.name}, {width}x{height} at {rate} frames a second: {1e6 * spent[0] / frames:.1f} µs a frame"
            )


def _timed(spent: list[float], function: Callable[..., object], *arguments: object) -> object:
    began = time.thread_time()
    result = function(*arguments)
    spent[0] += time.thread_time() - began
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for command in classifier, fixed, days, cost:
        own = commands.add_parser(command.__name__, description=command.__doc__)
        own.set_defaults(command=command)
        if command in (classifier, cost):
            own.add_argument("bundle", type=Path)
        if command is classifier:
            own.add_argument("images", type=Path, help="a folder of images that export did not see")
            own.add_argument(
                "--labels", type=Path, help="an .npz whose `labels` are theirs, or else the model is right"
            )
            own.add_argument("--rate", type=float, default=2, help="frames a second")
        else:
            own.add_argument("sources", type=Path, nargs="+", help="videos, or folders of still scenes")
            own.add_argument("--side", type=int, default=384, help="shrink them to this")
        if command in (classifier, fixed):
            own.add_argument("--elsewhere", type=Path, required=True, help="a folder of pictures of other places")
            own.add_argument("--left-out", action="store_true", help="the events that had no part in the design")
        if command is days:
            own.add_argument("--days", type=float, default=1)
            own.add_argument("--every", type=float, default=LOOK, help="seconds between looks")
            own.add_argument("--start", type=float, default=0, help="hours after noon")
            own.add_argument("--nights", nargs="+", default=["dim", "lamps", "infrared"])
            own.add_argument("--faults", action="store_true")
        own.add_argument("--scenes", type=int, default=8)
        own.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    arguments.command(arguments)


if __name__ == "__main__":
    main()
