"""`export --unlabelled`: learns what the pictures are usually like, and nothing of the model's accuracy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from sightcheck.export.exporter import Exporter, Fitted
from sightcheck.export.fitting.checks import MIN_IMAGES
from sightcheck.export.fitting.edits import to_image, to_pixels
from sightcheck.export.fitting.features import features_of, fit_features
from sightcheck.export.fitting.metaset import MAX_KEPT_BYTES, draw_families, draw_recipe
from sightcheck.export.fitting.near_duplicates import effective_count
from sightcheck.export.fitting.reference import fit_axes, fit_reference
from sightcheck.export.fitting.slight_shift import infer_features, least_shift
from sightcheck.export.graphs.graph import Graph
from sightcheck.export.options import FitOptions, InputOptions, ModelConfig, Progress
from sightcheck.kernels.arrays import Array
from sightcheck.kernels.invariants import SILENT_TREE
from sightcheck.kernels.judge import Judge
from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.backends.batch import infer_all
from sightcheck.runtime.bundle.tables import Tables
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.image_files import image_of
from sightcheck.runtime.frames.images import Image, shrunk
from sightcheck.runtime.frames.live_source import frames_of, open_source
from sightcheck.runtime.frames.video_picture import whole
from sightcheck.runtime.stats.interval import ErrorModel

MOST_PICTURES = 400
EDITED_STREAMS, STREAM_FRAMES = 64, 3
NO_JUDGE = Judge(np.zeros(0), np.zeros(0), np.zeros((2, 0)), np.zeros((1, 0)), 0.0)
NEXT_STEP = (
    "Without labels there is no estimate, and nothing has checked the preprocessing or the class names. "
    "Run the bundle with --audit-budget, and its page on the dashboard leads to a full one."
)


def require_no_use_of_labels(options: FitOptions, own: type[FitOptions]) -> None:
    allowed = {*own.need_no_labels, *(option.name for option in InputOptions.declared())}
    for option in own.declared():
        if option.name not in allowed and getattr(options, option.name) not in (option.default, [], {}):
            raise SightcheckError(f"--{option.name.replace('_', '-')} needs labels: leave it out, or give --data.")


def fit_unlabelled(
    exporter: Exporter,
    graph: Graph,
    sources: Sequence[str],
    names: list[str],
    config: ModelConfig,
    options: FitOptions,
    progress: Progress,
) -> tuple[Fitted, list[str]]:
    """Also gives the class names."""
    progress("Reading pictures", 0, 1)
    pictures, steps = _gather(sources, graph, options.seconds)
    progress("Reading pictures", 1, 1)
    graph, classes, own_tables, advice = exporter.without_labels(graph, pictures, names, config, options)
    if not classes:
        raise SightcheckError("The model does not name its classes: give --classes one name a line, in output order.")
    backend, frames = graph.backend(), _at_full_size(sources, steps, options.seconds)
    taps, image_stats = _infer(backend, frames, len(pictures), partial(progress, "Inferring pictures"))
    if not np.isfinite(taps).all():
        raise SightcheckError("The model's output is not finite: check the model, --mean and --std.")
    scaler, features, _, scenes = usual = fit_features(
        taps, image_stats, np.zeros(len(taps), np.intp), graph.early_features
    )
    spoilt = [Frame(picture, 0, "") for picture in _edited(pictures, max(graph.preprocessing.shape))]
    edited, _ = _infer(backend, spoilt, len(spoilt), partial(progress, "Inferring edited images"))
    edited = np.nan_to_num(edited, posinf=0, neginf=0)
    moves = features_of(edited, scaler).reshape(EDITED_STREAMS, STREAM_FRAMES, -1).mean(1)
    axes = fit_axes(embeddings := features[:, scaler.early :], features, moves)
    distinct = effective_count(scenes)
    slight = least_shift(graph, backend, pictures, partial(infer_features, scaler), axes)
    reference = fit_reference(image_stats, np.zeros(len(classes)), embeddings, features, axes, distinct, slight)
    tables = Tables(scaler, own_tables(features), NO_JUDGE, SILENT_TREE, axes, reference, ErrorModel(np.zeros(0), 0.0))
    measured = {"errors": None, "temperature": 1.0, "meta_frames": len(edited), "left_out_error": None}
    return Fitted(graph, tables, usual, [*advice, NEXT_STEP], measured, {}), classes


def _gather(sources: Sequence[str], graph: Graph, seconds: float) -> tuple[list[Image], list[int]]:
    """An equal share of small pictures from each source, spread evenly over it, and each source's step between them."""
    side = 2 * max(graph.preprocessing.shape)
    most = max(2 * MIN_IMAGES, min(MOST_PICTURES, int(MAX_KEPT_BYTES / (2 * side**2))) // len(sources))
    pictures, steps = [], []
    for source in map(open_source, sources):
        kept, step = list[Image | Path](), 1
        for number, frame in enumerate(frames_of(source, seconds)):
            if number % step == 0 and (image := frame.image) is not None:
                kept.append(image if isinstance(image, Path) else shrunk(whole(image), side))
            if len(kept) > most:
                kept, step = kept[::2], 2 * step
        if not (own := [shrunk(image, side) for image in map(image_of, kept) if image is not None]):
            raise SightcheckError(f"{source.name} gave no readable frame: check the files or the camera.")
        pictures += own
        steps.append(step)
    _require_enough(len(pictures))
    return pictures, steps


def _at_full_size(sources: Sequence[str], steps: list[int], seconds: float) -> Iterator[Frame]:
    """Read anew, as a run will get them. A fixed camera varies so little that any other resizing reads as a shift."""
    for source, step in zip(sources, steps, strict=True):
        yield from islice(frames_of(open_source(source), seconds), 0, None, step)


def _require_enough(pictures: int) -> None:
    if pictures < MIN_IMAGES:
        raise SightcheckError(f"There are {pictures} readable pictures: give at least {MIN_IMAGES}.")


def _infer(
    backend: Backend, frames: Iterable[Frame], expected: int, progress: Callable[[int, int], None]
) -> tuple[Array, Array]:
    """[frames, taps] and [frames, IMAGE_STAT_COLUMNS]. A camera gives only about as many as `expected`."""
    taps, image_stats = list[Array](), list[Array]()
    for batch in infer_all(backend, frames):
        taps.extend(batch.outputs.taps[: len(batch.frames)].copy())
        image_stats.extend(batch.outputs.image_stats[: len(batch.frames)].copy())
        progress(min(len(taps), expected - 1), expected)
    progress(expected, expected)
    _require_enough(len(taps))
    return np.stack(taps), np.stack(image_stats)


def _edited(pictures: list[Image], side: int) -> list[Image]:
    """Each stream has one set of faults. They show in which directions faults move the features."""
    rng, edited = np.random.default_rng(0), []
    for _ in range(EDITED_STREAMS):
        recipe = draw_recipe(draw_families(rng), rng)
        for row in rng.integers(len(pictures), size=STREAM_FRAMES).tolist():
            pixels = to_pixels(shrunk(pictures[row], side))
            for step in recipe:
                pixels = step.apply(pixels, rng, pixels[::-1].copy())
            edited.append(to_image(pixels))
    return edited
