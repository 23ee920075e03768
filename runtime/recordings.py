"""`estimate`: one report for each recording, over all its frames."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sightcheck.runtime.backend import usable_cores
from sightcheck.runtime.batch import infer_all
from sightcheck.runtime.bundle import load_bundle
from sightcheck.runtime.conditions import load_conditions
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.frame_log import frame_log
from sightcheck.runtime.hardware import open_backend
from sightcheck.runtime.idle.options import Counting
from sightcheck.runtime.live import LiveSource, open_source
from sightcheck.runtime.methods.choices import Choices
from sightcheck.runtime.overlays.folders import every_overlay
from sightcheck.runtime.probe import check_probe
from sightcheck.runtime.report import Report
from sightcheck.runtime.sources import Frame, Recording
from sightcheck.runtime.stream import Stream, choose_floor

MAX_WATCH_SECONDS = 86_400


def frames_of(source: Recording | LiveSource, seconds: float) -> Iterable[Frame]:
    """A camera is watched for `seconds`, from when its first frame is asked for."""
    if not 0 < seconds <= MAX_WATCH_SECONDS:
        raise SightcheckError(f"--seconds is {seconds}: give a number above 0, up to {MAX_WATCH_SECONDS}.")
    return source if isinstance(source, Recording) else source.watch(seconds)


def estimate_each(
    folder: Path,
    specs: Sequence[str],
    device: Path | str | None,
    floor: float | None,
    frames_file: Path | None,
    seconds: float,
    choices: Choices,
    overlays: Path | None,
    counting: Counting,
    state: Path | None,
) -> Iterator[Report]:
    bundle = load_bundle(folder)
    sources = [open_source(spec, rules=bundle.manifest.rules) for spec in specs]
    floor = choose_floor(bundle.manifest.measured, floor)
    all_frames = [frames_of(source, seconds) for source in sources]
    save_overlays = every_overlay(overlays, bundle, specs)
    backend = open_backend(bundle, device, threads=1)
    check_probe(bundle, backend)
    background, approved = counting.load(backend.image_shape), load_conditions(state, bundle)
    with choices.loaded(bundle, specs) as selection, frame_log(frames_file) as write_frames:
        for source, frames in zip(sources, all_frames, strict=True):
            stream = Stream(bundle, backend.name, None, floor, selection, approved)
            for batch in infer_all(backend, frames, usable_cores(), background):
                write_frames(source.name, results := stream.observe(batch))
                save_overlays(source.name, batch.frames, results)
            stream.dropped = 0 if isinstance(source, Recording) else source.dropped
            yield stream.report().model_copy(update={"source": source.name})
